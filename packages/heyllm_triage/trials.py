"""Runs one case's probes under the sequential test, and keeps the evidence and the cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from heyllm_core.model.status import Status
from heyllm_core.model.triage import Evidence, TrialName
from heyllm_core.model.values import JsonObject
from heyllm_core.probing.inference import (
    ALONE,
    LONG_RECORD,
    Arm,
    Cause,
    Limits,
    Prior,
    SequentialTest,
    tally_of_one,
    total,
)
from heyllm_core.probing.probes import Probe
from heyllm_core.probing.trials import ENOUGH, Comparer, ProbeRunner, Undecided
from heyllm_core.statistics import Tally
from heyllm_triage.pooling.member import ByArm

_NAMES: dict[Arm, TrialName] = {Arm.TODAY: "current", Arm.OLD: "baseline"}


@dataclass
class Trials:
    """Its methods raise Unverified if a probe could not be checked, and may raise Undecided."""

    probe_runner: ProbeRunner
    settings: JsonObject  # settings.triage
    evidence: Evidence = field(default_factory=Evidence)
    probability: float = 1.0
    probes: ByArm = field(default_factory=lambda: dict.fromkeys(Arm, (0, 0)))  # made so far
    prior: Prior = ALONE
    _sides: tuple[Tally, Tally] = ((3, 0), (0, 3))  # of the old version and of today's
    _may_halve: bool = False

    def cause(self, record: Sequence[Tally], seen: Tally, today: Probe, old: Probe | None) -> Cause:
        test = SequentialTest.of_red(
            record, seen, edited=old is not None, limits=self._limits, prior=self.prior
        )
        for arm in list(Arm) if old else [Arm.TODAY]:
            test.observe(arm, self.probes[arm])
        self.probes = test.probes
        cause = self._settle(test, {Arm.TODAY: today, Arm.OLD: old or today}, _NAMES)
        self._sides = total([*record, test.probes[Arm.OLD]]), total([seen, test.probes[Arm.TODAY]])
        self._may_halve = total(record)[0] >= LONG_RECORD and self._sides[1][0] > 0
        return cause

    def start_afresh(self) -> None:
        """For another question about the same case."""
        self.probes = dict.fromkeys(Arm, (0, 0))
        for name in _NAMES.values():
            self.evidence.pop(name, None)
        self.evidence.pop("rate", None)
        self.evidence.pop("interval", None)

    def take_over(self, probes: ByArm, prior: Prior) -> None:
        """Go on from the probes that the case got as one of a pool."""
        self.probes, self.prior = dict(probes), prior
        for arm, tally in probes.items():
            if sum(tally):
                self.evidence[_NAMES[arm]] = {"passes": tally[0], "probes": sum(tally)}

    def what_fails(self, frozen: Probe, name: TrialName, *, with_judge: bool) -> str | None:
        """What fails a frozen output: its plain "checks", the "judge" (steadily), or nothing."""
        plain = replace(frozen, given={**frozen.given, "skipJudge": not with_judge})
        (first,) = self.probe_runner.ask([plain.record()])
        passed = first["status"] == Status.PASS
        self.evidence[name] = {"passes": int(passed), "probes": 1}
        if passed:
            return None
        if "judgments" not in first["attempts"][0]:
            return "checks"
        test = SequentialTest.of_red([(1, 0)], (0, 0), edited=False, limits=self._limits)
        test.observe(Arm.TODAY, tally_of_one(passed=False))
        cause = self._settle(test, {Arm.TODAY: frozen}, {Arm.TODAY: name})
        return None if cause is Cause.CHANCE else "judge"

    def _settle(
        self, test: SequentialTest, probes: Mapping[Arm, Probe], names: Mapping[Arm, TrialName]
    ) -> Cause:
        while arms := test.next_probes():
            results = self.probe_runner.ask([probes[arm].record() for arm in arms])
            for arm, result in zip(arms, results, strict=True):
                test.observe(arm, tally_of_one(result["status"] == Status.PASS))
                tally = test.probes[arm]
                self.evidence[names[arm]] = {"passes": tally[0], "probes": sum(tally)}
        cause, self.probability = test.leader()
        self.evidence["probability"] = round(self.probability, 4)
        if self.probability < ENOUGH:
            raise Undecided(f"{self._limits.most} probes an arm did not decide; raise maxProbes")
        return cause

    def comparer(self) -> Comparer:
        """For further versions, which are told apart by what the probes so far have shown."""
        good, bad = self._sides
        limits = Limits(min(2, self._limits.least), self._limits.most)
        return Comparer(self.probe_runner, good, bad, limits, self._may_halve)

    @property
    def _limits(self) -> Limits:
        return Limits.of(self.settings)
