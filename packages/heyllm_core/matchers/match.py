"""Compares a value with a spec.

A literal object matches as a deep subset, a list element by element, and a scalar strictly. A
matcher that cannot apply to the value (`$notContains` on a missing path, `$lt` on null) fails:
a check that could not look has not passed. Specs are assumed to have passed `validate`.
"""

import itertools
import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any
from unicodedata import normalize

from heyllm_core.errors import Unverified, slip_of
from heyllm_core.matchers import functions, lists, numbers, schemas
from heyllm_core.matchers.paths import MISSING, lookup, steps_in, why_unreachable
from heyllm_core.matchers.patterns import compile_pattern
from heyllm_core.matchers.subject import (
    Cell,
    Mismatch,
    Named,
    Prose,
    Subject,
    ToolOutput,
    as_a_doubt,
    describe,
    is_refuted,
    name_if_named,
)
from heyllm_core.model.status import Failure
from heyllm_core.text.display import show
from heyllm_core.text.jsontext import as_text, is_number, type_name

_ORDER = {
    "$gt": (operator.gt, "above"),
    "$gte": (operator.ge, "of at least"),
    "$lt": (operator.lt, "below"),
    "$lte": (operator.le, "of at most"),
}
_FORBIDDING = ("$notContains", "$notPattern", "$not", "$none", "$ne", "$unique")
_LENGTH = {
    "$length": (operator.eq, ""),
    "$minLength": (operator.ge, "at least "),
    "$maxLength": (operator.le, "at most "),
}


def match(spec: Any, value: Any, path: str, *, prose: bool = False) -> list[Failure]:
    """Every way in which `value` falls short of `spec`."""
    return list(_match(spec, Subject(value, path, prose)))


def match_paths(specs: dict[str, Any], value: Any, path: str) -> list[Failure]:
    """`match` for a mapping from dotted paths to specs."""
    subject = Subject(value, path)
    return [failure for inner, spec in specs.items() for failure in _member(inner, spec, subject)]


def is_matcher(spec: Any) -> bool:
    return isinstance(spec, dict) and any(key.startswith("$") for key in spec)


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def equal(left: Any, right: Any) -> bool:
    """Deep equality in which `true` is not 1."""
    if isinstance(left, str):
        right = name_if_named(right)
    if isinstance(left, Cell) and right is not MISSING:
        left = left.beside(right)
    if right is MISSING or type_name(left) != type_name(right):
        return False
    if isinstance(left, dict):
        return left.keys() == right.keys() and all(equal(left[k], right[k]) for k in left)
    if isinstance(left, list):
        return len(left) == len(right) and all(map(equal, left, right))
    return bool(left == right)


def _holds(spec: Any, subject: Subject) -> bool:
    return next(_match(spec, subject), None) is None


def _match(spec: Any, subject: Subject) -> Iterator[Mismatch]:
    value, path = subject.value, subject.path
    if is_matcher(spec):
        subject = replace(subject, flags=spec.get("$flags", ""))
        for name, operand in spec.items():
            if name in OPERATORS:
                for mismatch in OPERATORS[name](name, operand, subject):
                    is_found = mismatch.applies and _names_what_is_forbidden(name, operand)
                    yield replace(mismatch, forbidden=True) if is_found else mismatch
            elif name != "$flags":
                raise Unverified(f"this heyllm does not know the matcher {name}", path)
    elif isinstance(spec, dict):
        if not isinstance(value, dict):
            yield subject.cannot_apply("an object")
            return
        for key, inner in spec.items():
            yield from _member(key, inner, subject)
    elif isinstance(spec, list):
        yield from _list(spec, subject)
    elif isinstance(spec, str) and _is_searched(subject):
        yield from _bare_text(spec, subject)
    elif not equal(spec, value):
        mismatch = subject.differs(describe(spec), describe(name_if_named(value)))
        yield replace(mismatch, applies=_can_be_compared(spec, name_if_named(value)))


def _names_what_is_forbidden(name: str, operand: Any) -> bool:
    """A bound on a length or a number does not: a reply may miss that by chance."""
    if name in ("$exists", "$length", "$maxLength"):
        return not operand
    return name in _FORBIDDING or (name == "$pattern" and "(?!" in operand)


def _is_searched(subject: Subject) -> bool:
    is_forbidden_output = subject.negated and isinstance(subject.value, ToolOutput)
    return subject.prose or isinstance(subject.value, Prose) or is_forbidden_output


def _can_be_compared(scalar: Any, value: Any) -> bool:
    """That a word is no object, or that 500 is not "500", does not show it to be absent."""
    if scalar is None or value is MISSING:
        return True
    return not isinstance(value, dict | list) and as_text(scalar) != as_text(value)


