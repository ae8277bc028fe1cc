"""Finds specs that are malformed, or that no value could ever fail."""

import math
import re
from collections.abc import Iterator
from typing import Any

from heyllm_core.errors import suggest
from heyllm_core.matchers import functions, schemas
from heyllm_core.matchers.match import OPERATORS, as_list, equal, is_matcher, match
from heyllm_core.matchers.patterns import BadPattern, compile_pattern
from heyllm_core.suite.templates import PLACEHOLDER, KeyPath
from heyllm_core.text.jsontext import is_number, type_name
from heyllm_core.text.trees import children

_RANGES = (("$gt", "$gte"), ("$lt", "$lte")), (("$minLength", "$length"), ("$maxLength", "$length"))
_OPPOSITES = {"$contains": "$notContains", "$pattern": "$notPattern", "$some": "$none"}
Problem = tuple[KeyPath, str]

_TYPES = ("string", "number", "boolean", "object", "array", "null")
_NOTHING = "so it checks nothing"
_HOLD_SPECS = frozenset(
    "$any $all $some $every $contains $notContains $not $none $inOrder $anyOrder $number".split()
)


def is_impossible(spec: Any, known_type: str | None = None) -> bool:
    """`spec` is well formed. `known_type` is that of the value, if it always has the same."""
    if not is_matcher(spec):
        return any(is_impossible(inner) for _, inner in children(spec))
    if "{{" in str(spec):  # It is looked at again once it is filled in.
        return False
    parts = _conjuncts(spec)
    return (
        any(_is_impossible_alone(name, operand, known_type) for name, operand in parts)
        or any(_range_is_empty(parts, *bounds) for bounds in _RANGES)
        or any(_contradict(one, other) for one in parts for other in parts)
    )


def _conjuncts(spec: Any) -> list[tuple[str, Any]]:
    """All that must hold at once."""
    if not is_matcher(spec):
        return [("$literal", spec)]
    inner = [part for each in spec.get("$all", ()) for part in _conjuncts(each)]
    return [*spec.items(), *inner]


def _is_impossible_alone(name: str, operand: Any, known_type: str | None) -> bool:
    if name == "$any":
        return all(is_impossible(each, known_type) for each in operand)
    if name in ("$literal", "$some", "$every", "$inOrder", "$anyOrder", "$number"):
        return is_impossible(operand)
    if known_type is None:
        return False
    if name in ("$eq", "$in"):
        options = operand if name == "$in" else [operand]
        return all(type_name(option) != known_type for option in options)
    return (name == "$type" and operand != known_type) or (name == "$exists" and not operand)


def _range_is_empty(
    parts: list[tuple[str, Any]], lower: tuple[str, str], upper: tuple[str, str]
) -> bool:
    numeric = [(name, bound) for name, bound in parts if is_number(bound)]
    low = max(((b, n == "$gt") for n, b in numeric if n in lower), default=(-math.inf, False))
    high = min(((b, n != "$lt") for n, b in numeric if n in upper), default=(math.inf, True))
    return low[0] > high[0] or (low[0] == high[0] and (low[1] or not high[1]))


def _contradict(one: tuple[str, Any], other: tuple[str, Any]) -> bool:
    (name, operand), (other_name, other_operand) = one, other
    if other_name == "$not":
        return _conjuncts(other_operand) == [one]
    if _OPPOSITES.get(name) == other_name:
        return any(item in as_list(other_operand) for item in as_list(operand))
    if name == other_name == "$type":
        return bool(operand != other_operand)
    if name == "$eq" and other_name == "$eq":
        return not equal(operand, other_operand)
    is_plain = other_name in ("$ne", "$in", "$type", "$exists", "$gt", "$gte", "$lt", "$lte")
    return name == "$eq" and is_plain and bool(match({other_name: other_operand}, operand, ""))


def spec_problems(spec: Any, path: KeyPath, *, prose: bool = False) -> Iterator[Problem]:
    """Problems of a whole spec. `prose` is for `text`, `stdout` and `stderr`."""
    if spec == {}:
        fix = "give a string or a matcher" if prose else "add a key, or use {$type: object}"
        yield path, f"is empty, {_NOTHING}; {fix}"
    elif prose and spec == "":
        yield path, f'every text contains "", {_NOTHING}; for empty text use {{$eq: ""}}'
    elif prose and not isinstance(spec, str) and not is_matcher(spec):
        fixes = {"array": "use {$contains: [...]}", "object": "matchers start with $"}
        fix = fixes.get(type_name(spec), "put it in quotes")
        yield path, f"is compared with text, and no {type_name(spec)} can match that; {fix}"
    else:
        yield from _nested(spec, path, prose)


def pattern_problem(source: Any, flags: Any, *, required: bool) -> str | None:
    if not isinstance(source, str) or not isinstance(flags, str):
        return "a pattern and its flags must be strings; put them in quotes"
    if "\b" in source:
        return r"in double quotes, \b is a backspace; write the pattern in single quotes"
    if literal := re.fullmatch(r"/(.+)/([gimsu]{1,2})", source):
        return (
            f"write /{literal[1]}/ without the slashes, and its flags apart; for a slash, use \\/"
        )
    try:
        pattern = compile_pattern(PLACEHOLDER.sub("x", source), flags)
    except BadPattern as error:
        return f"bad pattern /{source}/{flags}: {error}"
    if pattern.matches_anything:
        outcome = _NOTHING if required else "so it can never pass"
        return f"/{source}/ matches any text, {outcome}; look for a stray |, * or ?"
    return None


