"""Bisects an edit that lowered a group's pass rate. Each step spreads its probes over the group."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence

from heyllm_core.errors import Unverified
from heyllm_core.model.triage import Culprit
from heyllm_core.probing.inference import total
from heyllm_core.probing.prober import AT_ONCE
from heyllm_core.probing.trials import Undecided
from heyllm_core.runtime.workers import Workers
from heyllm_core.statistics import Tally, paired_test
from heyllm_triage.bisect import cohorts, wald
from heyllm_triage.bisect.cohorts import Cohort
from heyllm_triage.bisect.culprits import Culprits
from heyllm_triage.bisect.search import Answer, Edits, Search
from heyllm_triage.pooling.member import NOTHING
from heyllm_triage.pooling.participant import Participant, ask_each
from heyllm_triage.pooling.reading import SHOWN

_BATCH = 10
_FIRST_LOOK, _LONGEST_LOOK = 40, 160  # probes of each end, to learn the two rates
_CLEAR_GAP = 0.2
_REASONS = {
    "confirmed": "reverting just this restores the pass rate",
    "further-cause": "it lowers the rate alone, but so does the rest: there is a further cause",
    "unconfirmed": "no smaller set kept the rate low when it was asked again",
}
_NOT_SHOWN = "other reds of its group have other edits, and these were not shown to do harm"


def find(
    reds: Sequence[Participant], group: Sequence[Participant], workers: Workers, *, by_line: bool
) -> dict[Participant, Culprit]:
    found = cohorts.sort(reds, group, by_line=by_line)
    if len(found) == 1:
        return dict.fromkeys(reds, _together(found[0], workers, is_shown=True))
    # The fall of the whole group does not show that each set of edits has a part in it.
    culprits: dict[Participant, Culprit] = {}
    known = Culprits()

    def search_alone(cohort: Cohort) -> None:
        culprits[cohort.first.participant] = _alone(cohort, known)

    workers.run_all((functools.partial(search_alone, c) for c in found if len(c) == 1), AT_ONCE)
    for cohort in (each for each in found if len(each) > 1):
        culprits |= dict.fromkeys(cohort.participants, _together(cohort, workers, is_shown=False))
    return {red: culprits[red] for red in reds if red in culprits}


def _together(cohort: Cohort, workers: Workers, *, is_shown: bool) -> Culprit:
    trial = _Trial(cohort, workers)
    search = Search(len(cohort.first.edits), trial.is_red)
    try:
        if not is_shown:
            trial.show_the_fall()
        answer = search.run()
        return _record(cohort, answer, _REASONS[answer.status], trial.probes)
    except (Unverified, Undecided) as error:
        return _stopped(cohort, search.suspects, error, trial.probes)


def _alone(cohort: Cohort, known: Culprits) -> Culprit:
    red, edits = cohort.first.participant.red, frozenset(range(len(cohort.first.edits)))
    assert red
    case = red.investigation
    try:
        if case.alone().verdict != "your-change":
            raise Undecided(_NOT_SHOWN)
    except (Unverified, Undecided) as error:
        return _stopped(cohort, edits, error, 0)
    return known.find(cohort.first.versions, case.trials.comparer(), case.standing.environment)


def _stopped(cohort: Cohort, suspects: Edits, error: Exception, probes: int) -> Culprit:
    return _record(cohort, Answer(suspects, "narrowed"), f"the search stopped: {error}", probes)


def _record(cohort: Cohort, answer: Answer, reason: str, probes: int) -> Culprit:
    edits, environment = cohort.first.edits, cohort.first.participant.standing.environment
    return {
        "status": answer.status,
        "reason": reason,
        "edits": [edits[number].record(environment) for number in sorted(answer.edits)],
        "of": len(edits),
        "probes": probes,
    }


class _Trial:
    """Wald's sequential test between the rate without the edits and the rate with all of them."""

    def __init__(self, cohort: Cohort, workers: Workers) -> None:
        self.probes = 0
        self._cohort = cohort
        self._all = frozenset(range(len(cohort.first.edits)))
        self._workers = workers
        self._tallies: dict[Edits, Tally] = defaultdict(lambda: NOTHING)

    def show_the_fall(self) -> None:
        if not any(paired_test([ends]) < SHOWN for ends in self._looks()):
            raise Undecided(_NOT_SHOWN)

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
        for ends in self._looks():
            good, bad = map(wald.rate_of, ends)
            if good - bad >= _CLEAR_GAP:
                break
        return good, bad

    def _looks(self) -> Iterator[tuple[Tally, Tally]]:
        """The counts without the edits and with all of them, after each further round of probes."""
        none: Edits = frozenset()
        for _ in range(_LONGEST_LOOK // _FIRST_LOOK):
            self._ask(none, _FIRST_LOOK)
            self._ask(self._all, _FIRST_LOOK)
            yield self._tallies[none], self._tallies[self._all]

    def _ask(self, applied: Edits, times: int) -> None:
        made = sum(self._tallies[applied])
        probes = [self._cohort.probe(turn, applied) for turn in range(made, made + times)]
        # A mix of two versions may have lost all of its checks, and then nothing can fail.
        asked = [pair for pair in probes if not pair[1].kind.missing_check(pair[1].spec)]
        outcomes = ask_each(self._workers, asked)
        self.probes += len(asked)
        for participant, _ in asked:
            if participant.problem:
                raise participant.problem
        failures = outcomes.count(False)
        self._tallies[applied] = total([self._tallies[applied], (times - failures, failures)])
