"""Runs one case's probes under the sequential test, and keeps the evidence and the cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from heyllm_core.errors import Unverified
from heyllm_core.providers.types import Usage
from heyllm_core.stream.records import Record, Status
from heyllm_triage.advice import rate_and_setting
from heyllm_triage.inference import Arm, Cause, Limits, SequentialTest, Tally
from heyllm_triage.prober import Prober
from heyllm_triage.probes import Probe

_ENOUGH = 0.9  # when the probes are used up, a likelier cause than this is still named
_NAMES = {Arm.TODAY: "current", Arm.OLD: "baseline"}


class Undecided(Exception):
    pass


@dataclass
class Trials:
    """Its methods raise Unverified if a probe could not be checked, and may raise Undecided."""

    prober: Prober
    settings: Record  # settings.triage
    evidence: Record = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    probability: float = 1.0

    def cause(self, record: Sequence[Tally], seen: Tally, today: Probe, old: Probe | None) -> Cause:
        test = SequentialTest(record, seen, edited=old is not None, limits=self._limits)
        cause = self._settle(test, {Arm.TODAY: today, Arm.OLD: old or today}, _NAMES)
        if cause is Cause.CHANCE:
            passes, failures = test.probes[Arm.TODAY]
            self.evidence |= rate_and_setting(passes, passes + failures)
        return cause

    def objector(self, frozen: Probe, name: str, *, with_judge: bool) -> str | None:
        """What fails a frozen output: its plain "checks", the "judge" (steadily), or nothing."""
        (first,) = self._ask([frozen.record() | {"skipJudge": not with_judge}])
        passed = first["status"] == Status.PASS
        self.evidence[name] = {"passes": int(passed), "probes": 1}
        if passed:
            return None
        if "judgments" not in first["attempts"][0]:
            return "checks"
        test = SequentialTest([(1, 0)], (0, 0), edited=False, limits=self._limits)
        test.observe(Arm.TODAY, passed=False)
        cause = self._settle(test, {Arm.TODAY: frozen}, {Arm.TODAY: name})
        return None if cause is Cause.CHANCE else "judge"

    def _settle(
        self, test: SequentialTest, probes: Mapping[Arm, Probe], names: Mapping[Arm, str]
    ) -> Cause:
        while arms := test.next_probes():
            results = self._ask([probes[arm].record() for arm in arms])
            for arm, result in zip(arms, results, strict=True):
                test.observe(arm, result["status"] == Status.PASS)
                tally = test.probes[arm]
                self.evidence[names[arm]] = {"passes": tally[0], "probes": sum(tally)}
        cause, self.probability = test.leader()
        self.evidence["probability"] = round(self.probability, 4)
        if self.probability < _ENOUGH:
            raise Undecided(f"{self._limits.most} probes an arm did not decide; raise maxProbes")
        return cause

    def _ask(self, cases: list[Record]) -> list[Record]:
        results = self.prober.run(cases)
        self.usage += sum((Usage.from_record(result["usage"]) for result in results), Usage())
        for result in results:
            # A failure before any reply, such as a reducer that is gone, says nothing of the model.
            if result["status"] not in (Status.PASS, Status.FAIL) or not result["attempts"]:
                raise Unverified(result["failures"][0]["message"])
        return results

    @property
    def _limits(self) -> Limits:
        most: int = self.settings.get("maxProbes", 0)
        least: int = self.settings.get("repeat", min(Limits.least, most or Limits.least))
        return Limits(least, most or max(least, Limits.most))
