"""Lint rules that several checks share."""

import re
from collections.abc import Iterator
from typing import Any

from heyllm_core.matchers.match import as_list, is_matcher
from heyllm_core.matchers.validate import Problem, is_impossible, spec_problems
from heyllm_core.suite.templates import KeyPath


def no_problems(value: Any, path: KeyPath) -> Iterator[Problem]:
    """For a check that its schema describes in full."""
    return iter(())


def prose_problems(value: Any, path: KeyPath) -> Iterator[Problem]:
    return spec_problems(value, path, prose=True)


def number_problems(value: Any, path: KeyPath) -> Iterator[Problem]:
    yield from spec_problems(value, path)
    if any(isinstance(operand, str) and "{{" not in operand for operand in operands(value)):
        yield path, "is a number, and never equals text; remove the quotes"


def amount_problems(value: Any, path: KeyPath) -> Iterator[Problem]:
    """For a number that is never negative."""
    found = list(number_problems(value, path))
    yield from found
    opposite = {"$all": [{"$gte": 0}, _opposite(value)]} if is_matcher(value) else None
    if opposite and not found and is_impossible(opposite, "number"):
        yield path, "every amount meets this, so it checks nothing; give it a limit, as in $lt"


def _opposite(spec: dict[str, Any]) -> Any:
    if len(spec) > 1:
        return {}
    ((name, operand),) = spec.items()
    bounds = {"$gt": "$lte", "$gte": "$lt", "$ne": "$eq"}
    if name in ("$type", "$exists"):
        return {"$lt": 0} if operand in ("number", True) else {}
    return operand if name == "$not" else {bounds[name]: operand} if name in bounds else {}


def table_problems(table: Any, path: KeyPath) -> Iterator[Problem]:
    """For a mapping from names or paths to specs."""
    for name, spec in table.items() if isinstance(table, dict) else ():
        if name[:1] == "$" and name[1:2].isalpha():
            yield (*path, name), f"is a matcher, but the keys of {path[-1]} are names or paths"
        elif re.search(r"\*|\.\.|\[[^\d{]", name):
            yield (*path, name), "paths take only keys and indexes; for all elements use $every"
        elif spec != {}:
            yield from spec_problems(spec, (*path, name))


def has_a_blank(texts: Any) -> bool:
    return any(isinstance(text, str) and not text.strip() for text in as_list(texts))


def operands(spec: Any) -> list[Any]:
    """The values that a spec compares for equality."""
    if not is_matcher(spec):
        return [] if spec == {} else [spec]
    inner = [*as_list(spec.get("$any", [])), *as_list(spec.get("$all", []))]
    inner += [spec["$not"]] if "$not" in spec else []
    own = [spec[name] for name in ("$eq", "$ne") if name in spec] + as_list(spec.get("$in", []))
    return own + [value for each in inner for value in operands(each)]
