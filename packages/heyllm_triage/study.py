"""The rule for a pool of cases: which probes it gets, and what its counts say. It does no I/O.

1. Each red is asked until it passes. One that never does is broken, and is looked at alone.
2. While a fall is suspected and not shown, rounds of probes go to the pool, nine for each red.

Each question is one paired test:

    finding   shown by                    or by a fall that is shown, and a lesser sign that
    an edit   old inputs > today's        old inputs > today's, and no sign of drift
    drift     the past > old inputs now   the past > old inputs now, and no sign of an edit

A red was chosen for failing, so its result in the run counts only beside those of the greens.
Broken cases are left out, or two of them could pass for a fall of the whole.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from heyllm_core.experiments.engine import Rule
from heyllm_core.experiments.sequential import (
    ALONE,
    FALL_ODDS,
    Arm,
    Cause,
    Limits,
    Prior,
    tally_of_one,
    total,
)
from heyllm_core.statistics import Tally, paired_test, pass_rate

SHOWN = 0.002  # far under 0.05, since the tests are read after each round
SIGN = 0.03
NO_SIGN = 0.1
_HARDLY_ANY = 0.02  # of the recorded attempts
_MOST_REMOVED = 1 / 3  # of a suite, for having failed
_LONG_PAST = 3  # attempts a case
SMALLEST_POOL = 3
_PROBES_A_RED = 9
_AFTER_A_FALL = 150  # probes, however few the reds
_FAILURES_OF_A_BROKEN_CASE = 4
_MOST_ROUNDS = 6
_FIRST_ROUND = 80  # cases; each later round may take twice as many
_WORTH_ASKING = 0.25  # a p-value
_ENOUGH_FOR_A_RATE = 30
_ENOUGH_FOR_A_PRIOR = 8
_FEWEST_BROKEN = 3
_LEAST_SHARE_BROKEN = 0.02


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
    problem: str = ""  # why a probe of it could not be checked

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

    def take_over(self, spread: Tally, own: Tally) -> None:
        """The gate's probes of today's version."""
        self.spread[Arm.TODAY], self.probes[Arm.TODAY] = spread, total([spread, own])

    def may_ask(self, arm: Arm) -> bool:
        exists = self.has_old or arm is Arm.TODAY
        is_done = self.problem or self.is_settled
        return exists and not is_done and sum(self.probes[arm]) < self.limits.most


class Reading:
    def __init__(self, members: Sequence[Member], pools: int) -> None:
        """`pools` is how many the run has. Each further pool or edit raises the bar."""
        self._members = [m for m in members if not m.is_broken]
        self.edits: dict[Edit, list[Member]] = defaultdict(list)
        for member in (m for m in self._members if m.edit):
            self.edits[member.edit].append(member)
        self._runnable = {member.edit for member in members if member.has_old}
        self.bar = SHOWN / pools
        edit_bar = self.bar / max(1, sum(len(group) > 2 for group in self.edits.values()))

        self.p_edit = {edit: paired_test(_old_and_today(g)) for edit, g in self.edits.items()}
        self.p_fell = {edit: _fall_of(group) for edit, group in self.edits.items()}
        self.p_drift = paired_test((m.past, self._old_now(m)) for m in self._members)
        self.guilty = [
            edit
            for edit, p in self.p_edit.items()
            if p < edit_bar
            or (p < SIGN and self.p_fell[edit] < edit_bar and self.p_drift > NO_SIGN)
        ]
        # Beside an edit that is not to blame, both versions show how the model does now.
        self.p_any = paired_test(
            (m.past, self._old_now(m) if m.edit in self.guilty else _both_now(m))
            for m in self._members
        )
        is_only_drift = all(p > NO_SIGN or e in self.guilty for e, p in self.p_edit.items())
        self.drifted = self.p_drift < self.bar or (
            self.p_any < self.bar and self.p_drift < SIGN and is_only_drift
        )
        self.is_unexplained = self.p_any < self.bar and not self.drifted

    @functools.cached_property
    def past_may_flatter(self) -> bool:
        """Users remove or rewrite cases that fail, and the rest then seem to fall from 100%."""
        known = [member for member in self._members if sum(member.past)]
        passes, failures = total([member.past for member in known])
        now = pass_rate(self._old_now(member) for member in known)
        is_spotless = failures <= _HARDLY_ANY * passes and passes < _LONG_PAST * len(known)
        return is_spotless and now is not None and now.value >= 1 - _MOST_REMOVED

    def _old_now(self, member: Member) -> Tally:
        """Cases without a baseline are the ones that failed then, so they cannot be left out."""
        if member.has_old or not member.was_other:
            return member.old
        if not member.turns or member.edit not in self._runnable:
            return NOTHING
        return member.today if self.p_edit[member.edit] > NO_SIGN else (1, 0)


def _old_and_today(group: Iterable[Member]) -> Iterable[tuple[Tally, Tally]]:
    for member in group:
        yield member.spread[Arm.OLD], member.today
        yield member.paired[Arm.OLD], member.paired[Arm.TODAY]


def _fall_of(group: Iterable[Member]) -> float:
    return paired_test((member.past, member.today) for member in group)


def _both_now(member: Member) -> Tally:
    return total([member.today, member.spread[Arm.OLD]])


Request = tuple[Member, Arm, ByArm | None]  # with the counts that it adds to, beside `probes`


Asking = Rule[tuple[Member, Arm], None]


class Study:
    def __init__(
        self, members: Sequence[Member], pools: int = 1, *, has_fallen: bool = False
    ) -> None:
        """`members` come in an order that has nothing to do with their results.

        `has_fallen` says that the gate has shown a fall, so that only its cause is left to find.
        """
        self.members = members
        self._reds = [member for member in members if member.is_red]
        self._pools = pools
        self._has_fallen = has_fallen
        self._probes_left = max(_PROBES_A_RED * len(self._reds), _AFTER_A_FALL * has_fallen)
        self.reading = Reading(members, pools)

    def rule(self) -> Asking:
        yield from self._find_broken()
        for number in range(_MOST_ROUNDS):
            self.reading = Reading(self.members, self._pools)
            requests = self._next_round(min(self._probes_left, _FIRST_ROUND * 2**number))
            if not requests:
                break
            yield from self._send(requests)
        self.reading = Reading(self.members, self._pools)
        for edit in self.reading.guilty:
            yield from self._measure(edit)
        yield from self._ask_old_versions_of_the_broken()

    def group_of(self, edit: Edit) -> list[Member]:
        return [member for member in self.members if member.edit == edit]

    def shared_cause(self, red: Member) -> Cause | None:
        """That of a fall which the red is part of. After two, its own old version decides."""
        reading = self.reading
        if red.edit not in reading.guilty:
            return Cause.DRIFT if reading.drifted else None
        passes, failures = red.probes[Arm.OLD]
        has_drifted = reading.drifted and not reading.past_may_flatter
        return Cause.DRIFT if has_drifted and failures >= max(1, passes) else Cause.EDIT

    def may_have_own_cause(self, red: Member) -> bool:
        """Whether a red of a group that fell may be broken by the other party."""
        if not red.has_old:
            return False
        return red.is_broken and not (red.edit in self.reading.guilty and red.probes[Arm.OLD][0])

    def prior_for(self, red: Member) -> Prior:
        """Among many cases some fail often by chance, so a break takes more proof."""
        passes, failures = total([m.today for m in self.members if not m.is_broken])
        mean = (passes + 2) / (passes + failures + 3)
        if len(self.members) < _ENOUGH_FOR_A_PRIOR:
            return ALONE
        return Prior(mean, _odds(self.members, mean), _odds(self.group_of(red.edit), mean))

    def _measure(self, edit: Edit) -> Asking:
        """Ask enough old versions to say how far the edit lowered the rate."""
        sample = [m for m in self.group_of(edit) if m.is_sampled and m.has_old]
        unasked = [m for m in sample[:_ENOUGH_FOR_A_RATE] if not sum(m.spread[Arm.OLD])]
        yield from self._send([(member, Arm.OLD, member.spread) for member in unasked])

    def _ask_old_versions_of_the_broken(self) -> Asking:
        broken = [red for red in self._reds if red.is_broken and red.edit in self.reading.guilty]
        yield from self._ask_until_it_passes(broken, Arm.OLD)

    def _find_broken(self) -> Asking:
        never_passed = [red for red in self._reds if not red.seen[0]]
        yield from self._ask_until_it_passes(never_passed, Arm.TODAY)
        for red in never_passed:
            red.is_broken = not red.probes[Arm.TODAY][0] and not red.problem

    def _ask_until_it_passes(self, reds: Sequence[Member], arm: Arm) -> Asking:
        for _ in range(most := _FAILURES_OF_A_BROKEN_CASE):
            unsettled = [r for r in reds if not r.probes[arm][0] and r.probes[arm][1] < most]
            yield from self._send([(red, arm, None) for red in unsettled])

    def _next_round(self, room: int) -> list[Request]:
        reading = self.reading
        if not any(not red.is_broken for red in self._reds):
            return []
        requests: list[Request] = []
        for edit, group in reading.edits.items():
            if edit not in reading.guilty:
                requests += self._about_an_edit(edit, group, room - len(requests))
        has_no_run = not any(sum(member.today) for member in self.members)
        is_suspected = has_no_run or min(reading.p_any, reading.p_drift) < _WORTH_ASKING
        if requests or reading.drifted or not is_suspected:
            return requests
        return self._spread(self.members, room, self._arm_that_shows_drift)

    def _about_an_edit(self, edit: Edit, group: Sequence[Member], room: int) -> list[Request]:
        reds = [member for member in group if member.is_red and member.has_old]
        if not reds or len(group) < SMALLEST_POOL:
            return []
        was_spread = any(member.turns for member in group)
        is_known = any(member.past[0] for member in group)
        is_suspected = not is_known or self.reading.p_fell[edit] < NO_SIGN
        if not was_spread and is_suspected and room >= min(len(group), _FIRST_ROUND) * 0.7:
            return self._spread(group, room, lambda _: Arm.OLD)
        was_asked = was_spread or any(sum(red.paired[Arm.OLD]) for red in reds)
        if was_asked and self.reading.p_edit[edit] > _WORTH_ASKING:
            return []
        # The reds are where an edit that harms only some of the cases shows best.
        reds.sort(key=lambda red: sum(red.paired[Arm.OLD]))
        able = [red for red in reds * 2 if red.may_ask(Arm.OLD) and red.may_ask(Arm.TODAY)]
        return [(red, arm, red.paired) for red in able[: max(0, room // 2)] for arm in Arm]

    def _arm_that_shows_drift(self, member: Member) -> Arm:
        is_unclear = self.reading.is_unexplained or member.edit in self.reading.guilty
        return Arm.OLD if member.was_other and (is_unclear or not member.turns) else Arm.TODAY

    def _spread(
        self, members: Iterable[Member], room: int, arm_of: Callable[[Member], Arm]
    ) -> list[Request]:
        """One probe each, for those that have had the fewest."""
        sample = [member for member in members if member.is_sampled]
        sample.sort(key=lambda member: member.turns + sum(member.spread[Arm.TODAY]))
        if self._has_fallen and sample:  # One probe each says too little in a small pool.
            sample *= math.ceil(_ENOUGH_FOR_A_RATE / len(sample))
        return [(member, arm_of(member), member.spread) for member in sample[: max(0, room)]]

    def _send(self, requests: Sequence[Request]) -> Asking:
        for member, arm, counts in requests:
            member.turns += arm is Arm.OLD and counts is member.spread
        possible = [request for request in requests if request[0].may_ask(request[1])]
        self._probes_left -= len(possible)
        outcomes = (yield [(member, arm) for member, arm, _ in possible]) if possible else []
        for (member, arm, counts), (passed, problem, *_) in zip(possible, outcomes, strict=True):
            if passed is None:
                member.problem = member.problem or problem
                continue
            for each in filter(None, (member.probes, counts)):
                each[arm] = total([each[arm], tally_of_one(passed)])


def _odds(members: Sequence[Member], mean: float) -> float:
    """That one of these cases is really broken: by how many seem so, beyond what noise explains."""
    expected, power = float(len(members)), max(2.0, mean / (1 - mean))
    for failure in range(1, _FAILURES_OF_A_BROKEN_CASE + 2):
        expected *= failure / (power + failure)
    excess = max(1.0, sum(member.is_broken for member in members) - expected)
    return min(FALL_ODDS, excess / len(members))


def are_a_group(broken: int, cases: int) -> bool:
    """Whether this many cases, each shown to be broken by one cause, make one finding."""
    return broken >= max(_FEWEST_BROKEN, _LEAST_SHARE_BROKEN * cases)
