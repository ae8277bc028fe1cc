"""Validates `expect` blocks: in lint as written, and in exec once placeholders are filled in."""

import re
from collections.abc import Iterator
from typing import Any

from heyllm_core.errors import suggest
from heyllm_core.matchers.match import as_list, is_matcher
from heyllm_core.matchers.validate import Problem, pattern_problem, spec_problems
from heyllm_core.suite.templates import KeyPath

_PROSE = ("text", "stdout", "stderr")
_VALUES = ("json", "status", "exitCode", "latencyMs", "state", "effects")
_NUMERIC = ("status", "exitCode", "latencyMs")
_HOLDERS = ("dispatch", "conversation", "turns", "input")
_FINISHES = ("stop", "length", "refused")


def blocks(spec: dict[str, Any]) -> Iterator[tuple[KeyPath, dict[str, Any]]]:
    """Every `expect` block of a case, with its path."""
    if spec.keys().isdisjoint(_HOLDERS):  # as in most cases
        yield from [(("expect",), spec["expect"])] if isinstance(spec.get("expect"), dict) else ()
        return
    holders: list[tuple[KeyPath, Any]] = [((), spec), (("dispatch",), spec.get("dispatch"))]
    for key in ("conversation", "turns"):
        if isinstance(spec.get(key), list):
            holders += [((key, index), turn) for index, turn in enumerate(spec[key])]
    if "stages" not in spec and isinstance(spec.get("input"), dict):  # a chain's input is data
        yield from ((("input", *path), expect) for path, expect in blocks(spec["input"]))
    for path, holder in holders:
        if isinstance(holder, dict) and isinstance(holder.get("expect"), dict):
            yield (*path, "expect"), holder["expect"]


def check_problems(spec: dict[str, Any]) -> Iterator[Problem]:
    """Checks of a case that are malformed or can never fail."""
    for path, expect in blocks(spec):
        for key, value in expect.items():
            yield from _key_problems(key, value, (*path, key))
    for key in ("forbid", "require"):
        for index, rule in enumerate(static_rules(spec, key)):
            source, flags = rule.get("pattern", "x"), rule.get("flags", "")
            if problem := pattern_problem(source, flags, required=key == "require"):
                yield (key, index), problem


def static_rules(spec: dict[str, Any], key: str) -> list[dict[str, Any]]:
    """The `forbid` or `require` rules of a static case, each as a mapping."""
    rules = spec.get(key, [])
    rules = rules if isinstance(rules, list) else [rules]
    return [rule if isinstance(rule, dict) else {"pattern": rule} for rule in rules]


def _key_problems(key: str, value: Any, path: KeyPath) -> Iterator[Problem]:
    if key in _PROSE or key in _VALUES:
        yield from spec_problems(value, path, prose=key in _PROSE)
        if key in _NUMERIC and not all(map(_may_be_number, _operands(value))):
            yield path, "is a number, and never equals text; remove the quotes"
    elif key in ("toolCalled", "notToolCalled") and _is_blank(value):
        yield path, "names no tool, so it checks nothing"
    elif key == "satisfies" and _is_blank(value):
        yield path, "states no criterion, so it checks nothing"
    elif key in ("jsonPath", "headers"):
        yield from _table_problems(value, path)
    elif key == "toolArgs" and isinstance(value, dict):
        for tool, specs in value.items():
            yield from argument_problems(specs, (*path, tool))
    elif key == "anyToolCalled" and isinstance(value, dict) and "args" in value:
        yield from argument_problems(value["args"], (*path, "args"))
    elif key == "finish":
        yield from spec_problems(value, path)
        for word in (word for word in _operands(value) if word not in _FINISHES):
            yield path, f"unknown finish; {suggest(str(word), _FINISHES)}"


def _is_blank(names: Any) -> bool:
    return any(isinstance(name, str) and not name.strip() for name in as_list(names))


def _operands(spec: Any) -> list[Any]:
    """The values that a spec compares for equality."""
    if not is_matcher(spec):
        return [] if spec == {} else [spec]
    inner = [*as_list(spec.get("$any", [])), *as_list(spec.get("$all", []))]
    own = [spec[name] for name in ("$eq", "$ne") if name in spec] + as_list(spec.get("$in", []))
    return own + [value for each in inner for value in _operands(each)]


def _may_be_number(value: Any) -> bool:
    return not isinstance(value, str) or "{{" in value


def argument_problems(specs: Any, path: KeyPath) -> Iterator[Problem]:
    if is_matcher(specs):
        yield from spec_problems(specs, path)
    elif specs == {} or not isinstance(specs, dict):
        yield path, "must map argument paths to specs; to require only the call, use toolCalled"
    else:
        yield from _table_problems(specs, path)


def _table_problems(table: Any, path: KeyPath) -> Iterator[Problem]:
    for name, spec in table.items() if isinstance(table, dict) else ():
        if name[:1] == "$" and name[1:2].isalpha():
            yield (*path, name), f"is a matcher, but the keys of {path[-1]} are names or paths"
        elif re.search(r"\*|\.\.|\[[^\d{]", name):
            yield (*path, name), "paths take only keys and indexes; for all elements use $every"
        elif spec != {}:
            yield from spec_problems(spec, (*path, name))
