"""Searches for a smallest set of edits that turns a case red.

Halving finds the shortest run of edits that is red, whose last edit must be needed. If that edit is
not red alone, the search goes on among those before it, and so finds edits that only fail together.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

Edits = frozenset[int]
_TRIES = 3


class Answer(NamedTuple):
    edits: Edits
    status: str  # confirmed, further-cause or unconfirmed


class Search:
    def __init__(self, count: int, is_red: Callable[[Edits, bool], bool]) -> None:
        """`is_red(edits, surely)` tests the old version with these edits. All of them are red."""
        self._all = frozenset(range(count))
        self._is_red = is_red
        self.suspects = self._all  # the smallest set that is known to be red

    def try_known(self, edits: Edits) -> Answer | None:
        """Whether another case's culprit is this one's too."""
        if not self._is_red(edits, False) or not self._is_red(edits, True):
            return None
        self.suspects = edits = self._pruned(edits)
        return Answer(edits, "confirmed") if self._restores(edits) else None

    def run(self) -> Answer:
        found = self._among(self._all)
        if found is None:
            return Answer(self._all, "unconfirmed")
        if self._restores(found):
            return Answer(found, "confirmed")
        # Another edit may make up for this one, and then the real cause lies elsewhere.
        other = self._among(self._all - found)
        if other and self._restores(other):
            return Answer(other, "confirmed")
        return Answer(found, "further-cause")

    def _restores(self, edits: Edits) -> bool:
        rest = self._all - edits
        return not self._is_red(rest, False) or not self._is_red(rest, True)

    def _among(self, edits: Edits) -> Edits | None:
        for attempt in range(_TRIES):  # chance may have misled a step; then each asks for more
            self.suspects = edits
            found = self._needed(sorted(edits), surely=attempt > 0)
            if self._is_red(found, True):
                self.suspects = found
                return self._pruned(found)
        return None

    def _needed(self, candidates: list[int], *, surely: bool) -> Edits:
        found: Edits = frozenset()
        while candidates and not (found and self._is_red(found, surely)):
            low, high = 0, len(candidates)
            while high - low > 1:
                middle = (low + high) // 2
                if self._is_red(tried := found.union(candidates[:middle]), surely):
                    high, self.suspects = middle, tried
                else:
                    low = middle
            found, candidates = found | {candidates[low]}, candidates[:low]
        return found

    def _pruned(self, edits: Iterable[int]) -> Edits:
        kept = frozenset(edits)
        for edit in sorted(kept, reverse=True):
            if self._is_red(kept - {edit}, True):
                kept -= {edit}
        return kept
