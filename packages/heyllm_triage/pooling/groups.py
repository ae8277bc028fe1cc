"""Gathers the reds that share a cause, from all pools, and words what each group has in common."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from heyllm_core.model.triage import Group
from heyllm_core.text import jsontext
from heyllm_core.text.display import count, some
from heyllm_triage import findings
from heyllm_triage.pooling.falls import Fall, by_any_cause, by_drift, by_edit
from heyllm_triage.pooling.member import Edit
from heyllm_triage.pooling.participant import Participant
from heyllm_triage.pooling.pool import Pool
from heyllm_triage.pooling.verdicts import are_a_group

_BROKEN_BY = ("your-change", "model-drift", "judge-drift")
_OF_A_FALL = tuple(
    each.reason for each in (findings.UNEXPLAINED, findings.MODEL_OR_JUDGE, findings.ENDPOINT)
)


class _Key(NamedTuple):
    verdict: str
    edit: Edit
    provider: str  # the one that drifted


@dataclass
class Gathering:
    reds: list[Participant] = field(default_factory=list)
    falls: list[Fall] = field(default_factory=list)
    fallen: list[Participant] = field(default_factory=list)  # the cases behind `falls`
    exposed: list[Participant] = field(default_factory=list)  # all that the cause could reach


def gather(pools: Sequence[Pool]) -> list[Gathering]:
    """Sets the `group` of each red that has one."""
    gathered: dict[_Key, Gathering] = defaultdict(Gathering)
    for pool in pools:
        for key, reds in _reds_by_cause(pool).items():
            gathering = gathered[key]
            gathering.reds += reds
            exposed = [p for p in pool.participants if not key.edit or p.member.edit == key.edit]
            gathering.exposed += exposed
            if fall := pool.falls.get((key.verdict, key.edit)):
                gathering.falls.append(fall)
                gathering.fallen += exposed
    groups = []
    for key, gathering in gathered.items():
        if group := _fall(key, gathering) if gathering.falls else _break(key, gathering):
            groups.append(gathering)
            for participant in gathering.reds:
                assert participant.red
                participant.red.group = group
    return groups


def _reds_by_cause(pool: Pool) -> dict[_Key, list[Participant]]:
    found = defaultdict(list)
    for participant in pool.participants:
        red = participant.red
        if not red or not red.verdict:
            continue
        is_of_a_fall = bool(red.finding and red.finding.reason.startswith(_OF_A_FALL))
        if is_of_a_fall or red.verdict in (*_BROKEN_BY, "config-changed"):
            provider = "" if red.verdict == "your-change" else _provider(participant, red.verdict)
            found[_Key(red.verdict, red.blames, provider)].append(participant)
    return found


def _provider(participant: Participant, verdict: str) -> str:
    side = participant.standing.grader_at_fault if verdict == "judge-drift" else "subject"
    if verdict == "config-changed":
        changed = participant.standing.changes(judged=True).to("providers")
        side = changed[0] if len(changed) == 1 else side
    return participant.standing.name_of_model(side)


def _fall(key: _Key, gathering: Gathering) -> Group | None:
    members = [member for fall in gathering.falls for member in fall.members]
    measure = {"your-change": by_edit, "model-drift": by_drift, "judge-drift": by_drift}
    rates = measure.get(key.verdict, by_any_cause)(members)
    if rates is None:
        return _break(key, gathering)
    size, (_, least, most) = _size(gathering.fallen), rates.drop
    # The paired test has shown a fall, though this interval is unpaired and may include a rise.
    least = max(0.0, least)
    finding = (
        f"{_cause(key)}{_rival(gathering)} lowered {count(size, 'case')} "
        f"from {rates.was.value:.0%} to {rates.now.value:.0%} "
        f"(a fall of {100 * least:.0f} to {100 * most:.0f} points)"
    )
    return {
        **_group(key, finding, size),
        "was": round(rates.was.value, 3),
        "now": round(rates.now.value, 3),
        "fall": [round(least, 3), round(most, 3)],
        "p": float(f"{min(fall.p for fall in gathering.falls):.2g}"),
    }


def _break(key: _Key, gathering: Gathering) -> Group | None:
    """Reds that were each shown to be broken, by one and the same cause."""
    broken, size = len(gathering.reds), max(len(gathering.reds), _size(gathering.exposed))
    if key.verdict not in _BROKEN_BY or not are_a_group(broken, size):
        return None
    return _group(key, f"{_cause(key)} broke {broken:,} of {count(size, 'case')}", size)


def _group(key: _Key, finding: str, size: int) -> Group:
    return {
        "id": jsontext.digest([key.verdict, [list(p) for p in key.edit], finding])[:12],
        "finding": finding,
        "cases": size,
    }


def _rival(gathering: Gathering) -> str:
    caveats = {c for p in gathering.reds if p.red and p.red.finding for c in p.red.finding.caveats}
    if findings.ALSO_EDITED in caveats:
        return ", or an edit that came with them,"
    if findings.FLATTERING_PAST in caveats:
        return ", or the removal of cases that had failed,"
    return ", or a drift," if findings.SAME_MODEL in caveats else ""


def _size(participants: Sequence[Participant]) -> int:
    return round(sum(participant.weight for participant in participants))


def _cause(key: _Key) -> str:
    places = some(dict.fromkeys(place.name for place in key.edit))
    return {
        "your-change": f"Your edit to {places}" if places else "Your edit",
        "model-drift": f"A drift of the model {key.provider}",
        "judge-drift": f"A drift of the judge {key.provider}",
        "config-changed": f"The new settings of {key.provider}",
    }.get(key.verdict, "A cause that the probes did not show")
