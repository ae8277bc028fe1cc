"""One case as a study sees it: only its counts, kept apart by how they were chosen."""

from dataclasses import dataclass, field
from typing import NamedTuple

from heyllm_core.probing.inference import Arm, Limits, total
from heyllm_core.statistics import Tally

NOTHING: Tally = (0, 0)
ByArm = dict[Arm, Tally]


class Place(NamedTuple):
    name: str  # as a report says it
    mark: str = ""  # tells two edits to one place apart


Edit = tuple[Place, ...]  # all that changed in a case; empty if nothing did


def _unasked() -> ByArm:
    return dict.fromkeys(Arm, NOTHING)


@dataclass(eq=False)
class Member:
    is_red: bool
    seen: Tally = NOTHING  # in this run, if that was live and no result was filtered out
    past: Tally = NOTHING  # when it was first recorded, whether it passed or not
    edit: Edit = ()
    has_old: bool = False  # it was edited, and its old version can be run
    past_is_todays: bool = False  # it was edited, but `past` is of today's version
    is_sampled: bool = True  # false for a red that is here only because it is red
    limits: Limits = field(default_factory=Limits)

    probes: ByArm = field(default_factory=_unasked)  # all of them
    spread: ByArm = field(default_factory=_unasked)  # those that any case might have got
    paired: ByArm = field(default_factory=_unasked)  # those that it got in pairs, for being red
    turns: int = 0  # how often it was drawn for its old inputs
    is_broken: bool = False  # it has only failed, and so is looked at alone
    is_settled: bool = False  # free evidence has explained it, so it needs no probe
    is_lost: bool = False  # a probe could not be checked

    @property
    def today(self) -> Tally:
        return total([self.seen, self.spread[Arm.TODAY]])

    @property
    def old(self) -> Tally:
        """How the inputs behind `past` do now."""
        return self.spread[Arm.OLD] if self.was_other else self.today

    @property
    def was_other(self) -> bool:
        return bool(self.edit) and not self.past_is_todays

    def may_ask(self, arm: Arm) -> bool:
        exists = self.has_old or arm is Arm.TODAY
        is_done = self.is_lost or self.is_settled
        return exists and not is_done and sum(self.probes[arm]) < self.limits.most
