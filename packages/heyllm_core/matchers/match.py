"""Compares a value with a spec.

A literal object matches as a deep subset, a list element by element, and a scalar strictly. A
matcher that cannot apply to the value (`$notContains` on a missing path, `$lt` on null) fails:
a check that could not look has not passed. Specs are assumed to have passed `validate`.
"""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any
from unicodedata import normalize

from heyllm_core.errors import Unverified
from heyllm_core.matchers import numbers, schemas
from heyllm_core.matchers.cells import Cell
from heyllm_core.matchers.paths import MISSING, lookup
from heyllm_core.matchers.patterns import compile_pattern
from heyllm_core.model.failure import Failure
from heyllm_core.text.display import show
from heyllm_core.text.jsontext import as_text, is_number, type_name

_ORDER = {
    "$gt": (operator.gt, "above"),
    "$gte": (operator.ge, "of at least"),
    "$lt": (operator.lt, "below"),
    "$lte": (operator.le, "of at most"),
}
_LENGTH = {
    "$length": (operator.eq, ""),
    "$minLength": (operator.ge, "at least "),
    "$maxLength": (operator.le, "at most "),
}


@dataclass
class _Subject:
    value: Any
    path: str
    prose: bool = False  # a bare string means "contains"
    flags: str = ""

    def differs(self, expected: str, actual: str = "") -> Failure:
        return Failure.between(self.path, expected, actual or describe(self.value))


def match(spec: Any, value: Any, path: str, *, prose: bool = False) -> list[Failure]:
    """Every way in which `value` falls short of `spec`."""
    return list(_match(spec, _Subject(value, path, prose)))


def match_paths(specs: dict[str, Any], value: Any, path: str) -> list[Failure]:
    """`match` for a mapping from dotted paths to specs."""
    return [
        failure
        for inner, spec in specs.items()
        for failure in match(spec, lookup(value, inner), f"{path}.{inner}")
    ]


def is_matcher(spec: Any) -> bool:
    return isinstance(spec, dict) and any(key.startswith("$") for key in spec)


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def describe(value: Any) -> str:
    if value is MISSING:
        return "nothing (the path is missing)"
    return "null" if value is None else f"{type_name(value)} {show(value)}"


def equal(left: Any, right: Any) -> bool:
    """Deep equality in which `true` is not 1."""
    if isinstance(left, Cell) and right is not MISSING:
        left = left.beside(right)
    if right is MISSING or type_name(left) != type_name(right):
        return False
    if isinstance(left, dict):
        return left.keys() == right.keys() and all(equal(left[k], right[k]) for k in left)
    if isinstance(left, list):
        return len(left) == len(right) and all(map(equal, left, right))
    return bool(left == right)


def _holds(spec: Any, subject: _Subject) -> bool:
    return next(_match(spec, subject), None) is None


def _match(spec: Any, subject: _Subject) -> Iterator[Failure]:
    value, path = subject.value, subject.path
    if is_matcher(spec):
        subject = replace(subject, flags=spec.get("$flags", ""))
        for name, operand in spec.items():
            if name in OPERATORS:
                yield from OPERATORS[name](name, operand, subject)
            elif name != "$flags":
                raise Unverified(f"this heyllm does not know the matcher {name}", path)
    elif isinstance(spec, dict):
        if not isinstance(value, dict):
            yield subject.differs("an object")
            return
        for key, inner in spec.items():
            yield from _match(inner, _Subject(value.get(key, MISSING), f"{path}.{key}"))
    elif isinstance(spec, list):
        if not isinstance(value, list) or len(value) != len(spec):
            yield subject.differs(f"an array of length {len(spec)}: {show(spec)}")
            return
        for index, inner in enumerate(spec):
            yield from _match(inner, _Subject(value[index], f"{path}[{index}]"))
    elif subject.prose and isinstance(spec, str):
        yield from _bare_text(spec, subject)
    elif not equal(spec, value):
        yield subject.differs(describe(spec))


def _pattern(name: str, source: str, subject: _Subject) -> Iterator[Failure]:
    pattern = compile_pattern(source, subject.flags)
    wanted = name == "$pattern"
    expected = f"text {'matching' if wanted else 'not matching'} {pattern.shown}"
    if not isinstance(subject.value, str | int | float):
        yield subject.differs(expected)
        return
    text = as_text(subject.value)
    found = pattern.search(text) if wanted else pattern.search_for_absence(text)
    if bool(found) != wanted:
        yield subject.differs(expected, show(text, around=found.start() if found else 0))


def _equality(name: str, operand: Any, subject: _Subject) -> Iterator[Failure]:
    if name == "$eq" and not equal(operand, subject.value):
        yield subject.differs(f"exactly {describe(operand)}")
    elif name == "$ne" and (subject.value is MISSING or equal(operand, subject.value)):
        yield subject.differs(f"a value other than {show(operand)}")
    elif name == "$in" and not any(equal(option, subject.value) for option in operand):
        yield subject.differs(f"one of {show(operand)}")


