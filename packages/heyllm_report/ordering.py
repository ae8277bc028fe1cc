"""Puts results back into the order of their cases, so that no report depends on timing."""

import heapq
import itertools
import zlib
from collections.abc import Iterator

from heyllm_core.model.records import Result
from heyllm_core.model.results import case_of
from heyllm_core.text import jsontext

_MOST_UNPACKED = 200  # Any more that wait are compressed, since all of a run may have to.


class InOrder:
    """Holds a result until those of all earlier cases have come, or its run has ended."""

    def __init__(self) -> None:
        self._next = 1
        self._arrivals = itertools.count()
        self._waiting: list[tuple[int, int, Result | None, bytes]] = []

    def add(self, result: Result, raw: bytes) -> Iterator[tuple[Result, bytes]]:
        """The results whose turn has come, each with its line of JSON."""
        place = case_of(result).get("number", 0), next(self._arrivals)
        if len(self._waiting) < _MOST_UNPACKED:
            heapq.heappush(self._waiting, (*place, result, raw))
        else:
            heapq.heappush(self._waiting, (*place, None, zlib.compress(raw, 1)))
        while self._waiting and self._waiting[0][0] <= self._next:
            self._next = max(self._next, self._waiting[0][0] + 1)
            yield self._take_first()

    def end_run(self) -> Iterator[tuple[Result, bytes]]:
        """All that still wait, since a filter or an interruption took their predecessors."""
        self._next = 1
        while self._waiting:
            yield self._take_first()

    def _take_first(self) -> tuple[Result, bytes]:
        _, _, result, raw = heapq.heappop(self._waiting)
        if result is not None:
            return result, raw
        raw = zlib.decompress(raw)
        return jsontext.loads(raw), raw
