"""How far a group of cases fell."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from heyllm_core import statistics
from heyllm_core.probing.inference import Arm
from heyllm_core.statistics import Estimate, Tally
from heyllm_triage.pooling.member import Member


class Rates(NamedTuple):
    was: Estimate
    now: Estimate

    @property
    def drop(self) -> Estimate:
        return statistics.difference(self.was, self.now)


class Fall(NamedTuple):
    members: Sequence[Member]
    rates: Rates | None
    p: float


def rates_between(was: Iterable[Tally], now: Iterable[Tally]) -> Rates | None:
    before, after = statistics.pass_rate(was), statistics.pass_rate(now)
    return Rates(before, after) if before and after else None


def by_edit(members: Sequence[Member]) -> Rates | None:
    runnable = [member for member in members if member.has_old]
    return rates_between((m.spread[Arm.OLD] for m in runnable), (m.today for m in runnable))


def by_drift(members: Sequence[Member]) -> Rates | None:
    known = [member for member in members if sum(member.past)]
    return rates_between((m.past for m in known), (m.old for m in known))


def by_any_cause(members: Sequence[Member]) -> Rates | None:
    known = [member for member in members if sum(member.past)]
    return rates_between((m.past for m in known), (m.today for m in known))
