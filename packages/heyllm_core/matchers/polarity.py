"""Whether a spec asks for something to be there, or for something not to be.

A reply that is empty or cut short satisfies any check for absence, and proves none of them.
"""

import re
from typing import Any

from heyllm_core.matchers.match import is_matcher
from heyllm_core.text.trees import children

# Nobody knows what a `$check` asks, so it counts as the one that needs the whole reply.
_FORBIDDING = tuple("$notPattern $notContains $ne $maxLength $not $none $unique $check".split())
_FINDING = ("$inOrder", "$anyOrder", "$some", "$contains")


def forbids(spec: Any) -> bool:
    """True if any part of `spec` is a check for absence."""
    if is_matcher(spec):
        return any(_operator_forbids(name, operand) for name, operand in spec.items())
    return any(forbids(inner) for _, inner in children(spec))


def sets_a_limit(spec: Any) -> bool:
    """True if any part of `spec` is a bound on a number, or a check for absence."""
    if isinstance(spec, list):
        return any(map(sets_a_limit, spec))
    if not isinstance(spec, dict):
        return False
    is_bound = not spec.keys().isdisjoint(("$lt", "$lte", "$gt", "$gte"))
    return is_bound or forbids(spec) or any(map(sets_a_limit, spec.values()))


def demands(spec: Any) -> bool:
    """True if any part of `spec` is a check for presence."""
    if is_matcher(spec):
        return any(_operator_demands(name, operand) for name, operand in spec.items())
    if isinstance(spec, dict):
        return any(map(demands, spec.values()))
    return True


def speaks_of_all(spec: Any) -> bool:
    """True if one more element could make a list fail a spec that it meets."""
    if not is_matcher(spec):
        return True
    inner = [*spec.get("$any", ()), *spec.get("$all", ())]
    own = spec.keys() - {*_FINDING, "$minLength", "$any", "$all"}
    return bool(own) or any(map(speaks_of_all, inner))


def wants_empty(spec: Any) -> bool:
    """True if `spec` asks in so many words for empty text, or for an empty list."""
    if not is_matcher(spec):
        return any(map(wants_empty, spec.values())) if isinstance(spec, dict) else spec in ("", [])
    return (
        spec.get("$eq") == ""
        or "" in spec.get("$in", ())
        or 0 in (spec.get("$length"), spec.get("$maxLength"))
        or spec.get("$pattern") in ("^$", r"^\s*$")
        or any(map(wants_empty, [*spec.get("$any", ()), *spec.get("$all", ())]))
    )


def _operator_forbids(name: str, operand: Any) -> bool:
    if name == "$pattern":
        # ^[^x]*$ and ^.{0,50}$ speak of the whole text, and so of what it lacks.
        return "(?!" in operand or bool(re.search(r"(\[\^|\\[DWS]|\.\{\d+,\d).*\$$", operand))
    if name == "$schema":
        return isinstance(operand, dict) and not operand.keys().isdisjoint(("not", "maxLength"))
    if name in ("$any", "$all", "$some", "$every", "$inOrder", "$anyOrder"):
        return forbids(operand)
    if name == "$number":  # It says that no other number follows.
        return True
    return name in _FORBIDDING or (name == "$exists" and not operand)


def _operator_demands(name: str, operand: Any) -> bool:
    if name in ("$any", "$all"):
        return (all if name == "$any" else any)(map(demands, operand))
    if name in ("$some", "$every", "$inOrder", "$anyOrder", "$number"):
        return True
    return name != "$flags" and not _operator_forbids(name, operand)
