"""Sends a batch of pairs, each in a random order, and reads the results."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from heyllm_compare.contest import Reading
from heyllm_compare.series import PASS_RATE
from heyllm_core.model.records import Result
from heyllm_core.model.status import Status
from heyllm_core.model.usage import Usage
from heyllm_core.probing.prober import Prober
from heyllm_core.probing.probes import Probe
from heyllm_core.providers.budget import SPENT


@dataclass
class Asker:
    prober: Prober
    pairs: Mapping[str, tuple[Probe, Probe]]
    dice: random.Random
    usage: Usage = field(default_factory=Usage)

    def ask(self, batch: Sequence[str]) -> list[tuple[Reading, Reading]]:
        sent = [(n, side) for n in range(len(batch)) for side in self.dice.sample((0, 1), 2)]
        results = self.prober.run([self.pairs[batch[n]][side].record() for n, side in sent])
        readings = dict(zip(sent, map(self._read, results), strict=True))
        return [(readings[n, 0], readings[n, 1]) for n in range(len(batch))]

    def _read(self, result: Result) -> Reading:
        usage = Usage.from_record(result["usage"]) + Usage.from_record(result.get("simulatorUsage"))
        self.usage += usage
        if any(attempt.get("unpatched") for attempt in result.get("attempts", ())):
            return Reading({}, usage.calls, "the old parts could not be put back in flight")
        if result["status"] in (Status.PASS, Status.FAIL) and result["attempts"]:
            metrics = {name: v for name, v in result.get("metrics", {}).items() if 0 <= v <= 1}
            return Reading(metrics | {PASS_RATE: result["status"] == Status.PASS}, usage.calls)
        problem = result["failures"][0]["message"] if result["failures"] else result["status"]
        return Reading({}, usage.calls, problem, is_unpaid=SPENT in problem)
