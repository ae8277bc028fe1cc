"""What heyllm-gate has found already. Triage builds on it, and never says otherwise."""

from heyllm_core.model.records import Result
from heyllm_core.model.results import layer_of, service_down_in
from heyllm_core.model.triage import EvidenceRecord, ProbeCount
from heyllm_core.model.weighing import Ruling, Trend, Weighing
from heyllm_core.statistics import Tally
from heyllm_triage import advice
from heyllm_triage.evidence import Evidence


class GateFindings:
    def __init__(self) -> None:
        self._asked: dict[str, ProbeCount] = {}
        self._trends: dict[str, set[str]] = {}

    def add(self, weighing: Weighing) -> None:
        self._asked |= weighing.get("asked", {})
        self._trends[weighing["layer"]] = {group["trend"] for group in weighing["groups"]}

    def spread(self, result: Result) -> Tally:
        """The probes that the case got as one of its layer, whether it was red or not."""
        return _tally(self._asked.get(result["id"]))

    def has_fallen(self, result: Result) -> bool:
        return Trend.FELL in self._trends.get(layer_of(result)["name"], ())

    def has_held(self, result: Result) -> bool:
        trends = self._trends.get(layer_of(result)["name"], set())
        return bool(trends) and trends <= {Trend.HELD, Trend.BETTER}


def own_probes(result: Result) -> Tally:
    return _tally(result["weighed"].get("again") if "weighed" in result else None)


def of_an_excused_red(result: Result) -> tuple[Evidence, EvidenceRecord]:
    figures, weighed = EvidenceRecord(), result.get("weighed")
    if weighed and "usual" in weighed:
        figures["usual"] = weighed["usual"]
    if weighed and "again" in weighed:
        figures |= advice.rate_of(own_probes(result)) | {"current": weighed["again"]}
    evidence = Evidence(ruling=Ruling(result["excused"]), is_certain=False)
    evidence.gate_said = weighed["reason"] if weighed else "the gate has excused it"
    evidence.outage = service_down_in(result)
    return evidence, figures


def _tally(probes: ProbeCount | None) -> Tally:
    return (probes["passes"], probes["probes"] - probes["passes"]) if probes else (0, 0)
