"""The situations of the triage benchmark, and a quick simulation of triage's own statistics."""

import random
from typing import NamedTuple

from heyllm_core.probing.inference import Arm, Cause, Limits, SequentialTest, tally_of_one
from heyllm_core.probing.trials import ENOUGH
from heyllm_triage.pooling import verdicts
from heyllm_triage.pooling.member import Member, Place
from heyllm_triage.pooling.study import Study

VERDICTS = {Cause.CHANCE: "flaky", Cause.DRIFT: "model-drift", Cause.EDIT: "your-change"}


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
    calls: int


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


def simulate(situation: Situation, seed: str) -> list[Red]:
    dice = random.Random(seed)
    rates, frozen, is_edited = {}, set(), situation.edit is not None
    for case in draw(situation, dice):
        recorded = [dice.random() < case.usual for _ in range(situation.recordings)]
        passed = dice.random() < case.today
        member = Member(not passed, tally_of_one(passed), tally_of_one(recorded[0]))
        member.edit, member.has_old = (Place("prompt"),) * is_edited, is_edited and any(recorded)
        rates[member] = case
        if any(recorded):
            frozen.add(member)
    calls = 0

    def probe(member: Member, arm: Arm) -> bool:
        nonlocal calls
        calls += 1
        return dice.random() < (rates[member].old if arm is Arm.OLD else rates[member].today)

    def alone(red: Member) -> str:
        record = [red.past] * (not red.past[0]) + [(1, 0)] * (red in frozen)
        prior = study.prior_for(red)
        test = SequentialTest.of_red(
            record, red.seen, edited=red.has_old, limits=Limits(), prior=prior
        )
        for arm in Arm:
            test.observe(arm, red.probes[arm])
        while arms := test.next_probes():
            for arm in arms:
                test.observe(arm, tally_of_one(probe(red, arm)))
        cause, probability = test.leader()
        if probability < ENOUGH:
            return "inconclusive"
        return VERDICTS[cause] if red in frozen or cause is Cause.CHANCE else "no-snapshot"

    def verdict_of(red: Member) -> tuple[str, str]:
        shared = verdicts.shared_cause(red, study)
        if shared is None and study.reading.is_unexplained and not red.is_broken:
            return "inconclusive", "group"
        if shared is None or (red.is_broken and red not in frozen):
            return alone(red), "case"
        if study.may_have_own_cause(red):
            own = alone(red)
            if own in ("your-change", "model-drift") and own != VERDICTS[shared]:
                return own, "case"
        return VERDICTS[shared], "group"

    study = Study(dice.sample(list(rates), len(rates)), lambda asked: [probe(*a) for a in asked])
    study.run()
    found = {number: verdict_of(m) for number, m in enumerate(rates) if m.is_red}
    for verdict in ("your-change", "model-drift"):
        broken = [number for number, each in found.items() if each == (verdict, "case")]
        if verdicts.are_a_group(len(broken), situation.cases):
            found |= dict.fromkeys(broken, (verdict, "group"))
    reds = [Red(number, *each, 0) for number, each in found.items()]
    return [red._replace(calls=calls) for red in reds[:1]] + reds[1:]
