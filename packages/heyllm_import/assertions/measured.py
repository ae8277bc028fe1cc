"""Assertions on the form of a reply, its distance from a text, and what the call took."""

from collections.abc import Callable
from typing import Any

import jsonschema

from heyllm_core.matchers.validate import spec_problems
from heyllm_core.suite.templates import mentions
from heyllm_core.text.trees import nodes
from heyllm_import.assertions import code
from heyllm_import.assertions.assertion import Assertion, CannotFail, Check
from heyllm_import.source import parsed
from heyllm_import.workspace import Topic

_DRAFT_7 = "http://json-schema.org/draft-07/schema#"
_CHECKED_FORMATS = {"email", "date", "uuid", "ipv4", "ipv6", "regex"}
_FINISHES = {"stop": "stop", "length": "length", "content_filter": "refused"}


def _is_json(assertion: Assertion) -> Check:
    schema = _schema(assertion)
    spec = {"$schema": schema} if schema else {"$exists": True}
    if assertion.sees_the_reply and not assertion.is_negated and not any(spec_problems(spec, ())):
        return Check({"json": spec})
    return _measure(assertion, "is_json", *filter(None, [schema]), **code.wanted(assertion))


def _contains_json(assertion: Assertion) -> Check:
    if assertion.is_negated:
        function, said = "may_contain_json", "not-contains-json also fails on broken JSON"
    else:
        function, said = "contains_json", "contains-json takes only valid JSON, and mends nothing"
    assertion.remark(Topic.STRICTER, said)
    schema = filter(None, [_schema(assertion)])
    return _measure(assertion, function, *schema, **code.wanted(assertion))


def _schema(assertion: Assertion) -> Any:
    schema = assertion.value()
    if isinstance(schema, str):
        schema = parsed(assertion.at.get("value").holding(schema)).plain()
    if schema is None:
        return None
    try:
        jsonschema.Draft7Validator.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise assertion.refusal(f"has a schema that is not valid: {error.message}") from error
    formats = (each.get("format") for each in nodes(schema) if isinstance(each, dict))
    for name in sorted({name for name in formats if isinstance(name, str)} - _CHECKED_FORMATS):
        raise assertion.refusal(f"has the format '{name}', which is not checked; use a `pattern`")
    # promptfoo goes by draft 7, and later drafts ignore these words.
    if isinstance(schema, dict) and mentions(schema, b'"dependencies":', b'"additionalItems":'):
        schema = {"$schema": _DRAFT_7} | schema
    return _with_null_as_a_type(schema)


def _with_null_as_a_type(schema: Any) -> Any:
    """promptfoo also knows OpenAPI's `nullable`."""
    if isinstance(schema, list):
        return list(map(_with_null_as_a_type, schema))
    if not isinstance(schema, dict):
        return schema
    schema = {key: _with_null_as_a_type(each) for key, each in schema.items()}
    if schema.get("nullable") is True and isinstance(schema.get("type"), str):
        del schema["nullable"]
        schema["type"] = list(dict.fromkeys([schema["type"], "null"]))
    return schema


def _word_count(assertion: Assertion) -> Check:
    value = assertion.at.get("value")
    if isinstance(value.value, dict):
        least, most = (value.get(key) for key in ("min", "max"))
        limits = [each.value and each.number("a limit") for each in (least, most)]
        if not limits[0] and limits[1] is None:
            raise CannotFail("it sets no limit")
        return _measure(assertion, "word_count", limits[0] or 0, limits[1])
    if not assertion.text().isdecimal():
        raise assertion.refusal("needs a number, or `min` and `max`")
    return _measure(assertion, "word_count", int(assertion.text()), int(assertion.text()))


def _levenshtein(assertion: Assertion) -> Check:
    return _measure(assertion, "levenshtein", assertion.text(), assertion.threshold(5))


def _overlap(assertion: Assertion) -> Check:
    is_bleu, value = assertion.type == "bleu", assertion.value()
    if assertion.is_negated and assertion.least:
        raise assertion.refusal("has no counterpart under a test's threshold")
    least = max(assertion.threshold(0.5 if is_bleu else 0.75), assertion.least)
    if least <= 0 and not assertion.is_negated:
        raise CannotFail("its threshold is 0")
    if is_bleu:
        references = list(map(str, value)) if isinstance(value, list) else [assertion.text()]
        return _measure(assertion, "bleu", references, threshold=least)
    assertion.remark(Topic.DIFFERENT, "rouge-n may split words at other punctuation")
    return _measure(assertion, "rouge_n", assertion.text(), threshold=least)


def _measure(assertion: Assertion, function: str, *arguments: Any, **options: Any) -> Check:
    call = f"measures.{function}({', '.join(['output', *map(repr, arguments)])})"
    return code.in_python(assertion, f"return {call}", options)


def of_transforms(assertion: Assertion) -> list[Check]:
    """A transform that throws also fails an assertion that never reads the output."""
    if TYPES.get(assertion.type) not in (_limit, _finish) or not assertion.transforms:
        return []
    return [code.in_javascript(assertion, "() => true", {"negated": False})]


def _limit(assertion: Assertion) -> Check:
    subject = assertion.setting.subject
    if assertion.type == "cost" and "price" not in subject.settings:
        said = f"give '{subject.name}' a `price` in heyllm.yaml, or its cost is unverified"
        assertion.remark(Topic.TO_DO, said)
    key = "cost" if assertion.type == "cost" else "latencyMs"
    return Check({key: {"$gt" if assertion.is_negated else "$lte": assertion.threshold()}})


def _finish(assertion: Assertion) -> Check:
    reason = assertion.text().lower()
    if reason == "tool_calls" and assertion.setting.subject.tools:
        return Check({"toolCalls": {"$length": 0} if assertion.is_negated else {"$minLength": 1}})
    if reason not in _FINISHES:
        raise assertion.refusal(f"'{reason}' has no counterpart")
    check = Check(
        {"finish": {"$ne": _FINISHES[reason]} if assertion.is_negated else _FINISHES[reason]}
    )
    if reason == "stop" and assertion.setting.subject.tools:
        if assertion.is_negated:
            raise assertion.refusal("'stop' has no counterpart where tools are offered")
        check.expect["toolCalls"] = {"$length": 0}  # Here, a reply with calls has stopped too.
    return check


def _valid_calls(assertion: Assertion) -> Check:
    tools = assertion.setting.subject.tools
    if not tools or assertion.is_negated or assertion.transforms:
        raise assertion.refusal("is carried only as it stands, for a provider that has `tools`")
    calls = []
    for tool in tools:
        args = {"$schema": tool.get("parameters") or {}}
        calls.append(
            {"name": tool["name"]} | ({} if any(spec_problems(args, ())) else {"args": args})
        )
    return Check({"toolCalls": {"$every": {"$any": calls} if len(calls) > 1 else calls[0]}})


TYPES: dict[str, Callable[[Assertion], Check]] = {
    "is-json": _is_json,
    "contains-json": _contains_json,
    "word-count": _word_count,
    "levenshtein": _levenshtein,
    "rouge-n": _overlap,
    "bleu": _overlap,
    "latency": _limit,
    "cost": _limit,
    "finish-reason": _finish,
    "is-valid-openai-tools-call": _valid_calls,
}
