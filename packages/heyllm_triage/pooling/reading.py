"""What the counts of a pool say so far. Each question is one paired test.

finding       shown by                      or by a fall that is shown, and a lesser sign that
an edit       old inputs > today's          old inputs > today's, and no sign of drift
drift         the past > old inputs now     the past > old inputs now, and no sign of an edit

A red was chosen for failing, so its result in the run counts only beside those of the greens.
Broken cases are left out, or two of them could pass for a fall of the whole.
"""

import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence

from heyllm_core.probing.inference import Arm, total
from heyllm_core.statistics import Tally, paired_test, pass_rate
from heyllm_triage.pooling.member import NOTHING, Edit, Member

SHOWN = 0.002  # far under 0.05, since the tests are read after each round
SIGN = 0.03
NO_SIGN = 0.1
_HARDLY_ANY = 0.02  # of the recorded attempts
_MOST_REMOVED = 1 / 3  # of a suite, for having failed
_LONG_PAST = 3  # attempts a case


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
