"""A run that has been read to its end, with its headline and exit code: what every report shows."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import IO

from heyllm_core.model.records import Result
from heyllm_core.model.status import Status
from heyllm_core.model.usage import Usage
from heyllm_core.model.values import JsonObject
from heyllm_core.stream.audit import Audit
from heyllm_core.text import jsontext
from heyllm_report.answer import Answer, answer
from heyllm_report.attention import Group
from heyllm_report.gates.evaluate import Evaluation
from heyllm_report.standing import Weight
from heyllm_report.tally import Tally
from heyllm_report.verdict import Verdict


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
        return map(self.tally.with_all_shards, map(jsontext.loads, self.spool))

    @property
    def headline(self) -> str:
        partial = " (PARTIAL)" if self.verdict.forgiven else ""
        return self.verdict.headline + partial + (f" (shard {self.shard})" if self.shard else "")

    @property
    def selected(self) -> tuple[int, int]:
        """How many cases were run, and how many their suites have."""
        runs = self.audit.runs
        totals = {str(run.start.get("suite")): run.start.get("total", 0) for run in runs}
        return sum(run.results for run in runs), sum(totals.values())

    @cached_property
    def answer(self) -> Answer:
        is_a_part = bool(self.verdict.forgiven) or self.selected[0] < self.selected[1]
        return answer(self.tally, self.verdict, self.evaluation, is_a_part=is_a_part)

    @cached_property
    def deciding(self) -> list[Group]:
        """The groups of results that gave the verdict. A breach or a broken stream has none."""
        groups = self.tally.attention.groups()
        weights = [Weight.UNVERIFIED, Weight.GATED, Weight.UNWEIGHED]
        is_settled = self.verdict.doubts or self.evaluation.breaches
        if not is_settled and not any(group.rank.weight in weights for group in groups):
            weights = [Weight.WARN_ONLY, Weight.UNRECORDED]
        return [group for group in groups if group.rank.weight in weights]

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
            "answer": self.answer.text,
            "causes": [cause.record() for cause in self.answer.causes],
            "better": self.answer.gains,
            "accepted": [{"id": k, "change": v} for k, v in self.tally.accepted.items()],
            "gate": [layer.record() for layer in tally.weighings.values()],
            "findings": tally.findings.records(),
            "counts": {
                **{status.value: statuses[status] for status in Status},
                "cached": tally.cached,
                "replayed": tally.replayed,
                "excused": tally.attention.reds()[Weight.EXCUSED],
            },
            "layers": [
                {"name": x.name, "kind": x.kind, **x.gating, "counts": dict(x.statuses)}
                for x in tally.layers.values()
            ],
            "metrics": tally.metrics,
            "repeats": tally.repeats.records(),
            "comparisons": tally.comparisons,
            "coverage": tally.coverage.record(),
            "faults": tally.coverage.faults.record(),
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