def _nested(spec: Any, path: KeyPath, prose: bool = False) -> Iterator[Problem]:
    if is_matcher(spec):
        yield from _matcher(spec, path, prose)
    else:
        for step, inner in children(spec):
            yield from _nested(inner, (*path, step))


def _matcher(spec: dict[str, Any], path: KeyPath, prose: bool) -> Iterator[Problem]:
    for name, operand in spec.items():
        here = (*path, name)
        if not name.startswith("$"):
            yield here, "is a plain key among matchers; split them, as in {$all: [{...}, {...}]}"
        elif name == "$flags":
            if "$pattern" not in spec and "$notPattern" not in spec:
                yield here, "applies only to $pattern and $notPattern; add one of them"
        elif name not in OPERATORS:
            yield here, f"unknown matcher '{name}'; {suggest(name, [*OPERATORS, '$flags'])}"
        elif name in ("$pattern", "$notPattern"):
            flags = spec.get("$flags", "")
            if problem := pattern_problem(operand, flags, required=name == "$pattern"):
                yield here, problem
        elif name in _HOLD_SPECS:
            yield from _container(name, operand, here, prose)
        elif prose and name in ("$type", "$exists") and len(spec) == 1:
            yield here, f"there is always text, {_NOTHING}; for some text use {{$minLength: 1}}"
        elif prose and name == "$ne" and not isinstance(operand, str):
            yield here, f"text never equals that, {_NOTHING}; put it in quotes"
        elif problem := _operand_problem(name, operand):
            yield here, problem


def _container(name: str, operand: Any, path: KeyPath, prose: bool) -> Iterator[Problem]:
    if name in ("$some", "$every"):
        yield from spec_problems(operand, path)
    elif name in ("$not", "$none"):
        yield from _negation(operand, path, prose=prose and name == "$not")
    elif name in ("$inOrder", "$anyOrder"):
        yield from _sequence(operand, path)
    elif name == "$number":
        yield from _number(operand, path)
    elif operand == []:
        yield path, f"is an empty list, {_NOTHING}; add an item"
    elif name in ("$any", "$all"):
        if not isinstance(operand, list):
            other = "$every" if name == "$all" else "$some"
            yield path, f"takes a list of specs for one value; for array elements use {other}"
            return
        for index, inner in enumerate(operand):
            yield from spec_problems(inner, (*path, index), prose=prose)
        if name == "$any" and any({"$not": inner} in operand for inner in operand):
            yield path, f"holds a spec and its opposite, {_NOTHING}; remove one"
    else:
        for index, item in enumerate(as_list(operand)):
            here = (*path, index) if isinstance(operand, list) else path
            if item in ("", {}):
                yield here, f"is empty, {_NOTHING}; say what to look for"
            yield from _nested(item, here)


def _negation(spec: Any, path: KeyPath, *, prose: bool) -> Iterator[Problem]:
    if spec in ([], {}) and path[-1] == "$none":
        yield path, f"is empty, {_NOTHING}; say what is forbidden"
    elif found := list(spec_problems(spec, path, prose=prose)):
        yield from found
    elif is_impossible(spec, "string" if prose else None) or _forbids_any_text(spec):
        yield path, f"forbids what no value can be, {_NOTHING}; correct it"


def _forbids_any_text(spec: Any) -> bool:
    source = spec.get("$notPattern") if is_matcher(spec) else None
    return bool(source is not None and pattern_problem(source, "", required=True))


def _sequence(specs: Any, path: KeyPath) -> Iterator[Problem]:
    if specs == []:
        yield path, f"is an empty list, {_NOTHING}; add an item"
    elif isinstance(specs, list):
        for index, inner in enumerate(specs):
            yield from spec_problems(inner, (*path, index))
    elif not _is_placeholder(specs):
        yield path, "takes a list of specs, as in [first, second]"


def _number(spec: Any, path: KeyPath) -> Iterator[Problem]:
    if is_matcher(spec):
        yield from _matcher(spec, path, prose=False)
    elif not is_number(spec) and not _is_placeholder(spec):
        yield path, "takes a number without quotes or separators, or a matcher such as {$lt: 5}"


def _is_placeholder(operand: Any) -> bool:
    return isinstance(operand, str) and bool(PLACEHOLDER.fullmatch(operand))


def _operand_problem(name: str, operand: Any) -> str | None:
    if name == "$check":
        target = functions.target_of(operand)
        if target and target.function == "pass_rate":
            return "names its metric, and pass_rate is taken; rename the function"
        return None if target else "takes FILE:FUNCTION, as in checks.py:is_valid or a.mjs:default"
    if name == "$unique":
        return None if operand is True else "takes true; to ask for a repeat, put it under $not"
    if name in ("$eq", "$ne"):
        return None
    if name == "$schema":
        is_ref = isinstance(operand, str) and operand.startswith(("file:", "exec:"))
        return None if is_ref else schemas.problem(operand)
    if _is_placeholder(operand):
        return None  # checked again once it is filled in
    if name == "$in":
        return None if isinstance(operand, list) and operand else "takes a list of values"
    if name == "$exists":
        return None if isinstance(operand, bool) else "takes true or false"
    if name == "$type":
        known = operand is None or operand in _TYPES
        return None if known else f"unknown type; {suggest(str(operand), _TYPES)}"
    if name in ("$length", "$minLength", "$maxLength"):
        if not is_number(operand) or operand < 0 or operand % 1:
            return "takes a whole number, 0 or more"
        return f"is 0, {_NOTHING}; raise it" if name == "$minLength" and not operand else None
    return None if is_number(operand) else f"takes a number, not a {type_name(operand)}"
