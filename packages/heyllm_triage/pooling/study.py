"""Decides which probes a pool of cases gets, and says what is left to ask of each red.

1. Each red is asked until it passes. One that never does is broken, and is looked at alone.
2. While a fall is suspected and not shown, rounds of probes go to the pool, within a budget.
"""

from collections.abc import Callable, Iterable, Sequence

from heyllm_core.probing.inference import ALONE, FALL_ODDS, Arm, Prior, tally_of_one, total
from heyllm_triage.pooling.member import ByArm, Edit, Member
from heyllm_triage.pooling.reading import NO_SIGN, Reading

Ask = Callable[[Sequence[tuple[Member, Arm]]], Sequence[bool | None]]  # None: not checked
Request = tuple[Member, Arm, ByArm | None]  # with the counts that it adds to, beside `probes`

SMALLEST_POOL = 3
_PROBES_A_RED = 9
_FAILURES_OF_A_BROKEN_CASE = 4
_MOST_ROUNDS = 6
_FIRST_ROUND = 80  # cases; each later round may take twice as many
_WORTH_ASKING = 0.25  # a p-value
_ENOUGH_FOR_A_RATE = 30
_ENOUGH_FOR_A_PRIOR = 8


class Study:
    def __init__(self, members: Sequence[Member], ask: Ask, pools: int = 1) -> None:
        """`members` come in an order that has nothing to do with their results."""
        self.members = members
        self._reds = [member for member in members if member.is_red]
        self._ask = ask
        self._pools = pools
        self._budget = _PROBES_A_RED * len(self._reds)
        self.reading = Reading(members, pools)

    def run(self) -> None:
        self._find_broken()
        for number in range(_MOST_ROUNDS):
            self.reading = Reading(self.members, self._pools)
            requests = self._next_round(min(self._budget, _FIRST_ROUND * 2**number))
            if not requests:
                break
            self._send(requests)
        self.reading = Reading(self.members, self._pools)
        for edit in self.reading.guilty:
            self._measure(edit)
        self._ask_old_versions_of_the_broken()

    def group_of(self, edit: Edit) -> list[Member]:
        return [member for member in self.members if member.edit == edit]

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

    def _measure(self, edit: Edit) -> None:
        """Ask enough old versions to say how far the edit lowered the rate."""
        sample = [m for m in self.group_of(edit) if m.is_sampled and m.has_old]
        unasked = [m for m in sample[:_ENOUGH_FOR_A_RATE] if not sum(m.spread[Arm.OLD])]
        self._send([(member, Arm.OLD, member.spread) for member in unasked])

    def _ask_old_versions_of_the_broken(self) -> None:
        broken = [red for red in self._reds if red.is_broken and red.edit in self.reading.guilty]
        self._ask_until_it_passes(broken, Arm.OLD)

    def _find_broken(self) -> None:
        never_passed = [red for red in self._reds if not red.seen[0]]
        self._ask_until_it_passes(never_passed, Arm.TODAY)
        for red in never_passed:
            red.is_broken = not red.probes[Arm.TODAY][0] and not red.is_lost

    def _ask_until_it_passes(self, reds: Sequence[Member], arm: Arm) -> None:
        for _ in range(_FAILURES_OF_A_BROKEN_CASE):
            self._send([(red, arm, None) for red in reds if not red.probes[arm][0]])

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
        return [(member, arm_of(member), member.spread) for member in sample[: max(0, room)]]

    def _send(self, requests: Sequence[Request]) -> None:
        for member, arm, counts in requests:
            member.turns += arm is Arm.OLD and counts is member.spread
        possible = [request for request in requests if request[0].may_ask(request[1])]
        self._budget -= len(possible)
        outcomes = self._ask([(member, arm) for member, arm, _ in possible]) if possible else []
        for (member, arm, counts), passed in zip(possible, outcomes, strict=True):
            if passed is None:
                member.is_lost = True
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
