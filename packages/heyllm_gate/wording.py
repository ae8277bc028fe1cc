"""Puts what the gate found into the stream's records, and its rulings into words."""

from collections.abc import Sequence

from heyllm_core.experiments import falls
from heyllm_core.model.recorded import counts_of
from heyllm_core.model.triage import ProbeCount
from heyllm_core.model.weighing import GroupRecord, Ruling, Trend, Weighed, Weighing
from heyllm_core.statistics import Tally
from heyllm_gate import reach
from heyllm_gate.cases import WeighedCase
from heyllm_gate.members import Group, Layer

_REASONS = {
    Ruling.NONE_PASSES: "none of the cases of its layer that were run passes",
    Ruling.KNOWN: "it failed when it was recorded too",
    Ruling.NEW: "it is new or its checks changed, and it fails steadily",
    Ruling.FELL: "it fell from its usual rate",
    Ruling.LAYER_FELL: "its layer fell from its usual rate",
    Ruling.UNASKED: "it has not been shown to be chance, and other reds block already",
    Ruling.CHANCE: "it passes about as often as usual",
}


def weighed(case: WeighedCase) -> Weighed:
    member = case.member
    assert member.ruling
    record: Weighed = {"ruling": member.ruling, "reason": reason(case)}
    if sum(member.recorded):
        record["usual"] = counts_of(member.recorded)
    if sum(member.own):
        record["again"] = _probes(member.own)
    if case.obstacle and member.ruling is Ruling.OPEN:
        record["obstacle"] = case.obstacle
    return record


def reason(case: WeighedCase) -> str:
    member = case.member
    counts = [
        f"{tally[0]:,} of {sum(tally):,} {when}"
        for tally, when in ((member.own, "when asked again"), (member.recorded, "when recorded"))
        if sum(tally) and member.ruling not in (Ruling.LEAK, Ruling.CERTAIN, Ruling.OPEN)
    ]
    return _sentence(case) + (f" (it passed {', and '.join(counts)})" if counts else "")


def _sentence(case: WeighedCase) -> str:
    member, ruling = case.member, case.member.ruling
    if ruling is Ruling.OPEN:
        return f"it could not be weighed: {member.problem}"
    if ruling is Ruling.LEAK and case.new_leak:
        found = f"{case.new_leak['path']}: {case.new_leak['message']}"
        return f"a check for absence failed, which it never did when recorded: {found}"
    if ruling is Ruling.CERTAIN:
        why = "what it got is frozen" if case.is_frozen else "no model's reply made it fail"
        return f"chance has no part in it, since {why}"
    if ruling is Ruling.FELL and case.is_red_by_drop:
        return "its score stays too far under the recorded one"
    if ruling is Ruling.KNOWN and not case.is_recorded:
        return "it fails steadily, and the record, which holds only passes, has none of it"
    if ruling is Ruling.CHANCE and (member.if_steady or not sum(member.recorded)):
        is_new = member.if_steady is Ruling.NEW
        return (
            "it has no usual rate for today's checks, and " * is_new + "it does not fail steadily"
        )
    if ruling is Ruling.CHANCE and 2 * member.own[0] * sum(member.recorded) < (
        member.recorded[0] * sum(member.own)
    ):
        return "it passes at times, and its record is too short to show a fall"
    assert ruling
    return _REASONS[ruling]


def weighing(name: str, layer: Layer, cases: Sequence[WeighedCase], *, can_ask: bool) -> Weighing:
    groups = [_group(group, can_ask) for group in layer.groups]
    record: Weighing = {"type": "weighing", "layer": name, "groups": groups}
    if layer.none_passes:
        record["nonePasses"] = True
    if uncompared := sum(not sum(c.member.usual) and not c.is_frozen for c in cases):
        record["uncompared"] = uncompared
    greens = [case for case in cases if not case.member.is_red]
    if mended := [case.id for case in greens if case.is_mended]:
        record["mended"] = mended
    if leaks := [(case.id, leak) for case in greens if (leak := case.new_leak)]:
        record["leaks"] = [{"id": case_id, **leak} for case_id, leak in leaks]
    # Triage's own probes know nothing of `maxDrop`, and could not be set beside those.
    usable = (case for case in cases if sum(case.member.spread) and not case.has_met_a_drop)
    if asked := {case.id: _probes(case.member.spread) for case in usable}:
        record["asked"] = asked
    return record


def _group(group: Group, can_ask: bool) -> GroupRecord:
    assert group.trend
    was, now = group.rates
    record: GroupRecord = {
        "trend": group.trend,
        "cases": len(group.members),
        "was": round(was, 4),
        "now": round(now, 4),
        "attempts": sum(sum(member.today) for member in group.members),
        "alpha": group.alpha,
        "evidence": [round(each, 3) for each in falls.log_ratios(group.pairs)],
        "evidenceOfRise": [round(each, 3) for each in falls.of_a_rise(group.pairs)],
    }
    if group.model:
        record["model"] = group.model
    if group.is_edited_part:
        record["edited"] = True
    if group.trend is Trend.OPEN:
        record["problem"] = group.problem
    if (missed := reach.could_miss(group, can_ask_again=can_ask)) is not None:
        record["couldMiss"] = round(missed, 4)
    return record


def _probes(tally: Tally) -> ProbeCount:
    return {"passes": tally[0], "probes": sum(tally)}
