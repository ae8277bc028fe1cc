"""Bisects the `your-change` cases of a run, and lets each profit from those before it."""

import threading
from collections import defaultdict

from heyllm_core.errors import Unverified
from heyllm_core.model.triage import Culprit
from heyllm_core.probing.inference import SURE
from heyllm_core.probing.trials import Comparer, Undecided
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_core.statistics import Tally
from heyllm_triage.bisect.edits import Versions
from heyllm_triage.bisect.search import Answer, Edits, Search

_VERY_SURE = 0.998
_REASONS = {
    "confirmed": "reverting just this restores the pass",
    "further-cause": "it turns the case red alone, but so does the rest: there is a further cause",
    "unconfirmed": "no smaller set stayed red when it was asked again",
}


class Culprits:
    def __init__(self) -> None:
        self._found: list[frozenset[object]] = []
        self._turns: defaultdict[object, threading.Lock] = defaultdict(threading.Lock)

    def find(self, versions: Versions, comparer: Comparer, environment: CaseEnvironment) -> Culprit:
        edits, tallies = versions.edits, dict[Edits, Tally]()

        def is_red(applied: Edits, surely: bool) -> bool:
            if len(applied) in (0, len(edits)):  # triage has shown these
                return bool(applied)
            sure, seen = _VERY_SURE if surely else SURE, tallies.get(applied, (0, 0))
            red, tallies[applied] = comparer.is_red(versions.probe(applied), sure, seen)
            return red

        search = Search(len(edits), is_red)
        try:
            answer = self._answer(search, [edit.identity for edit in edits])
            reason = _REASONS[answer.status]
        except (Unverified, Undecided) as error:
            answer, reason = Answer(search.suspects, "narrowed"), f"the search stopped: {error}"
        return {
            "status": answer.status,
            "reason": reason,
            "edits": [edits[number].record(environment) for number in sorted(answer.edits)],
            "of": len(edits),
            "probes": comparer.probes,
        }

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
