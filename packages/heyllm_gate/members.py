"""The cases that the gate weighs, as bare counts, and the groups that they form."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from heyllm_core.experiments.sequential import total
from heyllm_core.model.weighing import Ruling, Trend
from heyllm_core.statistics import Tally

NOTHING: Tally = (0, 0)
ENOUGH_TO_KNOW = 8  # attempts, of which a known red passed at most one


@dataclass(eq=False, slots=True)
class Member:
    is_red: bool
    seen: Tally = NOTHING  # in this run, if that was live
    hint: Tally = NOTHING  # from the cache, which can raise a suspicion and prove nothing
    usual: Tally = NOTHING  # as recorded, over a number of attempts that was fixed beforehand
    recorded: Tally = NOTHING  # those, and the further ones that it got for failing
    is_known: bool = False  # it failed steadily when it was recorded
    is_certain: bool = False  # asking again could not change its result
    if_steady: Ruling | None = None  # without a rate to be held to: what steady failure means
    repeat: int = 1
    need: int = 1  # passes among those attempts
    ruling: Ruling | None = None

    spread: Tally = NOTHING  # probes that any case of its group might have got
    own: Tally = NOTHING  # probes that it got for being red
    problem: str = ""  # why its last probe could not be checked
    unanswered: int = 0  # probes in a row

    def hold_to(self, recorded: Tally) -> None:
        """`recorded` are all the attempts that the record has of it, under today's checks."""
        self.recorded = recorded
        self.is_known = fails_steadily(recorded)
        if self.is_known and self.is_red:
            self.ruling = self.ruling or Ruling.KNOWN
        elif not recorded[0]:
            self.if_steady = Ruling.KNOWN

    @property
    def stands_alone(self) -> bool:
        """A few broken cases are told of by name, and must not pass for a fall of the whole."""
        return self.ruling in (Ruling.FELL, Ruling.LEAK)

    @property
    def today(self) -> Tally:
        return total([self.seen, self.spread])

    @property
    def shown(self) -> Tally:
        return self.today if sum(self.today) else self.hint


@dataclass(eq=False)
class Group:
    """A layer's cases on one model, or those of them that were edited."""

    members: Sequence[Member]  # those with a usual rate
    askable: Sequence[Member]  # in an order that has nothing to do with their results
    model: str = ""
    is_edited_part: bool = False
    has_changed: bool = False  # something of the user's has, so a rise is likelier
    alpha: float = 0
    trend: Trend | None = None
    problem: str = ""
    probes: int = 0

    @property
    def compared(self) -> list[Member]:
        return [member for member in self.members if not member.stands_alone]

    @property
    def pairs(self) -> list[tuple[Tally, Tally]]:
        return [(member.usual, member.today) for member in self.compared]

    @property
    def rates(self) -> tuple[float, float]:
        """Then and now."""
        return mean_rate(m.usual for m in self.members), mean_rate(m.shown for m in self.members)


@dataclass(eq=False)
class Layer:
    members: Sequence[Member]
    groups: Sequence[Group] = field(default_factory=list)
    has_a_pass: bool = True
    is_whole: bool = True  # false if other shards have cases of it
    is_a_selection: bool = False
    none_passes: bool = False


def fails_steadily(recorded: Tally) -> bool:
    return sum(recorded) >= ENOUGH_TO_KNOW and recorded[0] * ENOUGH_TO_KNOW <= sum(recorded)


def mean_rate(tallies: Iterable[Tally]) -> float:
    rates = [tally[0] / sum(tally) for tally in tallies if sum(tally)]
    return math.fsum(rates) / len(rates) if rates else 0.0


def smoothed(rate: float, attempts: int) -> float:
    """So that a spotless record does not make one failure seem impossible."""
    return (rate * attempts + 1) / (attempts + 2)
