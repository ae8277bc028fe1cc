"""A probe is one attempt at one version of a case. Each method here is an intervention."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self, cast

from heyllm_core import kinds
from heyllm_core.experiments.services import with_old_ids
from heyllm_core.kinds.kind import AROUND, Kind
from heyllm_core.kinds.repeating import as_it_ran
from heyllm_core.model.attempts import Brief
from heyllm_core.model.calls import Patch, Steering
from heyllm_core.model.cases import Case, Given
from heyllm_core.model.faults import Fault
from heyllm_core.model.records import Result
from heyllm_core.model.steps import Step, service_calls_in
from heyllm_core.model.values import JsonObject, Spec
from heyllm_core.runtime.environment import CaseEnvironment

_OUTSIDE = ("services", "ran")


@dataclass(frozen=True)
class Probe:
    case: Case
    spec: Spec  # resolved
    given: Given = field(default_factory=Given)  # what stands in for the subject
    is_a_mix: bool = False  # of two versions
    savers: Sequence[Case] = ()  # to run before it each time, since a saved value may be used up

    @classmethod
    def of(cls, result: Result, environment: CaseEnvironment) -> Self:
        """The case of a resolved result, as it is today."""
        case = environment.case | {"root": str(environment.root)}
        return cls(as_it_ran(case, result.get("attempts", ())), result["resolved"])

    @property
    def steering(self) -> Steering:
        return self.given.get("steering", Steering())

    @property
    def is_free(self) -> bool:
        """Whether it asks no model."""
        is_played = "play" in self.steering and "first" not in self.steering
        return self.given.get("skipJudge", False) and (is_played or "replies" in self.given)

    @property
    def kind(self) -> Kind:
        return kinds.of(self.case)

    def record(self) -> Case:
        # Old inputs need not meet today's contract, and saved values are filled in already.
        case, layer = self.case.copy(), self.case["layer"].copy()
        layer.pop("inputs", None)
        if self.savers and "briefs" not in self.given:
            own = {"spec": _once(case["spec"]), "savers": self.savers}
            return cast(Case, {**case, "layer": layer, **own, **self.given})
        case.pop("needs", None)
        return cast(Case, {**case, "layer": layer, "resolved": _once(self.spec), **self.given})

    def after(self, savers: Mapping[str, Case]) -> Self:
        """With the cases whose values it needs, if `savers` has them all."""
        needed: dict[str, Case] = {}
        waiting = list(self.case.get("needs", {}).values())
        while waiting:
            if (name := waiting.pop()) not in savers:
                return self
            needed[name] = savers[name] | {"root": self.case["root"]}
            waiting += savers[name].get("needs", {}).values()
        return replace(self, savers=sorted(needed.values(), key=lambda case: case.get("number", 0)))

    def saying(self, messages: list[str]) -> Self:
        """With these messages in place of a simulated user's, if the case has one."""
        if not messages or self.kind.simulation(self.spec) is None:
            return self
        return replace(self, given={**self.given, "userTurns": messages})

    def playing(
        self, steps: Sequence[Step], fresh: Collection[str] = (), first: int | None = None
    ) -> Self:
        """Its app gets the replies in these steps: all of them, or those of the `first` few calls.

        `fresh` are the values in them that the app makes anew on each run.
        """
        played = [dict(step) for step in steps if step["type"] in ("call", "relay")]
        steering: Steering = {"play": played, "fresh": sorted(fresh)}
        probe = self._steered(steering if first is None else steering | {"first": first})
        if "ran" not in self.case:
            return probe
        ran = self.case["ran"] | {
            "services": with_old_ids(self.case["ran"]["services"], steps, self.spec)
        }
        return replace(probe, case=self.case | {"ran": ran})

    def answered_by(self, steps: Iterable[Step]) -> Self:
        """Its services give the answers in these steps, wherever one fits."""
        answers = [dict(step) for step in service_calls_in(steps)]
        return self._steered({"services": answers}) if answers else self

    def beside(self, todays: "Probe") -> Self:
        """An old version's suite may not list a service, or not forbid what today's forbids."""
        case = self.case | cast(Case, {k: v for k, v in todays.case.items() if k in _OUTSIDE})
        triage = todays.case.get("settings", {}).get("triage", {})
        return replace(self, case=case | {"settings": case["settings"] | {"triage": triage}})

    def patched(self, patches: list[Patch], *, must: bool = False) -> Self:
        """Its app's requests are changed in flight."""
        return self._steered({"patches": patches, "mustPatch": must})

    def _steered(self, more: Steering) -> Self:
        steering = self.steering | more
        return replace(self, given={**self.given, "steering": steering})

    def with_faults(self, faults: list[Fault]) -> Self:
        return replace(self, spec=self.spec | {"faults": faults})

    def in_a_new_process(self) -> Self:
        """Its tapped app has then kept nothing from an earlier attempt."""
        return replace(self, given={**self.given, "startsAfresh": True})

    def unjudged(self) -> Self:
        return replace(self, given={**self.given, "skipJudge": True})

    def with_simulator_of(self, other: "Probe") -> Self:
        """So that two versions differ only in their subject."""
        simulation = other.kind.simulation(other.spec)
        if simulation is None or self.kind.simulation(self.spec) is None:
            return self
        inputs, checks = self.kind.split(self.spec)
        spec = self.spec | self.kind.join(inputs | {"simulate": simulation}, checks)
        providers = self.case["providers"] | {"simulator": other.case["providers"]["simulator"]}
        return replace(self, case=self.case | {"providers": providers}, spec=spec)

    def rebuilt(self, inputs: Spec, checks: Spec) -> Self:
        """A version from before it had a setup or a teardown still gets those."""
        around = {key: self.spec[key] for key in AROUND if key in self.spec}
        return replace(self, spec=around | self.kind.join(inputs, checks))

    def on_output_of(
        self, baseline: JsonObject, briefs_now: list[Brief] | None = None
    ) -> Self | None:
        """Checks the frozen output in place of a new one. `briefs_now` lends today's criteria."""
        if "briefs" in baseline:
            now = {_place_of(brief): brief for brief in briefs_now or ()}
            briefs = [
                brief | (_asked_of(now.get(_place_of(brief))) if briefs_now else {})
                for brief in baseline["briefs"]
            ]
            return replace(self, given={"briefs": briefs})
        if self.kind.is_written(self.spec):
            return self
        return (
            replace(self, given={"replies": baseline["output"]}) if "output" in baseline else None
        )


def _once(spec: Spec) -> Spec:
    return {key: value for key, value in spec.items() if key not in ("repeat", "passRate")}


def _asked_of(brief: Brief | None) -> JsonObject:
    return {key: brief.get(key) if brief else None for key in ("criteria", "similarTo")}


def _place_of(brief: Brief) -> object:
    return brief.get("turn"), brief.get("graded")
