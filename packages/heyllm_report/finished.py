"""A run that has been read to its end and judged: what every report is made from."""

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
from heyllm_report.gates.evaluate import Evaluation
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
        return map(jsontext.loads, self.spool)

    @property
    def headline(self) -> str:
        partial = " (PARTIAL)" if self.verdict.forgiven else ""
        return self.verdict.headline + partial + (f" (shard {self.shard})" if self.shard else "")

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
            "metrics": tally.figures.records(),
            "repeats": tally.repeats.records(),
            "comparisons": tally.model_comparisons.records(),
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
