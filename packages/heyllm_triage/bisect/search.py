"""Searches for a smallest set of edits that turns a case red.

Halving finds the shortest run of edits that is red, whose last edit must be needed. If that edit is
not red alone, the search goes on among those before it, and so finds edits that only fail together.
"""

import itertools
import math
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from heyllm_core.errors import Unverified
from heyllm_core.experiments.engine import Engine, Key, Rule, checked
from heyllm_core.experiments.sequential import SURE, Ends, Undecided, total
from heyllm_core.model.triage import Culprit
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_core.statistics import Tally
from heyllm_triage.bisect.edits import Mixes

Edits = frozenset[int]
_TRIES = 3
_VERY_SURE = 0.998
_REASONS = {
    "confirmed": "reverting just this restores the pass",
    "further-cause": "it turns the case red alone, but so does the rest: there is a further cause",
    "unconfirmed": "no smaller set stayed red when it was asked again",
}
_LEAST_GAP = 0.08
_MOST_PROBES = 400
_LIKELY, _SURE = math.log(50), math.log(500)  # odds that one rate fits better than the other


class Answer(NamedTuple):
    edits: Edits
    status: str  # confirmed, further-cause or unconfirmed; narrowed if the search stopped

    def record(
        self, mixes: Mixes, reason: str, probes: int, environment: CaseEnvironment
    ) -> Culprit:
        return {
            "status": self.status,
            "reason": reason,
            "edits": [mixes.edits[number].record(environment) for number in sorted(self.edits)],
            "of": len(mixes.edits),
            "probes": probes,
        }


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


class Culprits:
    """Bisects reds one by one, and lets each profit from those before it."""

    def __init__(self) -> None:
        self._found: list[frozenset[object]] = []
        self._turns: defaultdict[object, threading.Lock] = defaultdict(threading.Lock)

    def find(
        self, mixes: Mixes, ends: Ends, engine: Engine, environment: CaseEnvironment
    ) -> Culprit:
        edits, tallies = mixes.edits, dict[Edits, Tally]()

        def is_red(applied: Edits, surely: bool) -> bool:
            if len(applied) in (0, len(edits)):  # triage has shown these
                return bool(applied)
            sure, seen = _VERY_SURE if surely else SURE, tallies.get(applied, (0, 0))
            red, tallies[applied] = engine.run(ends.is_red(mixes.probe(applied), sure, seen))
            return red

        search = Search(len(edits), is_red)
        try:
            answer = self._answer(search, [edit.identity for edit in edits])
            reason = _REASONS[answer.status]
        except (Unverified, Undecided) as error:
            answer, reason = Answer(search.suspects, "narrowed"), f"the search stopped: {error}"
        return answer.record(mixes, reason, ends.probes, environment)

    def _answer(self, search: Search, identities: list[object]) -> Answer:
        """Cases that share edits search in turn, but try what is known side by side."""
        numbers = {identity: number for number, identity in enumerate(identities)}
        tried: set[frozenset[object]] = set()
        while True:
            with self._turns[identities[0]]:
                known = [c for c in self._found if c not in tried and c <= numbers.keys()]
                if not known:
                    answer = search.run()
                    if answer.status != "unconfirmed":
                        self._found.append(frozenset(identities[n] for n in answer.edits))
                    return answer
            for culprit in dict.fromkeys(known):
                tried.add(culprit)
                if found := search.try_known(frozenset(numbers[each] for each in culprit)):
                    return found


class WaldTest:
    """Wald's sequential test between two pass rates, for a version of many cases."""

    def __init__(self, good: Tally, bad: Tally) -> None:
        self._good, self._bad = (
            (passes + 1) / (passes + fails + 2) for passes, fails in (good, bad)
        )
        self.gap = self._good - self._bad

    def is_bad(
        self, probes: Iterable[Key], batch: int, *, surely: bool, tally: Tally = (0, 0)
    ) -> Rule[Key, tuple[bool, Tally]]:
        """With `tally` and its new probes. May raise Undecided."""
        if self.gap < _LEAST_GAP:
            raise Undecided("the fall is too small to trace to one edit")
        while abs(lead := self._lead(tally)) < (_SURE if surely else _LIKELY):
            if sum(tally) >= _MOST_PROBES:
                raise Undecided(f"{_MOST_PROBES} probes did not decide a step")
            passes = sum(checked((yield list(itertools.islice(probes, batch)))))
            tally = total([tally, (passes, batch - passes)])
        return lead > 0, tally

    def _lead(self, tally: Tally) -> float:
        """The logarithm of the odds for the bad rate."""
        good, bad = self._good, self._bad
        return tally[0] * math.log(bad / good) + tally[1] * math.log((1 - bad) / (1 - good))
