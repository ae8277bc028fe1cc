"""The situations of the triage benchmark, and a quick simulation of triage's own statistics."""

import random
from typing import NamedTuple

from heyllm_core.experiments.engine import Outcome, follow
from heyllm_core.experiments.sequential import (
    ALONE,
    ENOUGH,
    Arm,
    Cause,
    Limits,
    SequentialTest,
    settle,
    tally_of_one,
)
from heyllm_triage.study import Member, Place, Study, are_a_group

VERDICTS = {Cause.CHANCE: "flaky", Cause.DRIFT: "model-drift", Cause.EDIT: "your-change"}
BLAMING = ("your-change", "model-drift")


class Situation(NamedTuple):
    drift: float = 1  # what the model multiplies a rate by
    edit: float | None = None  # what the edit does; None if there is none
    hit: float = 1  # the share of the cases that are harmed, or from 2 up their number
    cases: int = 80
    alpha: float = 19  # each case's usual rate is drawn from Beta(alpha, 1)
    recordings: int = 1  # runs with --update-baseline

    @property
    def harmed(self) -> int:
        return int(self.hit) if self.hit > 1 else round(self.hit * self.cases)

    @property
    def guilty(self) -> set[str]:
        factors = {"model-drift": self.drift, "your-change": self.edit}
        return {verdict for verdict, factor in factors.items() if factor not in (None, 1)}


class Rates(NamedTuple):
    usual: float
    old: float
    today: float


class Red(NamedTuple):
    case: int
    verdict: str
    scope: str


class Run(NamedTuple):
    reds: list[Red]
    calls: int  # of probes


def draw(situation: Situation, dice: random.Random) -> list[Rates]:
    """The harmed cases come first."""
    cases = []
    for number in range(situation.cases):
        usual = old = today = dice.betavariate(situation.alpha, 1)
        if number < situation.harmed:
            old = usual * situation.drift
            today = old * (1 if situation.edit is None else situation.edit)
        cases.append(Rates(usual, old, today))
    return cases


class TriageOnDice:
    """Triage's own study and tests, with dice in place of a model. It follows `Pool`."""

    is_studied = True

    def __init__(
        self,
        cases: dict[Member, tuple[Rates, bool]],
        dice: random.Random,
        *,
        has_fallen: bool = False,
    ) -> None:
        """Each case has its rates, and whether it has a baseline."""
        self._dice = dice
        self._rates = {member: rates for member, (rates, _) in cases.items()}
        self._frozen = {member for member, (_, is_frozen) in cases.items() if is_frozen}
        self._calls = 0
        for member in cases:
            member.has_old = bool(member.edit) and member in self._frozen
        self._study = Study(dice.sample(list(cases), len(cases)), has_fallen=has_fallen)

    def run(self) -> Run:
        if not self.is_studied:
            reds = (Red(n, self._alone(m), "case") for n, m in enumerate(self._rates) if m.is_red)
            return Run(list(reds), self._calls)
        follow(self._study.rule(), self._ask)
        self.reading = self._study.reading
        reds = [Red(n, *self._verdict_of(m)) for n, m in enumerate(self._rates) if m.is_red]
        for verdict in BLAMING:
            broken = sum(red[1:] == (verdict, "case") for red in reds)
            if are_a_group(broken, len(self._rates)):
                reds = [r._replace(scope="group") if r.verdict == verdict else r for r in reds]
        return Run(reds, self._calls)

    def _ask(self, arms: list[tuple[Member, Arm]]) -> list[Outcome]:
        return [Outcome(self._probe(*arm)) for arm in arms]

    def _probe(self, member: Member, arm: Arm) -> bool:
        self._calls += 1
        rates = self._rates[member]
        return self._dice.random() < (rates.old if arm is Arm.OLD else rates.today)

    def _verdict_of(self, red: Member) -> tuple[str, str]:
        shared = self._study.shared_cause(red)
        if shared is None and self._study.reading.is_unexplained and not red.is_broken:
            return "inconclusive", "group"
        if shared is None or (red.is_broken and red not in self._frozen):
            return self._alone(red), "case"
        if self._study.may_have_own_cause(red):
            own = self._alone(red)
            if own in BLAMING and own != VERDICTS[shared]:
                return own, "case"
        return VERDICTS[shared], "group"

    def _alone(self, red: Member) -> str:
        record = [red.past] * (not red.past[0]) + [(1, 0)] * (red in self._frozen)
        prior = self._study.prior_for(red) if self.is_studied else ALONE
        test = SequentialTest.of_red(
            record, red.seen, edited=red.has_old, limits=Limits(), prior=prior
        )
        for arm in Arm:
            test.observe(arm, red.probes[arm])
        cause, probability = follow(settle(test, {arm: (red, arm) for arm in Arm}), self._ask)
        if probability < ENOUGH:
            return "inconclusive"
        return VERDICTS[cause] if red in self._frozen or cause is Cause.CHANCE else "no-snapshot"


class Simulation(TriageOnDice):
    """A run after `--update-baseline`, without the gate."""

    def __init__(self, situation: Situation, seed: str) -> None:
        dice, cases = random.Random(seed), {}
        for case in draw(situation, dice):
            recorded = [dice.random() < case.usual for _ in range(situation.recordings)]
            passed = dice.random() < case.today
            member = Member(not passed, tally_of_one(passed), tally_of_one(recorded[0]))
            member.edit = (Place("prompt"),) * (situation.edit is not None)
            cases[member] = case, any(recorded)
        super().__init__(cases, dice)
