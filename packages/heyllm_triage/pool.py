"""The experiments on a pool: the cases that ask one model and one judge."""

import contextlib
import itertools
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from heyllm_core import statistics
from heyllm_core.errors import Unverified
from heyllm_core.experiments.engine import AT_ONCE, Engine, Rule, follow
from heyllm_core.experiments.probes import Probe
from heyllm_core.experiments.sequential import (
    ALONE,
    SURE,
    Arm,
    Cause,
    Ends,
    Limits,
    Undecided,
    tally_of_one,
    total,
)
from heyllm_core.model.steps import calls_in
from heyllm_core.runtime.workers import Workers
from heyllm_core.statistics import Estimate, Tally, paired_test
from heyllm_core.text.jsontext import as_text
from heyllm_triage.app_red import AppRed, name_the_call
from heyllm_triage.arms import AppArms
from heyllm_triage.bisect.search import WaldTest
from heyllm_triage.decision import Blame, Reason
from heyllm_triage.evidence import PoolFinding
from heyllm_triage.gate_findings import GateFindings
from heyllm_triage.participants import NEW_PROVIDER, Participant
from heyllm_triage.red import Red
from heyllm_triage.study import (
    NO_SIGN,
    NOTHING,
    SIGN,
    SMALLEST_POOL,
    Edit,
    Member,
    Study,
    are_a_group,
)

_ENOUGH_TO_DOUBT_A_PROVIDER = 8  # cases with a known rate
_ENOUGH_TO_RULE_OUT_A_FALL = 20
_MOST_JUDGED = 80
_SHARE_OF_NOISE = 1 / 3  # of the fall, which the frozen outputs may lose with a steady judge
_HARDLY_ANY = 0.25  # of the failed probes, which then do not outweigh the others
_NEARLY_ALL = 0.75
_BATCH = 5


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