def _order(name: str, bound: float, subject: _Subject) -> Iterator[Failure]:
    compare, words = _ORDER[name]
    if not is_number(subject.value) or not compare(subject.value, bound):
        yield subject.differs(f"a number {words} {show(bound)}")


def _exists(_: str, wanted: bool, subject: _Subject) -> Iterator[Failure]:
    if (subject.value is not MISSING and subject.value is not None) != wanted:
        yield subject.differs("a value" if wanted else "no value")


def _bare_text(text: str, subject: _Subject) -> Iterator[Failure]:
    """As `$contains`, but a number does not count where it is part of a longer one."""
    if failures := list(_contains("$contains", text, subject)):
        yield from failures
    elif isinstance(subject.value, str) and not numbers.stands_alone(text, subject.value):
        shown = show(subject.value, around=_find(text, subject.value))
        yield subject.differs(
            f"text containing {show(text)}, and not within a longer number", shown
        )


def _contains(name: str, operand: Any, subject: _Subject) -> Iterator[Failure]:
    wanted, value = name == "$contains", subject.value
    verb = "containing" if wanted else "not containing"
    for item in as_list(operand):
        if isinstance(value, list):
            if not wanted and not isinstance(item, dict | list) and _has_containers(value):
                yield subject.differs(f"an array of scalars {verb} {show(item)}")
            elif any(_has(element, item) for element in value) != wanted:
                yield subject.differs(f"an array {verb} {show(item)}", show(value))
        elif isinstance(value, str) and not isinstance(item, dict | list):
            at = _find(as_text(item), value)
            if (at >= 0) != wanted:
                yield subject.differs(f"text {verb} {show(item)}", show(value, around=at))
        else:
            holder = "an array" if isinstance(item, dict | list) else "text or an array"
            yield subject.differs(f"{holder} {verb} {show(item)}")


def _has_containers(items: list[Any]) -> bool:
    return any(isinstance(item, dict | list) for item in items)


def _find(needle: str, text: str) -> int:
    """As str.find, and an accent counts the same whether it is composed or not."""
    at = text.find(needle)
    return at if at >= 0 else normalize("NFC", text).find(normalize("NFC", needle))


def _has(element: Any, item: Any) -> bool:
    if isinstance(item, dict | list):
        return _holds(item, _Subject(element, ""))
    if isinstance(element, str):
        return _find(as_text(item), element) >= 0
    item = item.beside(element) if isinstance(item, Cell) else item
    if is_number(element) and is_number(item):
        return bool(element == item)
    return not isinstance(element, dict | list) and as_text(element) == as_text(item)


def _length(name: str, bound: int, subject: _Subject) -> Iterator[Failure]:
    compare, words = _LENGTH[name]
    value = subject.value
    if not isinstance(value, str | list):
        yield subject.differs(f"text or an array of length {words}{bound}")
    elif not compare(len(value), bound):
        yield subject.differs(f"length {words}{bound}", f"length {len(value)}: {show(value)}")


def _type(_: str, wanted: str | None, subject: _Subject) -> Iterator[Failure]:
    # YAML reads `$type: null` as None.
    if subject.value is MISSING or type_name(subject.value) != (wanted or "null"):
        yield subject.differs(f"type {wanted or 'null'}")


def _any(_: str, specs: list[Any], subject: _Subject) -> Iterator[Failure]:
    if not any(_holds(spec, subject) for spec in specs):
        yield subject.differs(f"any of {show(specs, 300)}")


def _all(_: str, specs: list[Any], subject: _Subject) -> Iterator[Failure]:
    for spec in specs:
        yield from _match(spec, subject)


def _elements(name: str, spec: Any, subject: _Subject) -> Iterator[Failure]:
    if not isinstance(subject.value, list) or not subject.value:
        yield subject.differs("an array with at least one element")
        return
    elements = (_Subject(item, f"{subject.path}[{i}]") for i, item in enumerate(subject.value))
    if name == "$every":
        for element in elements:
            yield from _match(spec, element)
    elif not any(_holds(spec, element) for element in elements):
        yield subject.differs(f"some element matching {show(spec)}")


def _schema(_: str, schema: Any, subject: _Subject) -> Iterator[Failure]:
    if subject.value is MISSING:
        yield subject.differs("a value that fits the schema")
    else:
        yield from schemas.violations(schema, subject.value, subject.path)


OPERATORS: dict[str, Callable[[str, Any, _Subject], Iterator[Failure]]] = {
    **dict.fromkeys(("$pattern", "$notPattern"), _pattern),
    **dict.fromkeys(("$eq", "$ne", "$in"), _equality),
    **dict.fromkeys(_ORDER, _order),
    "$exists": _exists,
    **dict.fromkeys(("$contains", "$notContains"), _contains),
    **dict.fromkeys(_LENGTH, _length),
    "$type": _type,
    "$any": _any,
    "$all": _all,
    **dict.fromkeys(("$some", "$every"), _elements),
    "$schema": _schema,
}
