"""Gathers the reds that share a cause, from all pools, and words what each group has in common."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from heyllm_core.model.triage import Group
from heyllm_core.text import jsontext
from heyllm_core.text.display import count, some
from heyllm_triage.decision import Blame, Doubt, Reason
from heyllm_triage.participants import Participant
from heyllm_triage.pool import Fall, Pool, by_any_cause, by_drift, by_edit
from heyllm_triage.study import Edit, Place, are_a_group
from heyllm_triage.wording import upgrades_in

_BROKEN_BY = (Blame.YOUR_CHANGE, Blame.MODEL_DRIFT, Blame.JUDGE_DRIFT, Blame.SERVICE_CHANGED)
_OF_A_FALL = (Reason.UNEXPLAINED, Reason.MODEL_OR_JUDGE, Reason.ENDPOINT)


class _Key(NamedTuple):
    verdict: Blame
    edit: Edit
    provider: str  # the one that drifted


@dataclass
class Finding:
    reds: list[Participant] = field(default_factory=list)
    falls: list[Fall] = field(default_factory=list)
    fallen: list[Participant] = field(default_factory=list)  # the cases behind `falls`
    exposed: list[Participant] = field(default_factory=list)  # all that the cause could reach


def gather(pools: Sequence[Pool]) -> list[Finding]:
    """Sets the `group` of each red that has one."""
    gathered: dict[_Key, Finding] = defaultdict(Finding)
    for pool in pools:
        for key, reds in _reds_by_cause(pool).items():
            finding = gathered[key]
            finding.reds += reds
            exposed = [p for p in pool.participants if not key.edit or p.member.edit == key.edit]
            finding.exposed += exposed
            if fall := pool.falls.get((key.verdict, key.edit)):
                finding.falls.append(fall)
                finding.fallen += exposed
    groups = []
    for key, finding in gathered.items():
        if group := _fall(key, finding) if finding.falls else _break(key, finding):
            groups.append(finding)
            for participant in finding.reds:
                assert participant.red
                participant.red.group = group
    return groups


def _reds_by_cause(pool: Pool) -> dict[_Key, list[Participant]]:
    found = defaultdict(list)
    for participant, red in pool.reds:
        if (verdict := red.verdict) is None:
            continue
        edit: Edit = ()
        if verdict.blame in (Blame.YOUR_CHANGE, Blame.CONFIG_CHANGED):
            edit = participant.member.edit
        if verdict.reason is Reason.NEW_CONTEXT:
            edit = (Place("what the app retrieves"),)
        if verdict.reason is Reason.PACKAGES:
            edit = (Place(f"the packages ({upgrades_in(red.evidence)})"),)
        if verdict.blame is Blame.SERVICE_CHANGED:
            names = dict.fromkeys(each.new["service"] for each in red.evidence.guilty_answers)
            found[_Key(verdict.blame, (), some(names) or red.evidence.outage)].append(participant)
        elif verdict.reason in _OF_A_FALL or verdict.blame in (*_BROKEN_BY, Blame.CONFIG_CHANGED):
            is_an_edit = verdict.blame is Blame.YOUR_CHANGE
            provider = "" if is_an_edit else _provider(participant, verdict.blame)
            found[_Key(verdict.blame, edit, provider)].append(participant)
    return found


def _provider(participant: Participant, verdict: Blame) -> str:
    side = participant.arms.grader_at_fault if verdict == Blame.JUDGE_DRIFT else "subject"
    if verdict == Blame.CONFIG_CHANGED:
        changed = participant.arms.changes(judged=True).to("providers")
        side = changed[0] if len(changed) == 1 else side
    return participant.arms.name_of_model(side)


def _fall(key: _Key, finding: Finding) -> Group | None:
    members = [member for fall in finding.falls for member in fall.members]
    measure = {Blame.YOUR_CHANGE: by_edit, Blame.MODEL_DRIFT: by_drift, Blame.JUDGE_DRIFT: by_drift}
    rates = measure.get(key.verdict, by_any_cause)(members)
    if rates is None:
        return _break(key, finding)
    size, (_, least, most) = _size(finding.fallen), rates.drop
    # The paired test has shown a fall, though this interval is unpaired and may include a rise.
    least = max(0.0, least)
    sentence = (
        f"{_cause(key)}{_rival(finding)} lowered {count(size, 'case')} "
        f"from {rates.was.value:.0%} to {rates.now.value:.0%} "
        f"(a fall of {100 * least:.0f} to {100 * most:.0f} points)"
    )
    return {
        **_group(key, sentence, size),
        "was": round(rates.was.value, 3),
        "now": round(rates.now.value, 3),
        "fall": [round(least, 3), round(most, 3)],
        "p": float(f"{min(fall.p for fall in finding.falls):.2g}"),
    }


def _break(key: _Key, finding: Finding) -> Group | None:
    """Reds that were each shown to be broken, by one and the same cause."""
    broken, size = len(finding.reds), max(len(finding.reds), _size(finding.exposed))
    if key.verdict not in _BROKEN_BY or not are_a_group(broken, size):
        return None
    return _group(key, f"{_cause(key)} broke {broken:,} of {count(size, 'case')}", size)


def _group(key: _Key, finding: str, size: int) -> Group:
    return {
        "id": jsontext.digest([key.verdict, [list(p) for p in key.edit], finding])[:12],
        "finding": finding,
        "cases": size,
    }


def _rival(finding: Finding) -> str:
    doubts = {d for p in finding.reds if p.red and p.red.verdict for d in p.red.verdict.doubts}
    if Doubt.ALSO_EDITED in doubts:
        return ", or an edit that came with them,"
    if Doubt.FLATTERING_PAST in doubts:
        return ", or the removal of cases that had failed,"
    return ", or a drift," if Doubt.SAME_MODEL in doubts else ""


def _size(participants: Sequence[Participant]) -> int:
    return round(sum(participant.weight for participant in participants))


def _cause(key: _Key) -> str:
    places = some(dict.fromkeys(place.name for place in key.edit))
    return {
        Blame.YOUR_CHANGE: f"Your edit to {places}" if places else "Your edit",
        Blame.MODEL_DRIFT: f"A drift of the model {key.provider}",
        Blame.JUDGE_DRIFT: f"A drift of the judge {key.provider}",
        Blame.SERVICE_CHANGED: f"The service {key.provider}",
        Blame.CONFIG_CHANGED: f"The new settings of {key.provider}",
    }.get(key.verdict, "A cause that the probes did not show")
