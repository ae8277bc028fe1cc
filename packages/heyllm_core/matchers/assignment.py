"""Gives each spec an element of its own. `fits[s]` lists the elements that meet spec `s`."""

from collections import deque
from collections.abc import Sequence

Fits = Sequence[Sequence[int]]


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
