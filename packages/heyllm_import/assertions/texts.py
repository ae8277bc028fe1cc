"""Assertions that compare the output with a text."""

import csv
import json
import re
from typing import Any

from heyllm_core.matchers.patterns import BadPattern, compile_pattern
from heyllm_core.matchers.validate import spec_problems
from heyllm_core.text.jsontext import as_text
from heyllm_import import nunjucks
from heyllm_import.assertions import code
from heyllm_import.assertions.assertion import Assertion, CannotFail, Check
from heyllm_import.workspace import Topic

TYPES = (
    *("contains", "contains-any", "contains-all", "icontains", "icontains-any", "icontains-all"),
    *("equals", "starts-with", "regex"),
)
# Inline flags and Python's groups; \p{L}, \A and \Z; possessive quantifiers.
_NOT_JAVASCRIPT = re.compile(r"(?<!\\)(\(\?([a-z]+\)|P<|>|#)|\\[pP]\{|\\[AZz]|[+*?]\+)")


def translate(assertion: Assertion) -> Check:
    if assertion.at.get("normalizeUnicode").value and assertion.type == "equals":
        raise assertion.refusal("with `normalizeUnicode` has no counterpart")
    key, spec, expression = _meaning(assertion)
    if assertion.is_negated:
        spec = _negated(spec)
    # A reply that is no JSON differs from every object, but would fail any matcher under `json`.
    can_be_a_matcher = key == "text" or not assertion.is_negated
    is_accepted = not any(spec_problems(spec, (), prose=key == "text"))
    if assertion.sees_the_reply and can_be_a_matcher and is_accepted:
        return Check({key: spec})
    function = f"(output) => {expression.replace('OUTPUT', 'support.text(output)', 1)}"
    return code.in_javascript(assertion, function, code.wanted(assertion))


def _meaning(assertion: Assertion) -> tuple[str, Any, str]:
    """The key of `expect`, its spec, and the same in JavaScript, in which OUTPUT comes first."""
    if assertion.type == "equals":
        return _equality(assertion)
    if assertion.type == "regex":
        source = _pattern(assertion)
        return "text", {"$pattern": source}, f"OUTPUT.search({json.dumps(source)}) >= 0"
    if assertion.type == "starts-with":
        text = assertion.text()
        return "text", {"$pattern": f"^{_escaped(text)}"}, f"OUTPUT.startsWith({json.dumps(text)})"
    items, needs_all = _items(assertion), not assertion.type.endswith("-any")
    ignores_case = assertion.type.startswith("i")
    sought = json.dumps([item.lower() for item in items] if ignores_case else items)
    text = "OUTPUT.toLowerCase()" if ignores_case else "OUTPUT"
    found = f"{'every' if needs_all else 'some'}((item) => text.includes(item))"
    expression = f"{{\n  const text = {text};\n  return {sought}.{found};\n}}"
    return "text", _containing(items, needs_all, ignores_case), expression


def _equality(assertion: Assertion) -> tuple[str, Any, str]:
    value = assertion.value()
    if value is None:
        raise assertion.refusal("has no `value`")
    if isinstance(value, dict | list):
        return "json", {"$eq": value}, f"support.isJsonOf(OUTPUT, {json.dumps(value)})"
    return "text", {"$eq": as_text(value)}, f"OUTPUT === {json.dumps(as_text(value))}"


def _pattern(assertion: Assertion) -> str:
    source = assertion.text()
    try:
        matches_anything = compile_pattern(source, "").matches_anything
    except BadPattern as error:
        raise assertion.refusal(
            f"has a pattern that JavaScript does not read so: {error}"
        ) from error
    if _NOT_JAVASCRIPT.search(source):
        said = "JavaScript misreads this pattern, or cannot read it; here it means what it says"
        assertion.setting.workspace.remarks.add(Topic.DIFFERENT, said, assertion.at)
    if matches_anything and not assertion.is_negated:
        raise CannotFail("its pattern matches any text")
    return source


def _items(assertion: Assertion) -> list[str]:
    if "-" not in assertion.type:
        return [assertion.text()]
    value = assertion.value()
    if isinstance(value, str):
        cells = next(csv.reader([value.replace("\n", "\0")], skipinitialspace=True), [])
        value = [cell.replace("\0", "\n").strip() for cell in cells if cell.strip()]
    if not isinstance(value, list) or not value:
        raise assertion.refusal("needs a list as its `value`")
    items = ["null" if item is None else nunjucks.as_javascript_prints(item) for item in value]
    if not any(items) or ("" in items and assertion.type.endswith("-any")):
        raise CannotFail("every text contains the empty text")
    return [item for item in items if item]


def _containing(items: list[str], needs_all: bool, ignores_case: bool) -> Any:
    if not ignores_case:
        if needs_all or len(items) == 1:
            return {"$contains": items if len(items) > 1 else items[0]}
        return {"$any": [{"$contains": item} for item in items]}
    patterns = list(map(_escaped, items)) if needs_all else ["|".join(map(_escaped, items))]
    specs = [{"$pattern": pattern, "$flags": "i"} for pattern in patterns]
    return {"$all": specs} if len(specs) > 1 else specs[0]


def _negated(spec: dict[str, Any]) -> Any:
    if "$pattern" in spec:
        return {key.replace("$pattern", "$notPattern"): each for key, each in spec.items()}
    if "$eq" in spec:
        return {"$ne": spec["$eq"]}
    if "$any" in spec:
        return {"$notContains": [each["$contains"] for each in spec["$any"]]}
    if isinstance(spec.get("$contains"), str):
        return {"$notContains": spec["$contains"]}
    return {"$not": spec}


def _escaped(text: str) -> str:
    return re.sub(r"[\\^$.*+?()\[\]{}|/]", r"\\\g<0>", text)
