"""Bisects an edit that lowered a group's pass rate. Each step spreads its probes over the group."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from heyllm_core.errors import Unverified
from heyllm_core.model.triage import Culprit
from heyllm_core.probing.inference import total
from heyllm_core.probing.trials import Undecided
from heyllm_core.runtime.workers import Workers
from heyllm_core.statistics import Tally
from heyllm_triage.bisect import wald
from heyllm_triage.bisect.edits import Edit, Versions
from heyllm_triage.bisect.search import Answer, Edits, Search
from heyllm_triage.pooling.member import NOTHING
from heyllm_triage.pooling.participant import Participant, ask_each

_FEWEST_CASES = 10
_BATCH = 10
_FIRST_LOOK, _LONGEST_LOOK = 40, 160  # probes of each end, to learn the two rates
_CLEAR_GAP = 0.2
_REASONS = {
    "confirmed": "reverting just this restores the pass rate",
    "further-cause": "it lowers the rate alone, but so does the rest: there is a further cause",
    "unconfirmed": "no smaller set kept the rate low when it was asked again",
}


class _Case(NamedTuple):
    participant: Participant
    versions: Versions
    numbers: list[int]  # its own for each edit of the first case


def find(
    reds: Sequence[Participant], group: Sequence[Participant], workers: Workers, *, by_line: bool
) -> Culprit | None:
    """The edits are named as the first red has them. None if no red has an old version."""
    able = [red for red in reds if red.member.has_old and not red.problem]
    if not able or not (edits := able[0].versions(by_line=by_line).edits):
        return None
    cases = _with_edits(able, edits, by_line)
    greens = (p for p in group if p.member.has_old and not p.red and not p.problem)
    cases += _with_edits(
        list(itertools.islice(greens, max(0, _FEWEST_CASES - len(cases)))), edits, by_line
    )
    trial = _Trial(cases, len(edits), workers)
    search = Search(len(edits), trial.is_red)
    try:
        answer = search.run()
        reason = _REASONS[answer.status]
    except (Unverified, Undecided) as error:
        answer, reason = Answer(search.suspects, "narrowed"), f"the search stopped: {error}"
    environment = able[0].standing.environment
    return {
        "status": answer.status,
        "reason": reason,
        "edits": [edits[number].record(environment) for number in sorted(answer.edits)],
        "of": len(edits),
        "probes": trial.probes,
    }


def _with_edits(
    participants: Sequence[Participant], edits: Sequence[Edit], by_line: bool
) -> list[_Case]:
    """Those that have all of these edits. One with a variable in it is known by its line."""
    cases = []
    for participant in participants:
        versions = participant.versions(by_line=by_line)
        by_place = {(edit.path, edit.line): n for n, edit in enumerate(versions.edits)}
        by_text: dict[object, list[int]] = defaultdict(list)
        for number, edit in enumerate(versions.edits):
            by_text[edit.identity].append(number)
        numbers = [
            by_text[edit.identity].pop(0)
            if by_text[edit.identity]
            else by_place.get((edit.path, edit.line))
            for edit in edits
        ]
        if None not in numbers:
            cases.append(_Case(participant, versions, [n for n in numbers if n is not None]))
    return cases


class _Trial:
    """Wald's sequential test between the rate without the edits and the rate with all of them."""

    def __init__(self, cases: Sequence[_Case], count: int, workers: Workers) -> None:
        self.probes = 0
        self._cases = cases
        self._all = frozenset(range(count))
        self._workers = workers
        self._tallies: dict[Edits, Tally] = defaultdict(lambda: NOTHING)

    def is_red(self, applied: Edits, surely: bool) -> bool:
        if len(applied) in (0, len(self._all)):  # The study has shown these.
            return bool(applied)
        good, bad = self._rates
        while (is_red := wald.is_bad(good, bad, self._tallies[applied], surely=surely)) is None:
            self._ask(applied, _BATCH)
        return is_red

    @functools.cached_property
    def _rates(self) -> tuple[float, float]:
        """These cases are mostly reds, so they have rates of their own."""
        ends: tuple[Edits, Edits] = frozenset(), self._all
        for _ in range(_LONGEST_LOOK // _FIRST_LOOK):
            for end in ends:
                self._ask(end, _FIRST_LOOK)
            good, bad = (wald.rate_of(self._tallies[end]) for end in ends)
            if good - bad >= _CLEAR_GAP:
                break
        return good, bad

    def _ask(self, applied: Edits, times: int) -> None:
        made = sum(self._tallies[applied])
        cases = [self._cases[turn % len(self._cases)] for turn in range(made, made + times)]
        probes = [
            (case.participant, case.versions.probe({case.numbers[n] for n in applied}))
            for case in cases
        ]
        # A mix of two versions may have lost all of its checks, and then nothing can fail.
        asked = [pair for pair in probes if not pair[1].kind.missing_check(pair[1].spec)]
        outcomes = ask_each(self._workers, asked)
        self.probes += len(asked)
        for participant, _ in asked:
            if participant.problem:
                raise participant.problem
        failures = outcomes.count(False)
        self._tallies[applied] = total([self._tallies[applied], (times - failures, failures)])
