"""All the cases of a run that a judge decided, and the order in which they are drawn."""

from dataclasses import dataclass, field
from functools import cached_property

from heyllm_core.model.records import Result
from heyllm_core.text.jsontext import digest
from heyllm_report.correction.judged import Judged, hides_its_judgment, judged_in


@dataclass
class Population:
    cases: dict[str, Judged] = field(default_factory=dict)
    hidden: int = 0  # passes that may be the judge's, but hold no reply
    has_twins: bool = False  # Merged runs may share an id, and then a label fits either case.

    def add(self, result: Result) -> None:
        if judged := judged_in(result):
            self.has_twins |= judged.case in self.cases
            self.cases[judged.case] = judged
        else:
            self.hidden += hides_its_judgment(result)

    @cached_property
    def sample(self) -> str:
        """Names these replies. No verdict has a part in it, so that none can steer the draw."""
        replies = sorted([j.case, j.reply_hash, j.setting, j.rubric] for j in self.cases.values())
        return digest(replies)[:16]

    @cached_property
    def order(self) -> list[str]:
        """A shuffle that is the same in every report of these replies."""
        return sorted(self.cases, key=lambda case: digest([self.sample, case]))
