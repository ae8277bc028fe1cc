"""Recognises specs that no value can meet. Under `$not` or `$none`, those could never fail."""

import math
from typing import Any

from heyllm_core.matchers.match import as_list, equal, is_matcher, match
from heyllm_core.text.jsontext import is_number, type_name

_RANGES = (("$gt", "$gte"), ("$lt", "$lte")), (("$minLength", "$length"), ("$maxLength", "$length"))
_OPPOSITES = {"$contains": "$notContains", "$pattern": "$notPattern", "$some": "$none"}


def is_impossible(spec: Any, known_type: str | None = None) -> bool:
    """`spec` is well formed. `known_type` is that of the value, if it always has the same."""
    if not is_matcher(spec):
        inner = spec.values() if isinstance(spec, dict) else spec if isinstance(spec, list) else ()
        return any(map(is_impossible, inner))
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
