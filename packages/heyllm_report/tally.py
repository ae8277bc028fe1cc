"""Counts results as they go by, without keeping them."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from heyllm_core.model.cases import Case, GateValues, LayerRecord, gate_in_words
from heyllm_core.model.records import Calibration, Record, Result, is_error
from heyllm_core.model.results import case_of, layer_of
from heyllm_core.model.status import RED, Status
from heyllm_core.model.usage import Usage
from heyllm_core.model.values import JsonObject
from heyllm_core.model.weighing import Ruling, Trend
from heyllm_report.attention import Attention
from heyllm_report.correction.judged import Population
from heyllm_report.corrector import Corrector
from heyllm_report.coverage import Coverage
from heyllm_report.figures import Figures, Repeats
from heyllm_report.findings import Findings
from heyllm_report.model_comparison import ModelComparisons
from heyllm_report.standing import Weight, overruled, weight_of
from heyllm_report.weighings import WeighedLayer

_NOT_BLOCKING = (Weight.EXCUSED, Weight.UNRECORDED)
_NOT_ASKED_AGAIN = "no case of its layer passed, and the pipe has no heyllm-gate to ask again"


@dataclass
class LayerTally:
    name: str
    kind: str
    gating: dict[str, bool]  # `gate`, and `auto` if it is
    statuses: Counter[str] = field(default_factory=Counter)
    # Passes that say nothing about today's model, and so are counted apart.
    cached: int = 0
    replayed: int = 0  # These ran, on recorded calls.
    halted_by: str = ""
    example: Result | None = None  # its first result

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
    layers: dict[tuple[str, str], LayerTally] = field(default_factory=dict)
    causes: Counter[str] = field(default_factory=Counter)
    usage: Usage = field(default_factory=Usage)
    probe_usage: Usage = field(default_factory=Usage)  # its share of `usage`
    simulator_usage: Usage = field(default_factory=Usage)
    notices: dict[tuple[str, str], list[str]] = field(default_factory=dict)  # the cases of each
    weighings: dict[tuple[str, str], WeighedLayer] = field(default_factory=dict)  # by suite too
    against: str = ""  # the git ref
    accepted: dict[str, str] = field(default_factory=dict)  # by id: what the branch changed
    accepted_falls: dict[str, None] = field(default_factory=dict)  # of cases and of layers
    _suite: str = ""  # of the run that is being read
    _overruled: dict[str, tuple[Ruling, str]] = field(default_factory=dict)  # by layer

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
        key = layer["name"], gate_in_words(layer)
        if key not in self.layers:
            gating = {"gate": layer["gate"]} | ({"auto": True} if layer.get("auto") else {})
            self.layers[key] = LayerTally(layer["name"], str(layer.get("kind", "")), gating)
        return self.layers[key]

    def add(self, record: Record) -> None:
        if record["type"] == "start":
            self._suite = record.get("suite", "")
            if against := record.get("against"):
                self.against = against["ref"]
                self.accepted |= {each["id"]: each["change"] for each in against["accepted"]}
                self.accepted_falls |= dict.fromkeys(against["falls"])
            for layer in record.get("layers", ()):
                self.layer(layer)
        elif record["type"] == "weighing":
            key = self._suite, record["layer"]
            self.weighings.setdefault(key, WeighedLayer(record["layer"])).parts.append(record)
            self.probe_usage += Usage.from_record(record.get("usage"))
            self.usage += Usage.from_record(record.get("usage"))
        elif record["type"] == "notice" and not is_error(record):
            cases = self.notices.setdefault((record["level"], record["message"]), [])
            cases += [str(record["id"])] if "id" in record else []
        elif record["type"] == "result":
            self._add_result(record)
            if record.get("checksChanged"):
                self.accepted.setdefault(record["id"], "its checks changed")
        elif record["type"] in ("mutant", "prompt"):
            self.coverage.add(record)
            self.probe_usage += Usage.from_record(record.get("usage"))
            self.usage += Usage.from_record(record.get("usage"))
        elif record["type"] == "calibration":
            if record not in self.calibrations:  # Each shard may bring the same one.
                self.calibrations.append(record)
            self.usage += Usage.from_record(record.get("usage"))

    def close(self, *, is_one_shard: bool) -> None:
        """Applies what only the whole of a layer shows. Call it once the stream has ended."""
        weighed = {layer.name: layer for layer in self.weighings.values()}
        for layer in (each for each in self.layers.values() if "auto" in each.gating):
            found = weighed.get(layer.name)
            is_all_red = layer.red == layer.statuses.total() - layer.statuses[Status.SKIPPED]
            if is_all_red and found and found.none_passes and not is_one_shard:
                self._overruled[layer.name] = Ruling.NONE_PASSES, "no case of its layer passes"
            elif is_all_red and not found:
                self._overruled[layer.name] = Ruling.OPEN, _NOT_ASKED_AGAIN
            elif found and found.groups_that(Trend.FELL) and len(found.parts) > 1:
                self._overruled[layer.name] = Ruling.LAYER_FELL, "its layer fell, over all shards"
        self.attention.regroup(self.with_all_shards)

    def with_all_shards(self, result: Result) -> Result:
        """The result as it stands once the whole of its layer is known."""
        layer, weight = layer_of(result), weight_of(result)
        if layer["name"] not in self._overruled or weight not in _NOT_BLOCKING:
            return result
        ruling, reason = self._overruled[layer["name"]]
        if ruling is Ruling.LAYER_FELL and result.get("excused") == Ruling.KNOWN:
            return result
        return overruled(result, ruling, reason)

    def _add_result(self, result: Result) -> None:
        layer = self.layer(layer_of(result))
        layer.statuses[result["status"]] += 1
        layer.example = layer.example or result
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
