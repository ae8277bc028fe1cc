"""Sends one case's probes, and says of any version of it whether it is red."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import cast

from heyllm_core.errors import Unverified
from heyllm_core.model.calls import Steering
from heyllm_core.model.cases import Case, Given
from heyllm_core.model.records import Result
from heyllm_core.model.status import Status
from heyllm_core.model.usage import Usage
from heyllm_core.probing.inference import Arm, Cause, Limits, SequentialTest
from heyllm_core.probing.memory import ProbeMemory
from heyllm_core.probing.prober import Prober
from heyllm_core.probing.probes import Probe
from heyllm_core.statistics import Tally

ENOUGH = 0.9  # when the probes are used up, a likelier cause than this is still named


class Undecided(Exception):
    pass


@dataclass
class ProbeRunner:
    prober: Prober
    memory: ProbeMemory | None = None
    usage: Usage = field(default_factory=Usage)
    # The failures of probes that change requests, and those in which that did not work.
    patched_failures: int = 0
    unpatched_failures: int = 0

    def watch(self, case: Case) -> Result:
        """A probe's whole result, whatever its status."""
        (result,) = self.prober.run([case])
        self.usage += Usage.from_record(result["usage"])
        return result

    def ask(self, cases: Sequence[Case]) -> list[Result]:
        """Raises Unverified unless each probe passed or failed."""
        memory = self.memory
        slots = [memory.next_slot(case) if memory else "" for case in cases]
        results = [memory.get(slot) if memory else None for slot in slots]
        missing = [index for index, result in enumerate(results) if result is None]
        problems = []
        for index, result in zip(
            missing, self.prober.run([cases[i] for i in missing]), strict=True
        ):
            results[index] = result
            self.usage += Usage.from_record(result["usage"])
            # A failure before any reply, such as a reducer that is gone, says nothing of the model.
            if result["status"] not in (Status.PASS, Status.FAIL) or not result["attempts"]:
                problems.append(result["failures"][0]["message"])
            elif memory:
                memory.put(slots[index], result)
        if problems:
            raise Unverified(problems[0])
        answered = [result for result in results if result]
        for case, result in zip(cases, answered, strict=True):
            self._count(cast(Given, case).get("steering", {}), result)
        return answered

    def _count(self, steering: Steering, result: Result) -> None:
        is_unpatched = result["attempts"][0].get("unpatched", False)
        if is_unpatched and steering.get("mustPatch"):
            raise Unverified("its prompt could not be changed in flight")
        if result["status"] == Status.FAIL and steering.get("patches"):
            self.patched_failures += 1
            self.unpatched_failures += is_unpatched

    def tally(self, probe: Probe, times: int = 1) -> Tally:
        if probe.kind.missing_check(probe.spec):  # A mix of two versions may have lost them all.
            return times, 0
        results = self.ask([probe.record()] * times)
        passes = sum(result["status"] == Status.PASS for result in results)
        return passes, times - passes


@dataclass
class Comparer:
    probe_runner: ProbeRunner
    good: Tally  # of the version that passes
    bad: Tally  # of the version that does not
    limits: Limits
    may_halve: bool = False  # a long record has shown a fall that is not to nothing
    probes: int = 0

    def is_red(self, probe: Probe, sure: float, seen: Tally = (0, 0)) -> tuple[bool, Tally]:
        """Whether a version does as the bad one does; and `seen`, with its new probes."""
        limits = Limits(self.limits.least, self.limits.most, sure)
        test = SequentialTest.between(self.good, self.bad, seen, limits, may_halve=self.may_halve)
        while arms := test.next_probes():
            test.observe(Arm.TODAY, self.probe_runner.tally(probe, len(arms)))
            self.probes += len(arms)
        cause, probability = test.leader()
        if probability < (ENOUGH if cause is Cause.CHANCE else min(sure, 0.99)):
            raise Undecided(f"{limits.most} probes did not decide; raise settings.triage.maxProbes")
        return cause is not Cause.CHANCE, test.probes[Arm.TODAY]