class Pool:
    def __init__(
        self, participants: Sequence[Participant], engine: Engine, pools: int, gate: GateFindings
    ) -> None:
        """`participants` have joined, and come in an order that ignores their results."""
        self.participants = participants
        self.reds = [(each, each.red) for each in participants if each.red]
        self.falls: dict[tuple[Blame, Edit], Fall] = {}  # by the verdict, and the edit to blame
        self._engine = engine
        self._by_member = {participant.member: participant for participant in participants}
        self._open = [participant for participant in participants if participant.is_open]
        has_fallen = any(gate.has_fallen(each.arms.result) for each in self._open)
        self._study = Study(list(self._by_member), pools, has_fallen=has_fallen)
        self._drifter: PoolFinding | None = None  # None is the model
        self._is_studied = sum(bool(p.weight) for p in participants) >= SMALLEST_POOL
        if self._open and all(gate.has_held(each.arms.result) for each in self._open):
            self._is_studied = False  # The gate has shown that each of them fell alone.

    def study(self) -> None:
        if not self._is_studied:
            return
        self._set_settled_reds_aside()
        follow(
            self._study.rule(),
            lambda asked: self._engine.ask([self._by_member[m].version(arm) for m, arm in asked]),
        )
        reading, members = self._study.reading, _sampled(self._study.members)
        for edit in reading.guilty:
            group = _sampled(self._study.group_of(edit))
            self.falls[Blame.YOUR_CHANGE, edit] = Fall(group, by_edit(group), reading.p_edit[edit])
        if reading.p_fell.get(NEW_PROVIDER, 1) < reading.bar:
            group = _sampled(self._study.group_of(NEW_PROVIDER))
            fall = Fall(group, by_any_cause(group), reading.p_fell[NEW_PROVIDER])
            self.falls[Blame.CONFIG_CHANGED, NEW_PROVIDER] = fall
        if reading.drifted:
            self._share_out_a_drift(Fall(members, by_drift(members), reading.p_drift))
        elif reading.is_unexplained:
            self.falls[Blame.INCONCLUSIVE, ()] = Fall(members, by_any_cause(members), reading.p_any)

    def _set_settled_reds_aside(self) -> None:
        """A few reds that free evidence has explained must not pass for a fall of the whole."""
        settled: dict[Edit | None, list[Member]] = defaultdict(list)
        for participant, red in self.reds:
            if red.blame is Blame.JUDGE_DRIFT:
                settled[None].append(participant.member)
            elif red.blame is Blame.YOUR_CHANGE or red.reason is Reason.OUTSIDE:
                settled[participant.member.edit].append(participant.member)
        for members in settled.values():
            if not are_a_group(len(members), len(self.participants)):
                for member in members:
                    member.is_broken = member.is_settled = True

    def _share_out_a_drift(self, fall: Fall) -> None:
        self._drifter = self._engine.run(
            self._who_drifted(fall.rates.drop.value if fall.rates else 0)
        )
        if self._drifter is PoolFinding.JUDGE:
            self.falls[Blame.JUDGE_DRIFT, ()] = fall
        elif self._drifter is PoolFinding.MODEL_OR_JUDGE:
            self.falls[Blame.INCONCLUSIVE, ()] = fall
        elif any(each.arms.sees_the_model for each in self.participants):
            self.falls[Blame.MODEL_DRIFT, ()] = fall
            if self.participants[0].arms.asks_a_running_app:
                self.falls[Blame.INCONCLUSIVE, ()] = fall

    def _who_drifted(self, fall: float) -> Rule[Probe, PoolFinding | None]:
        """A steady judge passes the frozen outputs at least as often as it passed new ones then."""
        arms = self.participants[0].arms
        if not arms.has_judge:
            return None
        if arms.today.kind.is_written(arms.today.spec):
            return PoolFinding.JUDGE
        sample = [p for p in self.participants if p.weight and sum(p.member.past)][:_MOST_JUDGED]
        asked = {p: probe for p in sample if (probe := p.frozen_output())}
        if not asked:
            return None  # Each red's own verdict says that the judge is not ruled out.
        # A case that failed then has no frozen output. It counts as a pass, in the judge's favour.
        now = {p: tally_of_one(passed=True) for p in sample if not p.member.past[0]}
        now |= dict.fromkeys(asked, NOTHING)
        for _ in range(2):
            for participant, outcome in zip(asked, (yield list(asked.values())), strict=True):
                if outcome.passed is None:
                    return PoolFinding.MODEL_OR_JUDGE
                now[participant] = total([now[participant], tally_of_one(outcome.passed)])
            if paired_test((p.member.past, n) for p, n in now.items()) < self._study.reading.bar:
                return PoolFinding.JUDGE
            rates = rates_between((p.member.past for p in now), now.values())
            if rates and rates.drop.value < fall * _SHARE_OF_NOISE:
                return None
        return PoolFinding.MODEL_OR_JUDGE

    def conclude(self, participant: Participant, red: Red) -> None:
        """Finds what is left to know of one red. Several threads may call this at once."""
        if participant in self._open and self._is_studied:
            red.attempt(partial(self._as_one_of_many, participant, red))
        elif not red.verdict:
            red.take_over(participant.member.probes, ALONE)
            red.attempt(red.probe_alone)
        e, reading = red.evidence, self._study.reading
        if red.blame is Blame.FLAKY:
            self._weigh_chance(participant, red)
        elif red.blame is Blame.CONFIG_CHANGED and participant.member.edit == NEW_PROVIDER:
            e.is_shared = (Blame.CONFIG_CHANGED, NEW_PROVIDER) in self.falls
            known = sum(
                bool(sum(m.past) and sum(m.today)) for m in self._study.group_of(NEW_PROVIDER)
            )
            e.others_held_steady = not e.is_shared and known >= _ENOUGH_TO_DOUBT_A_PROVIDER
        elif red.reason is Reason.BEHIND_A_SERVER and self._drifter is PoolFinding.JUDGE:
            e.pool = PoolFinding.JUDGE
            red.share(Cause.DRIFT)
        served = red.figures.get("servedModel")
        is_new_model = served is not None and served["was"] != served["now"]
        e.past_may_flatter = reading.past_may_flatter and not is_new_model
        e.judge_fell_on_others = self._drifter is not None

    def _as_one_of_many(self, participant: Participant, red: Red) -> None:
        member, e, reading = participant.member, red.evidence, self._study.reading
        red.take_over(member.probes, self._study.prior_for(member))

        def alone() -> None:
            if member.problem:
                raise Unverified(member.problem)
            red.probe_alone()

        cause = self._study.shared_cause(member)
        never_passed = member.is_broken and not e.has_known_pass and not member.has_old
        if member.edit == NEW_PROVIDER and (Blame.CONFIG_CHANGED, NEW_PROVIDER) in self.falls:
            e.pool = PoolFinding.NEW_PROVIDER
        elif cause is None and reading.is_unexplained and not member.is_broken:
            e.pool, e.is_shared = PoolFinding.UNEXPLAINED, True
        elif cause is None or never_passed:
            alone()
        else:
            if self._study.may_have_own_cause(member):
                with contextlib.suppress(Undecided, Unverified):
                    alone()
                if red.blame is (Blame.MODEL_DRIFT if cause is Cause.EDIT else Blame.YOUR_CHANGE):
                    return
            p = reading.p_edit[member.edit] if cause is Cause.EDIT else reading.p_drift
            e.is_certain, e.cause_on_new_turns = p < reading.bar, None
            e.pool = self._drifter if cause is Cause.DRIFT else None
            red.share(cause)

    def _weigh_chance(self, participant: Participant, red: Red) -> None:
        """A case that passes at times may still pass less often than it did."""
        reading, edit, e = self._study.reading, participant.member.edit, red.evidence
        has_sign = min(reading.p_any, reading.p_edit.get(edit, 1)) < SIGN
        broken = sum(p.member.is_broken and bool(p.member.past[0]) for p in self._open)
        has_sign |= are_a_group(broken, len(self.participants))
        # A case that was recorded after a bad edit looks unedited, but still sends that file.
        written = as_text(participant.arms.environment.case["spec"])
        guilty = {place for each in reading.guilty for place in each}
        if has_sign or any(p in edit or os.path.basename(p.name) in written for p in guilty):
            e.others_may_have_fallen = True
            return
        known = sum(p.arms.usual.is_firm and bool(sum(p.member.today)) for p in self.participants)
        is_steady = known >= _ENOUGH_TO_RULE_OUT_A_FALL and reading.p_any >= NO_SIGN
        e.is_certain = is_steady or red.has_long_record
        e.lacks_usual_rate = not e.is_certain and not sum(participant.member.past)
        red.advise()

    def weigh_the_probes(self) -> None:
        """What the probes of all its cases have met, which may speak against a drift."""
        apps = [each.arms for each in self.participants if isinstance(each.arms, AppArms)]
        everyones = [self._engine.accounts[arms.result["id"]] for arms in apps]
        app_reds = [red for _, red in self.reds if isinstance(red, AppRed)]
        for red in app_reds:
            e, own = red.evidence, self._engine.accounts[red.arms.result["id"]]
            e.others_fail_old_replies = any(arms.replay.tally[1] for arms in apps)
            for accounts in ([own], everyones) if e.is_shared else ([own],):
                unpatched = sum(each.unpatched_failures for each in accounts)
                amid_errors = sum(each.failures_amid_errors for each in accounts)
                e.was_put_back &= unpatched <= _HARDLY_ANY * sum(
                    a.patched_failures for a in accounts
                )
                e.met_provider_errors |= amid_errors > _HARDLY_ANY * sum(
                    a.failures for a in accounts
                )
        # Without a baseline a case cannot tell its app's code from the rest, but the others have.
        shared = [red for red in app_reds if red.evidence.is_shared]
        for e in (red.evidence for _, red in self.reds if red not in app_reds):
            if shared and e.is_shared:
                e.others_drifted = any(each.blame is Blame.MODEL_DRIFT for each in shared)
                e.has_changed_itself = any(each.evidence.is_the_users for each in shared)

    def name_the_calls(self, workers: Workers) -> None:
        """After a drift. A case that only fails is searched alone, and the others share probes."""
        drifted = [
            (each, red)
            for each, red in self.reds
            if isinstance(red, AppRed) and red.blame is Blame.MODEL_DRIFT
        ]
        # After a partial fall some cases fail five times by chance, and would mislead a search.
        broken = [each.member.is_broken for each, red in drifted if red.evidence.is_shared]
        is_partial = sum(broken) < _NEARLY_ALL * len(broken)
        jobs, fallen = [], defaultdict(list)
        for each, red in drifted:
            if red.evidence.is_shared and is_partial:
                fallen[len(calls_in(red.arms.old_calls))].append(red)
            else:
                jobs.append(partial(name_the_call, [red], partial(_fails_alone, each.member, red)))
        for reds in fallen.values():
            jobs.append(
                partial(name_the_call, reds, partial(self._fail_together, itertools.cycle(reds)))
            )
        workers.run_all(jobs, AT_ONCE)

    def _fail_together(self, turns: Iterable[AppRed], first: int) -> bool:
        members = _sampled(self._study.members)
        now = [tally for member in members for tally in (member.today, member.spread[Arm.OLD])]
        test = WaldTest(total([member.past for member in members]), total(now))
        probes = (_playing(red, first) for red in turns)
        return self._engine.run(test.is_bad(probes, _BATCH, surely=True))[0]


def _sampled(members: Iterable[Member]) -> list[Member]:
    return [member for member in members if member.is_sampled]


def _playing(red: AppRed, first: int) -> Probe:
    assert red.arms.reference
    return red.arms.on_old_replies(red.arms.old(red.arms.reference), first)


def _fails_alone(member: Member, red: AppRed, first: int) -> bool:
    good, bad = total([(1, 0), member.past]), total([(0, 1), *red.probes.values()])
    bad = total([bad, *member.probes.values()]) if sum(bad) == 1 else bad
    ends = Ends(good, bad, Limits(2, max(2, red.limits.most)))  # One pass may be luck.
    return red.engine.run(ends.is_red(_playing(red, first), SURE))[0]
