"""The headline and the exit code.

2  NOT VERIFIED  a broken stream; any unverified result or mutant; nothing passed or failed at all
1  FAIL          red in a gated layer, or anywhere under --strict; a breached eval gate
0  WARN          red only in warn-only layers; an empty shard
0  PASS          otherwise
"""

from dataclasses import dataclass

from heyllm_core.model.status import Status
from heyllm_core.stream.audit import Audit
from heyllm_core.text.display import count, some
from heyllm_report.gates.evaluate import Evaluation
from heyllm_report.tally import Tally

_EXIT_CODES = {"NOT VERIFIED": 2, "FAIL": 1, "WARN": 0, "PASS": 0}


@dataclass(frozen=True)
class Verdict:
    headline: str
    reasons: list[str]
    forgiven: list[str]  # what --partial let through

    @property
    def exit_code(self) -> int:
        return _EXIT_CODES[self.headline]


def unchecked(cases: int) -> str:
    return f"{count(cases, 'case')} could not be checked"


def decide(
    tally: Tally, audit: Audit, gates: Evaluation, *, strict: bool, partial: bool, is_idle: bool
) -> Verdict:
    """`is_idle`: this is one shard, and all cases that run fell to others."""
    forgiven = audit.losses if partial else []
    doubts = audit.faults + ([] if partial else audit.losses)
    statuses = tally.statuses
    red = [layer for layer in tally.layers.values() if layer.red]
    if unverified := statuses[Status.UNVERIFIED]:
        doubts.append(unchecked(unverified))
    doubts += tally.coverage.doubts()
    if is_idle and not doubts:
        return Verdict("WARN", ["this shard has no case to run, and verified nothing"], forgiven)
    if not doubts and not red and not statuses[Status.PASS]:
        doubts.append("no case passed or failed, so nothing was verified")
    if doubts := doubts or gates.doubts:
        return Verdict("NOT VERIFIED", doubts, forgiven)
    if gates.breaches or any(layer.gate for layer in red):
        breached = [f"{count(len(gates.breaches), 'eval gate')} breached"] if gates.breaches else []
        return Verdict("FAIL", breached, forgiven)
    if red:
        where = f"red in warn-only layers ({some(layer.name for layer in red)})"
        if strict:
            return Verdict("FAIL", [f"{where}, under --strict"], forgiven)
        return Verdict("WARN", [f"{where}; --strict or `gate: true` would fail the run"], forgiven)
    return Verdict("PASS", [], forgiven)