def _member(key: str, spec: Any, subject: Subject) -> Iterator[Mismatch]:
    """`key` may be a dotted path."""
    member = subject.part(lookup(subject.value, key), f".{key}")
    is_missing = member.value is MISSING
    if is_missing and (why := why_unreachable(subject.value, key)):
        yield Mismatch(member.path, why, applies=False)
    elif is_missing and subject.negated and (close := _slip_in(key, subject.value)):
        yield Mismatch(member.path, f"is missing; did you mean '{close}'?", applies=False)
    else:
        yield from _match(spec, member)


def _slip_in(path: str, value: Any) -> str | None:
    """A key that is spelt nearly as the first step of `path` that is missing."""
    for step in steps_in(path):
        if isinstance(value, dict) and step not in value:
            return slip_of(step, value)
        value = lookup(value, step)
    return None


def _list(specs: list[Any], subject: Subject) -> Iterator[Mismatch]:
    if isinstance(subject.value, list) and len(subject.value) == len(specs):
        for spec, element in zip(specs, subject.elements(), strict=True):
            yield from _match(spec, element)
        return
    expected = f"an array of length {len(specs)}: {show(specs)}"
    if not isinstance(subject.value, list):
        yield subject.cannot_apply(expected)
        return
    pairs = zip(specs, subject.elements(), strict=False)
    agreed = len(list(itertools.takewhile(lambda pair: _holds(*pair), pairs)))
    if len(subject.value) < len(specs):
        yield replace(subject.differs(expected), gap=(agreed, show(specs[agreed])))
    else:
        marks = ((agreed, "not expected"),)
        yield replace(subject.differs(expected), marks=marks, forbidden=None if specs else True)


def _pattern(name: str, source: str, subject: Subject) -> Iterator[Mismatch]:
    pattern = compile_pattern(source, subject.flags)
    wanted = name == "$pattern"
    expected = f"text {'matching' if wanted else 'not matching'} {pattern.shown}"
    if not isinstance(value := name_if_named(subject.value), str | int | float):
        yield subject.cannot_apply(expected)
        return
    text = as_text(value)
    is_forbidden = wanted == subject.negated
    found = pattern.search_for_absence(text) if is_forbidden else pattern.search(text)
    if bool(found) != wanted:
        yield subject.differs(expected, show(text, around=found.start() if found else 0))


def _equality(name: str, operand: Any, subject: Subject) -> Iterator[Mismatch]:
    if name == "$eq" and not equal(operand, subject.value):
        yield subject.differs(f"exactly {describe(operand)}")
    elif name == "$ne" and subject.value is MISSING:
        yield subject.cannot_apply(f"a value other than {show(operand)}")
    elif name == "$ne" and equal(operand, subject.value):
        yield subject.differs(f"a value other than {show(operand)}")
    elif name == "$in" and not any(equal(option, subject.value) for option in operand):
        yield subject.differs(f"one of {show(operand)}")


def _order(name: str, bound: float, subject: Subject) -> Iterator[Mismatch]:
    compare, words = _ORDER[name]
    if not is_number(subject.value):
        yield subject.cannot_apply(f"a number {words} {show(bound)}")
    elif not compare(subject.value, bound):
        yield subject.differs(f"a number {words} {show(bound)}")


def _exists(_: str, wanted: bool, subject: Subject) -> Iterator[Mismatch]:
    if (subject.value is not MISSING and subject.value is not None) != wanted:
        yield subject.differs("a value" if wanted else "no value")


def _bare_text(text: str, subject: Subject) -> Iterator[Mismatch]:
    """As `$contains`, but a number does not count where it is part of a longer one."""
    if failures := list(_contains("$contains", text, subject)):
        yield from failures
    elif isinstance(subject.value, str) and not numbers.stands_alone(
        text, subject.value, is_forbidden=subject.negated
    ):
        shown = show(subject.value, around=_find(text, subject.value))
        yield subject.differs(
            f"text containing {show(text)}, and not within a longer number", shown
        )


def _contains(name: str, operand: Any, subject: Subject) -> Iterator[Mismatch]:
    wanted, value = name == "$contains", subject.value
    verb = "containing" if wanted else "not containing"
    for item in as_list(operand):
        if isinstance(value, list):
            yield from _in_list(item, subject, wanted=wanted)
        elif isinstance(value, str) and not isinstance(item, dict | list):
            at = _find(as_text(item), value)
            if (at >= 0) != wanted:
                yield subject.differs(f"text {verb} {show(item)}", show(value, around=at))
        else:
            holder = "an array" if isinstance(item, dict | list) else "text or an array"
            yield subject.cannot_apply(f"{holder} {verb} {show(item)}")


