"""The cases that ask one model and one judge. First: did they fall? Then: what of each red?"""

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial

from heyllm_core.errors import Unverified
from heyllm_core.probing.inference import Arm, Cause
from heyllm_core.probing.trials import Undecided
from heyllm_core.runtime.workers import Workers
from heyllm_core.text.jsontext import as_text
from heyllm_triage import findings
from heyllm_triage.findings import Finding
from heyllm_triage.pooling import verdicts
from heyllm_triage.pooling.falls import Fall, by_any_cause, by_drift, by_edit
from heyllm_triage.pooling.judging import Drifter, who_drifted
from heyllm_triage.pooling.member import Edit, Member
from heyllm_triage.pooling.participant import Participant, ask_each
from heyllm_triage.pooling.places import NEW_PROVIDER
from heyllm_triage.pooling.reading import NO_SIGN, SIGN
from heyllm_triage.pooling.study import SMALLEST_POOL, Study
from heyllm_triage.red import Red

_ENOUGH_TO_DOUBT_A_PROVIDER = 8  # cases with a known rate
_ENOUGH_TO_RULE_OUT_A_FALL = 20


class Pool:
    def __init__(self, participants: Sequence[Participant], workers: Workers, pools: int) -> None:
        """`participants` have joined, and come in an order that ignores their results."""
        self.participants = participants
        self.falls: dict[tuple[str, Edit], Fall] = {}  # by verdict, and by the edit to blame
        self._workers = workers
        self._by_member = {participant.member: participant for participant in participants}
        self._open = [participant for participant in participants if participant.is_open]
        self._study = Study(list(self._by_member), self._ask, pools)
        self._drifter = Drifter.MODEL
        self._is_studied = sum(bool(p.weight) for p in participants) >= SMALLEST_POOL

    def study(self) -> None:
        if not self._is_studied:
            return
        self._set_settled_reds_aside()
        self._study.run()
        reading, members = self._study.reading, self._sampled(self._study.members)
        for edit in reading.guilty:
            group = self._sampled(self._study.group_of(edit))
            self.falls["your-change", edit] = Fall(group, by_edit(group), reading.p_edit[edit])
        if reading.p_fell.get(NEW_PROVIDER, 1) < reading.bar:
            group = self._sampled(self._study.group_of(NEW_PROVIDER))
            fall = Fall(group, by_any_cause(group), reading.p_fell[NEW_PROVIDER])
            self.falls["config-changed", NEW_PROVIDER] = fall
        if reading.drifted:
            self._share_out_a_drift(Fall(members, by_drift(members), reading.p_drift))
        elif reading.is_unexplained:
            self.falls["inconclusive", ()] = Fall(members, by_any_cause(members), reading.p_any)

    def conclude(self, participant: Participant) -> None:
        """Give a red its finding. Several threads may call this at once."""
        red, member = participant.red, participant.member
        assert red
        if participant in self._open and self._is_studied:
            red.attempt(partial(self._as_one_of_many, participant, red))
        elif not red.finding:
            red.attempt(red.investigation.alone)
        if red.verdict == "flaky":
            self._weigh_chance(participant, red)
        elif red.verdict == "config-changed" and member.edit == NEW_PROVIDER:
            self._weigh_new_provider(red)
        elif red.finding == findings.OUTSIDE and ("judge-drift", ()) in self.falls:
            red.attempt(partial(red.investigation.as_part_of_a_drift, of_the_judge=True))
            red.is_shared = True
        elif red.verdict == "your-change" and self._rests_on_a_drifting_judge(red):
            red.add_caveat(findings.JUDGE_FELL)
        elif red.is_shared and red.verdict == "model-drift":
            self._weigh_the_past(red)
        if red.verdict in ("your-change", "config-changed"):
            red.blames = member.edit

    def _ask(self, asked: Sequence[tuple[Member, Arm]]) -> list[bool | None]:
        pairs = [(self._by_member[member], arm) for member, arm in asked]
        return ask_each(self._workers, [(each, each.version(arm)) for each, arm in pairs])

    def _sampled(self, members: Iterable[Member]) -> list[Member]:
        return [member for member in members if member.is_sampled]

    def _set_settled_reds_aside(self) -> None:
        """A few reds that free evidence has explained must not pass for a fall of the whole."""
        settled = defaultdict(list)
        for participant in self.participants:
            member, red = participant.member, participant.red
            if red and red.verdict in ("your-change", "judge-drift"):
                settled[member.edit if red.verdict == "your-change" else None].append(member)
        for members in settled.values():
            if not verdicts.are_a_group(len(members), len(self.participants)):
                for member in members:
                    member.is_broken = member.is_settled = True

    def _share_out_a_drift(self, fall: Fall) -> None:
        size = fall.rates.drop.value if fall.rates else 0
        bar = self._study.reading.bar
        self._drifter = who_drifted(self.participants, size, bar, self._workers)
        if self._drifter is Drifter.JUDGE:
            self.falls["judge-drift", ()] = fall
        elif self._drifter is Drifter.EITHER:
            self.falls["inconclusive", ()] = fall
        elif any(each.standing.sees_the_model for each in self.participants):
            self.falls["model-drift", ()] = fall
            if self.participants[0].standing.asks_a_running_app:
                self.falls["inconclusive", ()] = fall

    def _as_one_of_many(self, participant: Participant, red: Red) -> Finding:
        member, case = participant.member, red.investigation
        case.trials.take_over(member.probes, self._study.prior_for(member))

        def alone() -> Finding:
            if participant.problem:
                raise participant.problem
            return case.alone()

        if member.edit == NEW_PROVIDER and ("config-changed", NEW_PROVIDER) in self.falls:
            caveats = () if participant.standing.reference else (findings.NO_BASELINE,)
            return findings.SINCE_A_NEW_PROVIDER._replace(caveats=caveats)
        cause = verdicts.shared_cause(member, self._study)
        if cause is None and self._study.reading.is_unexplained and not member.is_broken:
            red.is_shared = True
            return findings.UNEXPLAINED
        reference = participant.standing.reference
        never_passed = (
            member.is_broken and (not reference or reference.presumed) and not member.has_old
        )
        if cause is None or never_passed:
            return alone()
        if self._study.may_have_own_cause(member):
            other = "model-drift" if cause is Cause.EDIT else "your-change"
            with contextlib.suppress(Undecided, Unverified):
                if (own := alone()).verdict == other:
                    return own
        red.is_shared = True
        reading = self._study.reading
        if cause is Cause.EDIT:
            red.is_certain = reading.p_edit[member.edit] < reading.bar
            return case.as_part_of_an_edit()
        red.is_certain = reading.p_drift < reading.bar
        if self._drifter is Drifter.EITHER:
            return findings.MODEL_OR_JUDGE
        return case.as_part_of_a_drift(of_the_judge=self._drifter is Drifter.JUDGE)

    def _rests_on_a_drifting_judge(self, red: Red) -> bool:
        rests_on_frozen = "frozenUnderNewChecks" in red.investigation.trials.evidence
        has_drifted = self._study.reading.drifted and self._drifter is not Drifter.MODEL
        return rests_on_frozen and has_drifted and not red.is_shared

    def _weigh_chance(self, participant: Participant, red: Red) -> None:
        """A case that passes at times may still pass less often than it did."""
        reading, edit = self._study.reading, participant.member.edit
        has_sign = min(reading.p_any, reading.p_edit.get(edit, 1)) < SIGN
        broken = sum(p.member.is_broken and bool(p.member.past[0]) for p in self._open)
        has_sign |= verdicts.are_a_group(broken, len(self.participants))
        # A case that was recorded after a bad edit looks unedited, but still sends that file.
        written = as_text(participant.standing.environment.case["spec"])
        guilty = {place for each in reading.guilty for place in each}
        if has_sign or any(p in edit or os.path.basename(p.name) in written for p in guilty):
            red.add_caveat(findings.MAY_HAVE_FALLEN)
            return
        known = sum(
            p.standing.usual.is_firm and bool(sum(p.member.today)) for p in self.participants
        )
        is_steady = known >= _ENOUGH_TO_RULE_OUT_A_FALL and reading.p_any >= NO_SIGN
        red.is_certain = is_steady or red.investigation.has_long_record
        if not red.is_certain and not sum(participant.member.past):
            red.add_caveat(findings.USUAL_UNKNOWN)
        red.investigation.advise()

    def _weigh_the_past(self, red: Red) -> None:
        served = red.investigation.trials.evidence.get("servedModel")
        is_new_model = served is not None and served["was"] != served["now"]
        if self._study.reading.past_may_flatter and not is_new_model:
            red.add_caveat(findings.FLATTERING_PAST)

    def _weigh_new_provider(self, red: Red) -> None:
        red.is_shared = ("config-changed", NEW_PROVIDER) in self.falls
        group = self._study.group_of(NEW_PROVIDER)
        known = sum(bool(sum(member.past) and sum(member.today)) for member in group)
        if not red.is_shared and known >= _ENOUGH_TO_DOUBT_A_PROVIDER:
            red.add_caveat(findings.NO_FALL)
