"""A run that has been read to its end, with its headline and exit code: what every report shows."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import IO

from heyllm_core.cli.lifecycle import NOT_VERIFIED
from heyllm_core.model.records import Result
from heyllm_core.model.status import Status
from heyllm_core.model.usage import Usage
from heyllm_core.model.values import JsonObject
from heyllm_core.stream.audit import Audit
from heyllm_core.text import jsontext
from heyllm_core.text.display import count, some
from heyllm_report.attention import Group, Weight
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
    """The headline and the exit code.

    2  NOT VERIFIED  a broken stream; any unverified result or mutant; no pass and no failure
    1  FAIL          red in a gated layer, or anywhere under --strict; a breached eval gate
    0  WARN          red only in warn-only layers; an empty shard
    0  PASS          otherwise

    `is_idle`: this is one shard, and all cases that run fell to others.
    """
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


@dataclass
class Finished:
    tally: Tally
    audit: Audit
    evaluation: Evaluation
    verdict: Verdict
    label: str | None
    spool: IO[bytes] | None  # the results, on disk, if a format needs them again
    shard: str | None
    trend: list[JsonObject] = field(default_factory=list)

    def results(self) -> Iterator[Result]:
        assert self.spool
        self.spool.seek(0)
        return map(jsontext.loads, self.spool)

    @property
    def headline(self) -> str:
        partial = " (PARTIAL)" if self.verdict.forgiven else ""
        return self.verdict.headline + partial + (f" (shard {self.shard})" if self.shard else "")

    @property
    def doubts(self) -> list[str]:
        """Why it is NOT VERIFIED, besides the unverified cases that `deciding` names."""
        if self.verdict.exit_code != NOT_VERIFIED:
            return []
        named = unchecked(self.tally.statuses[Status.UNVERIFIED])
        return [reason for reason in self.verdict.reasons if reason != named]

    @cached_property
    def deciding(self) -> list[Group]:
        """The groups of results that gave the verdict. A breach or a broken stream has none."""
        groups = self.tally.attention.groups()
        is_gated = any(group.rank.weight is Weight.GATED for group in groups)
        if self.verdict.exit_code == NOT_VERIFIED:
            weight = Weight.UNVERIFIED
        else:
            weight = Weight.GATED if is_gated or self.evaluation.breaches else Weight.WARN_ONLY
        return [group for group in groups if group.rank.weight is weight]

    @cached_property
    def summary(self) -> JsonObject:
        tally, statuses = self.tally, self.tally.statuses
        return {
            "version": 1,
            "at": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
            "runs": [run.start["run"] for run in self.audit.runs],
            "label": self.label,
            "headline": self.verdict.headline,
            "exitCode": self.verdict.exit_code,
            "partial": bool(self.verdict.forgiven),
            "shard": self.shard,
            "reasons": self.verdict.reasons,
            "findings": tally.findings.records(),
            "counts": {
                **{status.value: statuses[status] for status in Status},
                "cached": tally.cached,
                "replayed": tally.replayed,
            },
            "layers": [
                {"name": x.name, "kind": x.kind, "gate": x.gate, "counts": dict(x.statuses)}
                for x in tally.layers.values()
            ],
            "metrics": tally.metrics,
            "repeats": tally.repeats.records(),
            "comparisons": tally.comparisons,
            "coverage": tally.coverage.record(),
            "changes": self.evaluation.changes,
            "breaches": self.evaluation.breaches,
            "triage": dict(tally.causes),
            "usage": tally.usage.record(),
            "simulatorUsage": tally.simulator_usage.record(),
            "cost": _cost(tally.spent),
        }


def _cost(spent: Usage) -> JsonObject | None:
    if not spent.priced:
        return None
    return {"total": round(spent.cost, 9), "isFloor": spent.priced < spent.calls}
