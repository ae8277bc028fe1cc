"""Sends a batch of pairs, each in a random order, and reads the results."""

import random
from collections.abc import Mapping, Sequence
from pathlib import Path

from heyllm_compare.contest import Reading
from heyllm_compare.series import PASS_RATE
from heyllm_core.exchange.budget import SPENT
from heyllm_core.model.cases import Case
from heyllm_core.model.records import Result, new_start
from heyllm_core.model.status import Status
from heyllm_core.model.usage import Usage
from heyllm_core.probing.prober import ProbeOptions, Prober
from heyllm_core.probing.probes import Probe


class Asker:
    def __init__(self, options: ProbeOptions, root: Path, dice: random.Random) -> None:
        self._options, self._root, self._dice = options, root, dice
        self.usage = Usage()
        self.prober = Prober(options, new_start(), 0, root)

    def restart(self) -> None:
        """Ends the apps that are running. The budget goes on."""
        self.prober.close()
        self.prober = Prober(self._options, new_start(), self.usage.tokens, self._root)

    def results_of(self, cases: Sequence[Case], *, once: bool = False) -> list[Result]:
        results = list(self.prober.run(cases, once=once))
        self.usage = sum(map(_usage_of, results), self.usage)
        return results

    def ask(
        self, pairs: Mapping[str, tuple[Probe, Probe]], batch: Sequence[str]
    ) -> list[tuple[Reading, Reading]]:
        sent = [(n, side) for n in range(len(batch)) for side in self._dice.sample((0, 1), 2)]
        results = self.results_of([pairs[batch[n]][side].record() for n, side in sent])
        readings = dict(zip(sent, map(self._read, results), strict=True))
        return [(readings[n, 0], readings[n, 1]) for n in range(len(batch))]

    def _read(self, result: Result) -> Reading:
        usage = _usage_of(result)
        if any(attempt.get("unpatched") for attempt in result.get("attempts", ())):
            return Reading({}, usage.calls, "the old parts could not be put back in flight")
        if result["status"] in (Status.PASS, Status.FAIL) and result["attempts"]:
            metrics = {name: v for name, v in result.get("metrics", {}).items() if 0 <= v <= 1}
            return Reading(metrics | {PASS_RATE: result["status"] == Status.PASS}, usage.calls)
        problem = result["failures"][0]["message"] if result["failures"] else result["status"]
        return Reading({}, usage.calls, problem, is_unpaid=SPENT in problem)


def _usage_of(result: Result) -> Usage:
    return Usage.from_record(result["usage"]) + Usage.from_record(result.get("simulatorUsage"))
