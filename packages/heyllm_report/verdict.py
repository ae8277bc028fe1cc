"""The headline and the exit code of a run. The first row that applies decides.

2  NOT VERIFIED   a broken stream; any unverified result or mutant; no pass and no failure
1  FAIL           a red that blocks; a breached eval gate; any red or weakness under --strict
2  NOT VERIFIED   a red in an `auto` layer that could not be weighed
0  WARN           red in a warn-only layer, or in one without a record; an empty shard; a weakness
0  NO REGRESSION  only excused reds
0  PASS           otherwise
"""

from collections import Counter
from dataclasses import dataclass, field, replace

from heyllm_core.model.status import Status
from heyllm_core.model.weighing import Trend
from heyllm_core.stream.audit import Audit
from heyllm_core.text.display import count, some
from heyllm_report.gates.evaluate import Evaluation
from heyllm_report.standing import Weight
from heyllm_report.tally import Tally

_EXIT_CODES = {"NOT VERIFIED": 2, "FAIL": 1, "WARN": 0, "NO REGRESSION": 0, "PASS": 0}


@dataclass(frozen=True)
class Verdict:
    headline: str
    reasons: list[str]
    doubts: list[str] = field(default_factory=list)  # those reasons that are about no result
    forgiven: list[str] = field(default_factory=list)  # what --partial let through

    @property
    def exit_code(self) -> int:
        return _EXIT_CODES[self.headline]


def decide(
    tally: Tally, audit: Audit, gates: Evaluation, *, strict: bool, partial: bool, is_idle: bool
) -> Verdict:
    """`is_idle`: this is one shard, and all cases that run fell to others."""
    doubts = [*audit.faults, *([] if partial else audit.losses), *tally.coverage.doubts()]
    verdict = _decide(tally, doubts, gates, strict=strict, is_idle=is_idle)
    if found := tally.coverage.faults.findings():
        verdict = _with_weaknesses(verdict, len(found), strict=strict)
    return replace(verdict, forgiven=audit.losses if partial else [])


def _with_weaknesses(verdict: Verdict, number: int, *, strict: bool) -> Verdict:
    reason = f"planted faults showed {count(number, 'weakness', 'weaknesses')}"
    if verdict.exit_code == 0:
        verdict = replace(verdict, headline="FAIL" if strict else "WARN")
        reason += "" if strict else "; --strict would fail the run"
    return replace(verdict, reasons=[*verdict.reasons, reason])


def _decide(
    tally: Tally, doubts: list[str], gates: Evaluation, *, strict: bool, is_idle: bool
) -> Verdict:
    statuses, reds = tally.statuses, tally.attention.reds()
    unverified = statuses[Status.UNVERIFIED]
    if not doubts and not unverified:
        if is_idle:
            idle = ["this shard has no case to run, and verified nothing"]
            return Verdict("WARN", idle, idle)
        is_empty = not reds and not statuses[Status.PASS]
        doubts = ["no case passed or failed, so nothing was verified"] if is_empty else gates.doubts
    if doubts or unverified:
        unchecked = [f"{count(unverified, 'case')} could not be checked"] * bool(unverified)
        also = [f"{count(reds[Weight.GATED], 'red')} would fail it anyway"] * (Weight.GATED in reds)
        return Verdict("NOT VERIFIED", [*doubts, *unchecked, *also], doubts)
    layers = tally.weighings.values()
    worse = [fall for layer in layers for fall in layer.falls()]
    if leaks := sum(len(layer.leaks) for layer in layers):
        worse.append(f"{count(leaks, 'case')} failed a check for absence when asked again")
    if tally.accepted_falls:
        worse.append(
            f"the record of {some(tally.accepted_falls, 3)} is worse than in {tally.against}"
        )
    if gates.breaches or worse or Weight.GATED in reds:
        breached = [f"{count(len(gates.breaches), 'eval gate')} breached"] * bool(gates.breaches)
        return Verdict("FAIL", [*worse, *breached])
    if strict and reds:
        where = some(tally.attention.layers_with(*reds))
        return Verdict("FAIL", [f"red in warn-only layers ({where}), under --strict"])
    if Weight.UNWEIGHED in reds:
        return Verdict("NOT VERIFIED", [f"{count(reds[Weight.UNWEIGHED], 'red')} went unweighed"])
    if unweighed := [layer.name for layer in layers if layer.groups_that(Trend.OPEN)]:
        doubts = [f"a fall of {some(unweighed)} could be neither shown nor ruled out"]
        return Verdict("NOT VERIFIED", doubts, doubts)
    return _green(tally, reds)


def _green(tally: Tally, reds: Counter[Weight]) -> Verdict:
    reasons = []
    if Weight.WARN_ONLY in reds:
        where = some(tally.attention.layers_with(Weight.WARN_ONLY))
        fix = "--strict or `gate: true` would fail the run"
        reasons.append(f"red in warn-only layers ({where}); {fix}")
    if Weight.UNRECORDED in reds:
        where = some(tally.attention.layers_with(Weight.UNRECORDED))
        reasons.append(f"red in layers without a record ({where}); `heyllm record` makes one")
    headline = "WARN" if reasons else "NO REGRESSION" if reds else "PASS"
    if Weight.EXCUSED in reds:
        reasons.append(f"{count(reds[Weight.EXCUSED], 'red')} excused")
        if limits := [each for layer in tally.weighings.values() for each in layer.limits()]:
            reasons.append(f"it could have missed {some(limits, 3)}")
    return Verdict(headline, reasons)