def _in_list(item: Any, subject: Subject, *, wanted: bool) -> Iterator[Mismatch]:
    if not wanted and any(isinstance(element, Named) for element in subject.value):
        yield from lists.none(_match, "$none", item, subject)
        return
    verb = "containing" if wanted else "not containing"
    # A scalar is not looked for inside objects, so it cannot be known to be absent from them.
    may_be_hidden = not isinstance(item, dict | list) and any(
        isinstance(name_if_named(element), dict | list) for element in subject.value
    )
    if may_be_hidden and not wanted:
        yield subject.cannot_apply(f"an array of scalars {verb} {show(item)}")
        return
    found = [index for index, element in enumerate(subject.value) if _has(element, item)]
    if bool(found) != wanted:
        yield replace(
            subject.differs(f"an array {verb} {show(item)}", show(subject.value)),
            applies=not may_be_hidden,
            marks=tuple((index, "forbidden") for index in found),
            gap=(len(subject.value), show(item)) if wanted else None,
        )


def _find(needle: str, text: str) -> int:
    """As str.find, and an accent counts the same whether it is composed or not."""
    at = text.find(needle)
    return at if at >= 0 else normalize("NFC", text).find(normalize("NFC", needle))


def _has(element: Any, item: Any) -> bool:
    if isinstance(item, dict | list) or isinstance(element, Named):
        return _holds(item, Subject(element, ""))
    if isinstance(element, str):
        return _find(as_text(item), element) >= 0
    item = item.beside(element) if isinstance(item, Cell) else item
    if is_number(element) and is_number(item):
        return bool(element == item)
    return not isinstance(element, dict | list) and as_text(element) == as_text(item)


def _length(name: str, bound: int, subject: Subject) -> Iterator[Mismatch]:
    compare, words = _LENGTH[name]
    value = subject.value
    if not isinstance(value, str | list):
        yield subject.cannot_apply(f"text or an array of length {words}{bound}")
    elif not compare(len(value), bound):
        yield subject.differs(f"length {words}{bound}", f"length {len(value)}: {show(value)}")


def _type(_: str, wanted: str | None, subject: Subject) -> Iterator[Mismatch]:
    # YAML reads `$type: null` as None.
    if subject.value is MISSING or type_name(subject.value) != (wanted or "null"):
        yield subject.differs(f"type {wanted or 'null'}")


def _any(_: str, specs: list[Any], subject: Subject) -> Iterator[Mismatch]:
    found = []
    for spec in specs:
        found.append(list(_match(spec, subject)))
        if not found[-1]:
            return
    are_all_forbidden = all(any(each.forbidden for each in branch) for branch in found)
    yield replace(
        subject.differs(f"any of {show(specs, 300)}"),
        applies=all(map(is_refuted, found)),
        forbidden=are_all_forbidden or None,
    )


def _not(_: str, spec: Any, subject: Subject) -> Iterator[Mismatch]:
    expected = f"a value that does not match {show(spec)}"
    if subject.value is MISSING and not (is_matcher(spec) and "$exists" in spec):
        yield subject.cannot_apply(expected)
        return
    found = list(_match(spec, replace(subject, negated=not subject.negated)))
    if not found:
        yield subject.differs(expected)
    elif not is_refuted(found):
        yield from map(as_a_doubt, found)


def _number(_: str, spec: Any, subject: Subject) -> Iterator[Mismatch]:
    value = subject.value
    number = numbers.last_in(value) if isinstance(value, str) else value
    if is_number(number):
        yield from _match(spec, subject.part(number, ", its last number"))
    else:
        yield subject.cannot_apply("text with a number, as in 1,234.5")


def _all(_: str, specs: list[Any], subject: Subject) -> Iterator[Mismatch]:
    for spec in specs:
        yield from _match(spec, subject)


def _schema(_: str, schema: Any, subject: Subject) -> Iterator[Mismatch]:
    if subject.value is MISSING:
        yield subject.cannot_apply("a value that fits the schema")
    else:
        for failure in schemas.violations(schema, subject.value, subject.path):
            yield Mismatch(**vars(failure))


OPERATORS: dict[str, Callable[[str, Any, Subject], Iterator[Mismatch]]] = {
    **dict.fromkeys(("$pattern", "$notPattern"), _pattern),
    **dict.fromkeys(("$eq", "$ne", "$in"), _equality),
    **dict.fromkeys(_ORDER, _order),
    "$exists": _exists,
    **dict.fromkeys(("$contains", "$notContains"), _contains),
    **dict.fromkeys(_LENGTH, _length),
    "$type": _type,
    "$any": _any,
    "$all": _all,
    "$not": _not,
    "$some": partial(lists.some, _match),
    "$every": partial(lists.every, _match),
    "$none": partial(lists.none, _match),
    **dict.fromkeys(("$inOrder", "$anyOrder"), partial(lists.assigned, _match)),
    "$unique": partial(lists.unique, _match),
    "$number": _number,
    "$check": functions.check,
    "$schema": _schema,
}
