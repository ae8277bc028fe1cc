"""Bisects an edit that lowered a group's pass rate. Each step spreads its probes over the group."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

from heyllm_core.errors import Unverified
from heyllm_core.experiments.engine import AT_ONCE, Engine, checked
from heyllm_core.experiments.probes import Probe
from heyllm_core.experiments.sequential import Cause, Undecided, total
from heyllm_core.kinds import origins
from heyllm_core.model.cases import is_tapped
from heyllm_core.model.triage import Culprit
from heyllm_core.runtime.workers import Workers
from heyllm_core.statistics import Tally, paired_test
from heyllm_core.suite.templates import KeyPath
from heyllm_triage.bisect.edits import Edit
from heyllm_triage.bisect.search import Answer, Culprits, Edits, Search, WaldTest
from heyllm_triage.participants import Participant
from heyllm_triage.study import NOTHING, SHOWN

_FEWEST_CASES = 10  # Greens make up this number.
_BATCH = 10
_FIRST_LOOK, _LONGEST_LOOK = 40, 160  # probes of each end, to learn the two rates
_CLEAR_GAP = 0.2
_REASONS = {
    "confirmed": "reverting just this restores the pass rate",
    "further-cause": "it lowers the rate alone, but so does the rest: there is a further cause",
    "unconfirmed": "no smaller set kept the rate low when it was asked again",
}
_NOT_SHOWN = "other reds of its group have other edits, and these were not shown to do harm"


class Edited:
    def __init__(self, participant: Participant, *, by_line: bool) -> None:
        self.participant = participant
        self.mixes = participant.mixes(by_line=by_line)
        self.edits = self.mixes.edits
        self.places = [self._place(edit) for edit in self.edits]

    def numbers_for(self, other: "Edited") -> list[int] | None:
        """Its own number for each edit of the other; None unless both have the same edits."""
        if len(self.edits) != len(other.edits):
            return None
        by_place = {place: number for number, place in enumerate(self.places)}
        by_text: dict[object, list[int]] = defaultdict(list)
        for number, edit in enumerate(self.edits):
            by_text[edit.identity].append(number)
        numbers = []
        for edit, place in zip(other.edits, other.places, strict=True):
            if by_text[edit.identity]:
                numbers.append(by_text[edit.identity].pop(0))
            elif place in by_place:
                numbers.append(by_place[place])
            else:
                return None
        return numbers if len(set(numbers)) == len(numbers) else None

    def _place(self, edit: Edit) -> object:
        """An edit with a variable in it reads otherwise in each case, but has the same place."""
        return self._template(edit.path), edit.path, edit.line

    def _template(self, path: KeyPath) -> object:
        case = self.participant.arms.environment.case
        if is_tapped(case):
            return "an app"
        if ref := origins.ref_behind(case, path):
            return ref
        return ("the rows of", case["layer"]["name"]) if "row" in case else ("only", case["id"])


class Cohort:
    """The edits are numbered and named as the first case has them."""

    def __init__(self, first: Edited) -> None:
        self.first = first
        self._cases = [(first, list(range(len(first.edits))))]

    @property
    def participants(self) -> list[Participant]:
        return [case.participant for case, _ in self._cases]

    def __len__(self) -> int:
        return len(self._cases)

    def take(self, case: Edited) -> bool:
        """Add the case if it has these edits."""
        if (numbers := case.numbers_for(self.first)) is not None:
            self._cases.append((case, numbers))
        return numbers is not None

    def probe(self, turn: int, applied: frozenset[int]) -> Probe:
        """The cases take turns."""
        case, numbers = self._cases[turn % len(self._cases)]
        return case.mixes.probe({numbers[each] for each in applied})


def _cohorts_of(
    reds: Sequence[Participant], group: Sequence[Participant], *, by_line: bool
) -> list[Cohort]:
    """Only cases with the same edits share a search. A red without an old version is in none."""
    cohorts: list[Cohort] = []
    for red in filter(_can_be_probed, reds):
        case = Edited(red, by_line=by_line)
        if case.edits and not any(cohort.take(case) for cohort in cohorts):
            cohorts.append(Cohort(case))
    for green in (each for each in group if not each.red and _can_be_probed(each)):
        small = [cohort for cohort in cohorts if len(cohort) < _FEWEST_CASES]
        if not small:
            break
        case = Edited(green, by_line=by_line)
        for cohort in small:
            if cohort.take(case):
                break
    return cohorts


def _can_be_probed(participant: Participant) -> bool:
    return participant.member.has_old and not participant.member.problem


def find(
    reds: Sequence[Participant],
    group: Sequence[Participant],
    engine: Engine,
    workers: Workers,
    *,
    by_line: bool,
) -> dict[Participant, Culprit]:
    found = _cohorts_of(reds, group, by_line=by_line)
    if len(found) == 1:
        return dict.fromkeys(reds, _together(found[0], engine, is_shown=True))
    # The fall of the whole group does not show that each set of edits has a part in it.
    culprits: dict[Participant, Culprit] = {}
    known = Culprits()

    def search_alone(cohort: Cohort) -> None:
        culprits[cohort.first.participant] = _alone(cohort, known)

    workers.run_all((functools.partial(search_alone, c) for c in found if len(c) == 1), AT_ONCE)
    for cohort in (each for each in found if len(each) > 1):
        culprits |= dict.fromkeys(cohort.participants, _together(cohort, engine, is_shown=False))
    return {red: culprits[red] for red in reds if red in culprits}


def _together(cohort: Cohort, engine: Engine, *, is_shown: bool) -> Culprit:
    trial = _Trial(cohort, engine)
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
    try:
        if red.own_cause() is not Cause.EDIT:
            raise Undecided(_NOT_SHOWN)
    except (Unverified, Undecided) as error:
        return _stopped(cohort, edits, error, 0)
    return known.find(cohort.first.mixes, red.ends(), red.engine, red.arms.environment)


def _stopped(cohort: Cohort, suspects: Edits, error: Exception, probes: int) -> Culprit:
    return _record(cohort, Answer(suspects, "narrowed"), f"the search stopped: {error}", probes)


def _record(cohort: Cohort, answer: Answer, reason: str, probes: int) -> Culprit:
    first = cohort.first
    return answer.record(first.mixes, reason, probes, first.participant.arms.environment)


class _Trial:
    """Judges a mix by the rate without the edits and the rate with all of them."""

    def __init__(self, cohort: Cohort, engine: Engine) -> None:
        self.probes = 0
        self._cohort = cohort
        self._all = frozenset(range(len(cohort.first.edits)))
        self._engine = engine
        self._tallies: dict[Edits, Tally] = defaultdict(lambda: NOTHING)

    def show_the_fall(self) -> None:
        if not any(paired_test([ends]) < SHOWN for ends in self._looks()):
            raise Undecided(_NOT_SHOWN)

    def is_red(self, applied: Edits, surely: bool) -> bool:
        if len(applied) in (0, len(self._all)):  # The study has shown these.
            return bool(applied)
        rule = self._test.is_bad(
            self._turns(applied), _BATCH, surely=surely, tally=self._tallies[applied]
        )
        is_red, self._tallies[applied] = self._engine.run(rule)
        return is_red

    @functools.cached_property
    def _test(self) -> WaldTest:
        """These cases are mostly reds, so they have rates of their own."""
        for ends in self._looks():
            if (test := WaldTest(*ends)).gap >= _CLEAR_GAP:
                break
        return test

    def _looks(self) -> Iterator[tuple[Tally, Tally]]:
        """The counts without the edits and with all of them, after each further round of probes."""
        none: Edits = frozenset()
        for _ in range(_LONGEST_LOOK // _FIRST_LOOK):
            self._ask(none, _FIRST_LOOK)
            self._ask(self._all, _FIRST_LOOK)
            yield self._tallies[none], self._tallies[self._all]

    def _ask(self, applied: Edits, times: int) -> None:
        probes = list(itertools.islice(self._turns(applied), times))
        passes = sum(checked(self._engine.ask(probes)))
        self._tallies[applied] = total([self._tallies[applied], (passes, times - passes)])

    def _turns(self, applied: Edits) -> Iterator[Probe]:
        for turn in itertools.count(sum(self._tallies[applied])):
            self.probes += 1
            yield self._cohort.probe(turn, applied)
