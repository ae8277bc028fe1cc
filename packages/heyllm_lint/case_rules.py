"""What a schema cannot say about one case: that its keys fit together, and that it can fail."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from heyllm_core.matchers.patterns import BadPattern, compile_pattern
from heyllm_core.matchers.validate import Problem
from heyllm_core.suite.expectations import blocks
from heyllm_core.suite.grading import JUDGED_KINDS
from heyllm_core.suite.templates import KeyPath, mentions, saved_names, strings
from heyllm_lint.judge_rules import grading_problems
from heyllm_lint.providers import KEY_IN_YAML, KEY_SHAPE

Spec = dict[str, Any]

_FILE_RULES = ("forbid", "require", "jsonValid", "yamlValid", "maxBytes")


def no_check(kind: str, spec: Spec) -> str | None:
    """The fix, if the case has no check of any kind."""
    if kind == "static":
        rules = [key for key in _FILE_RULES if spec.get(key, False) is not False]
        checked = rules or spec.get("mustExist", True)
        return None if checked else "add `forbid` or `require`, or drop `mustExist: false`"
    if kind in JUDGED_KINDS:
        return None if spec.keys() & {"rubric", "metrics"} else "add `rubric` or `metrics`"
    if kind == "exec" or "dispatch" in spec or any(blocks(spec)) or saved_names(spec):
        return None
    return "add `expect`"


def todo_marks(spec: Spec) -> Iterator[Problem]:
    """What `heyllm capture` and `heyllm ingest` leave for a person to write."""
    for path, text in strings(spec) if mentions(spec, b"TODO") else ():
        if not text.startswith("TODO") or "$notContains" in path or "$notPattern" in path:
            continue
        is_criterion = path[0] == "rubric" or "satisfies" in path
        if re.match(r"TODO\b" if is_criterion else r"TODO: \w", text) and (
            is_criterion or "expect" in path
        ):
            yield path, "still has its TODO mark; write the check, or give the case `skip` again"


def shape_problems(kind: str, spec: Spec) -> Iterator[Problem]:
    """`spec` has passed the schema, and its literals are unwrapped."""
    yield from _RULES[kind](spec)
    ignored = spec.get("fingerprintIgnore", [])
    for source in ignored if isinstance(ignored, list) else [ignored]:
        yield from _pattern(source, ("fingerprintIgnore",))


def _pattern(source: str, path: tuple[str, ...]) -> Iterator[Problem]:
    try:
        compile_pattern(source)
    except BadPattern as error:
        yield path, f"bad pattern /{source}/: {error}"


def _one_of(spec: Spec, *keys: str) -> Iterator[Problem]:
    given = [key for key in spec if key in keys]
    if not given:
        yield (), f"the case needs one of: {', '.join(keys)}"
    elif len(given) > 1:
        yield (given[1],), f"cannot stand beside `{given[0]}`; keep one"


def _static(spec: Spec) -> Iterator[Problem]:
    yield from _one_of(spec, "file", "files", "compare")
    if compare := spec.get("compare"):
        for key in (key for key in (*_FILE_RULES, "mustExist") if key in spec):
            yield (key,), "is not applied beside `compare`; move it to a case of its own"
        if compare["left"] == compare["right"]:
            yield ("compare", "right"), "is the same ref as `left`, so it checks nothing"
        if "sections" in compare:
            yield from _pattern(compare["sections"], ("compare", "sections"))


def _exec(spec: Spec) -> Iterator[Problem]:
    if all(not line.strip() or line.lstrip()[0] == "#" for line in spec["command"].splitlines()):
        yield ("command",), "is empty, so it checks nothing"


def _http(spec: Spec) -> Iterator[Problem]:
    request = spec["request"]
    if "json" in request and "body" in request:
        yield ("request", "body"), "cannot stand beside `json`; keep one"


def request_problems(request: Spec, *, has_app: bool) -> Iterator[Problem]:
    if not re.match(r"(?i)https?://.|\{\{", request["url"]) and (
        not has_app or ":/" in request["url"][:12]
    ):
        fix = "for a relative URL, give the layer an `app`"
        yield ("request", "url"), f"must start with http://, https:// or a {{{{VARIABLE}}}}; {fix}"
    for name, value in request.get("headers", {}).items():
        if KEY_SHAPE.search(str(value)):
            yield ("request", "headers", name), f"{KEY_IN_YAML}, and write {{{{NAME}}}} here"


def _llm(spec: Spec) -> Iterator[Problem]:
    yield from _one_of(spec, "prompt", "messages", "conversation")
    yield from _messages(spec, "messages")
    yield from _repeated_names(spec, "tools")
    yield from _folding(spec)


def _messages(spec: Spec, key: str) -> Iterator[Problem]:
    for index, message in enumerate(spec.get(key, ())):
        if set(message) not in ({"role", "content"}, {"user"}, {"assistant"}):
            yield (key, index), "write {role, content}, {user: ...} or {assistant: ...}"


def _judge(spec: Spec) -> Iterator[Problem]:
    yield from _one_of(spec, "input", "output", "transcript")
    yield from _messages(spec, "transcript")
    if "input" in spec:
        yield from ((("input", *path), message) for path, message in _llm(spec["input"]))
    else:
        for key in spec.get("expect", {}).keys() - {"text", "json", "jsonPath", "satisfies"}:
            yield ("expect", key), "needs a live reply; give the case an `input`"
    if "question" in spec and "output" not in spec:
        yield ("question",), "applies only beside `output`; remove it"
    roles = [m.get("role", next(iter(m), "")) for m in spec.get("transcript", [{"assistant": ""}])]
    if "assistant" not in roles:
        yield ("transcript",), "has no assistant message to judge"
    yield from grading_problems(spec)


def _conversation(spec: Spec) -> Iterator[Problem]:
    yield from _scenario(spec)
    yield from grading_problems(spec)


def _folding(spec: Spec) -> Iterator[Problem]:
    expected = [
        (*p, key) for p, expect in blocks(spec) for key in ("state", "effects") if key in expect
    ]
    if "dispatch" not in spec:
        for path in expected:
            yield path, "needs a reducer; add `dispatch` to the case"
        return
    yield from _reducer(spec["dispatch"], ("dispatch",))
    if not expected:
        yield ("dispatch",), "checks nothing; expect `state` or `effects`, here or in a turn"


def _reducer(spec: Spec, path: KeyPath = ()) -> Iterator[Problem]:
    for inner, message in _one_of(spec, "module", "command"):
        yield (*path, *inner), message
    for key, needs in (("export", "module"), ("args", "command")):
        if key in spec and needs not in spec:
            yield (*path, key), f"applies only beside `{needs}`; remove it"


def _scenario(spec: Spec) -> Iterator[Problem]:
    if spec.get("userField", "message") == spec.get("historyField", "history"):
        yield ("historyField",), "is also the `userField`, and would overwrite the user's message"


def _chain(spec: Spec) -> Iterator[Problem]:
    yield from _repeated_names(spec, "stages")


def _repeated_names(spec: Spec, key: str) -> Iterator[Problem]:
    names = [item["name"] for item in spec[key]] if isinstance(spec.get(key), list) else []
    for index in (i for i, name in enumerate(names) if name in names[:i]):
        yield (key, index, "name"), f"two {key} are named '{names[index]}'; rename one"


_RULES: dict[str, Callable[[Spec], Iterator[Problem]]] = {
    "static": _static,
    "exec": _exec,
    "http": _http,
    "llm": _llm,
    "dispatch": _reducer,
    "scenario": _scenario,
    "chain": _chain,
    "judge": _judge,
    "conversation": _conversation,
}
