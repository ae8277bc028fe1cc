"""Sorts the reds of a group by their edits. Only cases with the same edits share a search."""

from collections import defaultdict
from collections.abc import Sequence

from heyllm_core.kinds import origins
from heyllm_core.model.cases import is_tapped
from heyllm_core.probing.probes import Probe
from heyllm_core.suite.templates import KeyPath
from heyllm_triage.bisect.edits import Edit
from heyllm_triage.pooling.participant import Participant

_FEWEST_CASES = 10  # Greens make up this number.


class Edited:
    def __init__(self, participant: Participant, *, by_line: bool) -> None:
        self.participant = participant
        self.versions = participant.versions(by_line=by_line)
        self.edits = self.versions.edits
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
        case = self.participant.standing.environment.case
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

    def probe(self, turn: int, applied: frozenset[int]) -> tuple[Participant, Probe]:
        """The cases take turns."""
        case, numbers = self._cases[turn % len(self._cases)]
        return case.participant, case.versions.probe({numbers[each] for each in applied})


def sort(
    reds: Sequence[Participant], group: Sequence[Participant], *, by_line: bool
) -> list[Cohort]:
    """A red without an old version is in no cohort."""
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
    return participant.member.has_old and not participant.problem
