"""The worlds of the gate's benchmark, and the gate's own rule run on dice."""

import random
from typing import NamedTuple

from benchmarks.triage_worlds import BLAMING, Rates, TriageOnDice
from heyllm_core.experiments.engine import Outcome, follow
from heyllm_core.experiments.sequential import tally_of_one, total
from heyllm_core.model.weighing import BLOCKING, Ruling, Trend
from heyllm_gate import reach, rule
from heyllm_gate.members import Group, Layer, Member
from heyllm_gate.recording import sampling
from heyllm_triage import study


class World(NamedTuple):
    cases: int = 30
    factor: float = 1  # what each rate is multiplied by
    is_edited: bool = False
    broken: int = 0  # cases that never pass any more
    beta: tuple[float, float] = (19, 1)  # usual rates are drawn from this
    layers: int = 1  # among which the cases are dealt
    is_old_record: bool = False  # it has one attempt a case, as `--update-baseline` makes it
    mended: float = 0  # the share of its failures that each case has lost
    is_a_drift: bool = False  # the model is what harms, although there is an edit

    @property
    def is_harmed(self) -> bool:
        return self.factor < 1 or bool(self.broken)

    @property
    def guilty(self) -> str:
        return "your-change" if self.is_edited and not self.is_a_drift else "model-drift"

    def draw(self, dice: random.Random) -> list[Rates]:
        """The broken cases come first."""
        cases = []
        for number in range(self.cases):
            usual = dice.betavariate(*self.beta)
            today = (usual + (1 - usual) * self.mended) * self.factor * (number >= self.broken)
            cases.append(Rates(usual, usual if self.guilty == "your-change" else today, today))
        return cases


class Run(NamedTuple):
    exit_code: int
    recording: int  # calls
    probes: int
    is_better: bool = False
    could_miss: float | None = None  # as a share of the usual rate


class Simulation:
    def __init__(self, world: World, seed: str) -> None:
        self._world, self._dice = world, random.Random(seed)
        self.rates = world.draw(self._dice)
        self._rate_of: dict[Member, float] = {}
        self._calls = 0
        self._recorded = self._record()
        self._recording = self._calls

    def _record(self) -> list[Member]:
        members = [Member(False) for _ in self.rates]
        self._rate_of = {m: rates.usual for m, rates in zip(members, self.rates, strict=True)}
        if self._world.is_old_record:
            follow(sampling.fair_sample(dict.fromkeys(members, 1)), self._ask)
            return members
        attempts = sampling.attempts_for(self._world.cases // self._world.layers)
        follow(sampling.fair_sample(dict.fromkeys(members, attempts)), self._ask)
        follow(sampling.further_sample(members), self._ask)
        return members

    def run(self, factor: float = 1) -> Run:
        """One run against the record, with today's rates multiplied once more."""
        world, members, self._calls = self._world, [], 0
        for then, (_, _, rate) in zip(self._recorded, self.rates, strict=True):
            passed = self._dice.random() < rate * factor
            member = Member(not passed, tally_of_one(passed), usual=then.today)
            member.hold_to(total([then.today, then.own]))
            self._rate_of[member] = rate * factor
            members.append(member)
        self._members = members
        members = self._dice.sample(members, len(members))
        parts = [members[n :: world.layers] for n in range(world.layers)]
        groups = [Group(part, part, has_changed=world.is_edited) for part in parts]
        layers = [Layer(g.members, [g], not all(m.is_red for m in g.members)) for g in groups]
        follow(rule.weigh(layers), self._ask)
        rulings, trends = {m.ruling for m in members}, {group.trend for group in groups}
        self._has_fallen = Trend.FELL in trends
        is_red = rulings & BLOCKING or Trend.FELL in trends
        missed = reach.could_miss(groups[0], can_ask_again=True)
        return Run(
            1 if is_red else 2 if Ruling.OPEN in rulings else 0,
            self._recording,
            self._calls,
            Trend.BETTER in trends,
            missed and missed / groups[0].rates[0],
        )

    def blamed(self) -> set[str]:
        """The parties that triage names after the last run, from what the gate has found."""
        cases = {}
        for member, rates in zip(self._members, self.rates, strict=True):
            pooled = study.Member(member.ruling in BLOCKING, member.seen, member.usual)
            pooled.edit = (study.Place("prompt"),) * self._world.is_edited
            pooled.take_over(member.spread, member.own)
            cases[pooled] = rates, bool(member.recorded[0])
        triage = TriageOnDice(cases, self._dice, has_fallen=self._has_fallen)
        triage.is_studied = self._has_fallen
        return {red.verdict for red in triage.run().reds}.intersection(BLAMING)

    def _ask(self, members: list[Member]) -> list[Outcome]:
        self._calls += len(members)
        return [Outcome(self._dice.random() < self._rate_of[member]) for member in members]
