"""Counts results as they go by, without keeping them."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from heyllm_core.model.cases import Case, GateValues, LayerRecord
from heyllm_core.model.records import Calibration, Record, Result, is_error
from heyllm_core.model.results import case_of, layer_of
from heyllm_core.model.status import RED, Status
from heyllm_core.model.usage import Usage
from heyllm_core.model.values import JsonObject
from heyllm_report.attention import Attention
from heyllm_report.correction.judged import Population
from heyllm_report.corrector import Corrector
from heyllm_report.coverage import Coverage
from heyllm_report.figures import Figures, Repeats
from heyllm_report.findings import Findings
from heyllm_report.model_comparison import ModelComparisons


@dataclass
class LayerTally:
    name: str
    kind: str
    gate: bool
    statuses: Counter[str] = field(default_factory=Counter)
    # Passes that say nothing about today's model, and so are counted apart.
    cached: int = 0
    replayed: int = 0  # These ran, on recorded calls.
    halted_by: str = ""

    @property
    def red(self) -> int:
        return sum(self.statuses[status] for status in RED)


@dataclass
class Tally:
    figures: Figures = field(default_factory=Figures)
    model_comparisons: ModelComparisons = field(default_factory=ModelComparisons)
    coverage: Coverage = field(default_factory=Coverage)
    findings: Findings = field(default_factory=Findings)
    repeats: Repeats = field(default_factory=Repeats)
    calibrations: list[Calibration] = field(default_factory=list)
    population: Population = field(default_factory=Population)
    attention: Attention = field(default_factory=Attention)
    gate_settings: list[GateValues | None] = field(default_factory=list)  # each distinct one
    gated_case: Case | None = None  # the first whose settings have eval gates
    roots_with_apps: set[str] = field(default_factory=set)  # projects that run code of their own
    layers: dict[tuple[str, bool], LayerTally] = field(default_factory=dict)
    causes: Counter[str] = field(default_factory=Counter)
    usage: Usage = field(default_factory=Usage)
    probe_usage: Usage = field(default_factory=Usage)  # its share of `usage`
    simulator_usage: Usage = field(default_factory=Usage)
    notices: dict[tuple[str, str], list[str]] = field(default_factory=dict)  # the cases of each

    @cached_property
    def metrics(self) -> dict[str, JsonObject]:
        """Ask only once the stream has ended, and likewise for `comparisons`."""
        return self._corrector.records(self.figures)

    @cached_property
    def comparisons(self) -> list[JsonObject]:
        return self.model_comparisons.records(self._corrector)

    @cached_property
    def _corrector(self) -> Corrector:
        return Corrector(self.population, self.calibrations)

    @property
    def statuses(self) -> Counter[str]:
        return sum((layer.statuses for layer in self.layers.values()), Counter())

    @property
    def is_idle(self) -> bool:
        return self.statuses.keys() <= {Status.SKIPPED}

    @property
    def spent(self) -> Usage:
        return self.usage + self.simulator_usage

    @property
    def cached(self) -> int:
        return sum(layer.cached for layer in self.layers.values())

    @property
    def replayed(self) -> int:
        return sum(layer.replayed for layer in self.layers.values())

    def layer(self, layer: LayerRecord) -> LayerTally:
        # Merged suites may use one name for a gated and a warn-only layer.
        key = layer["name"], layer["gate"]
        if key not in self.layers:
            self.layers[key] = LayerTally(layer["name"], str(layer.get("kind", "")), layer["gate"])
        return self.layers[key]

    def add(self, record: Record) -> None:
        if record["type"] == "start":
            for layer in record.get("layers", ()):
                self.layer(layer)
        elif record["type"] == "notice" and not is_error(record):
            cases = self.notices.setdefault((record["level"], record["message"]), [])
            cases += [str(record["id"])] if "id" in record else []
        elif record["type"] == "result":
            self._add_result(record)
        elif record["type"] in ("mutant", "prompt"):
            self.coverage.add(record)
            self.probe_usage += Usage.from_record(record.get("usage"))
            self.usage += Usage.from_record(record.get("usage"))
        elif record["type"] == "calibration":
            if record not in self.calibrations:  # Each shard may bring the same one.
                self.calibrations.append(record)
            self.usage += Usage.from_record(record.get("usage"))

    def _add_result(self, result: Result) -> None:
        layer = self.layer(layer_of(result))
        layer.statuses[result["status"]] += 1
        if result["status"] == Status.PASS:
            layer.replayed += result.get("replayed", False)
            layer.cached += result.get("cached", False) and not result.get("replayed")
        if result["status"] == Status.HALTED:
            layer.halted_by = str(result.get("reason", ""))
        self.figures.add(result)
        self.model_comparisons.add(result)
        self.findings.add(result)
        self.repeats.add(result)
        self.population.add(result)
        self.attention.add(result)
        if "reports" in (case := case_of(result)).get("suite", {}) and "root" in case:
            self.roots_with_apps.add(case["root"])
        gates = case_of(result).get("settings", {}).get("gates")
        if gates and self.gated_case is None:
            self.gated_case = result["case"]
        if gates not in self.gate_settings:
            self.gate_settings.append(gates)
        if triage := result.get("triage"):
            self.causes[triage["verdict"]] += 1
            self.usage += Usage.from_record(triage.get("usage"))
            self.probe_usage += Usage.from_record(triage.get("usage"))
        self.usage += Usage.from_record(result.get("usage"))
        if "simulatorUsage" in result:
            self.simulator_usage += Usage.from_record(result["simulatorUsage"])
