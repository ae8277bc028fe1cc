"""The matchers that look at a list's elements. Each is given the function that matches one."""

from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from heyllm_core.matchers.subject import Match, Mismatch, Named, Subject, as_a_doubt, is_refuted
from heyllm_core.text.display import show
from heyllm_core.text.jsontext import type_name

Fits = Sequence[Sequence[int]]
_NEVER_EMPTY = "an array with at least one element"


def in_order(fits: Fits) -> list[int | None]:
    """The earliest element for each spec after that of the one before, or else None."""
    found: list[int | None] = []
    last = -1
    for elements in fits:
        element = next((each for each in elements if each > last), None)
        found.append(element)
        last = last if element is None else element
    return found


def in_any_order(fits: Fits) -> list[int | None]:
    """A maximum matching. Taking the first fit could use up the only element of a later spec."""
    found: list[int | None] = [None] * len(fits)
    owners: dict[int, int] = {}
    for spec in range(len(fits)):
        free, wanted_by = _path_to_a_free_element(spec, fits, owners)
        while free is not None:  # Each spec on the path moves over by one element.
            taker = owners[free] = wanted_by[free]
            found[taker], free = free, found[taker]
    return found


def _path_to_a_free_element(
    start: int, fits: Fits, owners: dict[int, int]
) -> tuple[int | None, dict[int, int]]:
    wanted_by: dict[int, int] = {}
    waiting = deque([start])
    while waiting:
        spec = waiting.popleft()
        for element in fits[spec]:
            if element not in wanted_by:
                wanted_by[element] = spec
                if element not in owners:
                    return element, wanted_by
                waiting.append(owners[element])
    return None, wanted_by


def every(match: Match, _: str, spec: Any, subject: Subject) -> Iterator[Mismatch]:
    if not isinstance(subject.value, list) or not subject.value:
        yield subject.cannot_apply(_NEVER_EMPTY)
        return
    for element in subject.elements():
        yield from match(spec, element)


def some(match: Match, _: str, spec: Any, subject: Subject) -> Iterator[Mismatch]:
    if not isinstance(subject.value, list):
        yield subject.cannot_apply(_NEVER_EMPTY)
        return
    found = []
    for element in subject.elements():
        found.append(list(match(spec, element)))
        if not found[-1]:
            return
    expected = f"some element matching {show(spec)}" if found else _NEVER_EMPTY
    yield replace(
        subject.differs(expected),
        applies=not _undecided(spec, found),
        gap=(len(found), show(spec)),
    )


def none(match: Match, _: str, spec: Any, subject: Subject) -> Iterator[Mismatch]:
    expected = f"no element matching {show(spec)}"
    if not isinstance(subject.value, list):
        yield subject.cannot_apply(f"an array with {expected}")
        return
    if isinstance(spec, list) and all(isinstance(item, Named) for item in subject.value):
        spec = {"$any": spec}  # A call is never a list, so these are several specs.
    elements = replace(subject, negated=not subject.negated).elements()
    found = [list(match(spec, element)) for element in elements]
    if met := [index for index, mismatches in enumerate(found) if not mismatches]:
        actual = f"{show(subject.value[met[0]])} at [{met[0]}]"
        marks = tuple((index, "forbidden") for index in met)
        yield replace(subject.differs(expected, actual), marks=marks)
    else:
        yield from map(as_a_doubt, _undecided(spec, found))


def _undecided(spec: Any, found: list[list[Mismatch]]) -> list[Mismatch]:
    """Why some element may meet the spec after all, if one may.

    An element that has none of the spec's paths is of another sort, as long as some element has
    them. If none has, they may be misspelt.
    """
    open_ones = [each for each in found if not is_refuted(each)]
    strangers = [
        each
        for each in open_ones
        if len(each) >= _paths_in(spec) and all(mismatch.lacks_path for mismatch in each)
    ]
    if len(strangers) < len(found):
        open_ones = [each for each in open_ones if each not in strangers]
    return [each[0] for each in open_ones]


def _paths_in(spec: Any) -> int:
    is_plain = isinstance(spec, dict) and not any(key.startswith("$") for key in spec)
    return sum(map(_paths_in, spec.values())) if is_plain else 1


def assigned(match: Match, name: str, specs: list[Any], subject: Subject) -> Iterator[Mismatch]:
    """`$inOrder` and `$anyOrder`."""
    is_ordered = name == "$inOrder"
    expected = f"{show(specs, 300)}, {'in that' if is_ordered else 'in any'} order"
    if not isinstance(subject.value, list):
        yield subject.cannot_apply(f"an array with {expected}")
        return
    assign = in_order if is_ordered else in_any_order
    elements = subject.elements()
    fits, may_fit = [], []
    for spec in specs:
        found = [_outcome(match(spec, element)) for element in elements]
        fits.append([index for index, holds in enumerate(found) if holds])
        may_fit.append([index for index, holds in enumerate(found) if holds is not False])
    places = assign(fits)
    if None not in places:
        return
    lost = places.index(None)
    before = places[lost - 1] if lost and is_ordered else None
    wanted = show(specs[lost])
    if not fits[lost]:
        actual = f"nothing that matches {wanted}"
    elif before is not None:
        actual = f"no {wanted} after [{before}]"
    else:
        actual = f"too few that match {wanted}"
    too_early = [index for index in fits[lost] if is_ordered and index not in places]
    gap = len(elements) if not is_ordered else 0 if before is None else before + 1
    yield replace(
        subject.differs(expected, actual),
        applies=None in assign(may_fit),
        marks=tuple((index, "too early") for index in too_early),
        gap=(gap, wanted),
    )


def _outcome(mismatches: Iterator[Mismatch]) -> bool | None:
    """Whether a spec holds. None if it could not be applied."""
    outcome: bool | None = True
    for mismatch in mismatches:
        if mismatch.applies:
            return False
        outcome = None
    return outcome


def unique(_match: Match, _: str, _operand: bool, subject: Subject) -> Iterator[Mismatch]:
    expected = "no two equal elements"
    if not isinstance(subject.value, list):
        yield subject.cannot_apply(f"an array with {expected}")
        return
    firsts: dict[Hashable, int] = {}
    repeats = []
    for index, item in enumerate(subject.value):
        if (first := firsts.setdefault(_identity(item), index)) != index:
            repeats.append((index, first))
    if repeats:
        index, first = repeats[0]
        actual = f"{show(subject.value[index])} at [{first}] and [{index}]"
        marks = tuple((index, f"repeats [{first}]") for index, first in repeats)
        yield replace(subject.differs(expected, actual), marks=marks)


def _identity(value: Any) -> Hashable:
    """As equality goes elsewhere: 1 is 1.0 but not true, and the order of keys does not count."""
    if isinstance(value, Named):  # A call that got another result is still the same call.
        value = {key: item for key, item in value.items() if key != "result"}
    if isinstance(value, dict):
        return frozenset((key, _identity(item)) for key, item in value.items())
    if isinstance(value, list):
        return "array", *map(_identity, value)
    return type_name(value), value
