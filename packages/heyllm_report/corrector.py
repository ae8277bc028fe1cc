"""Adds `corrected`, or the reason why there is none, to the figures of a run."""

from collections.abc import Sequence
from functools import cached_property

from heyllm_core.model.records import Calibration
from heyllm_core.model.values import JsonObject
from heyllm_core.text.display import count
from heyllm_report.correction import matching
from heyllm_report.correction.judged import Judged, Population
from heyllm_report.correction.rate import (
    FEWEST_DRAWN,
    PPI,
    ROGAN_GLADEN,
    Confusion,
    NotCorrected,
    Rate,
)
from heyllm_report.figures import PASS_RATE, Figures


class Corrector:
    def __init__(self, population: Population, calibrations: Sequence[Calibration]) -> None:
        self._population = population
        self._calibrations = calibrations

    def records(self, figures: Figures) -> dict[str, JsonObject]:
        records = figures.records()
        for name, record in records.items() if self._calibrations else ():
            record |= self._correction(name, figures.series[name].values)
        return records

    def _correction(self, name: str, values: dict[str, float]) -> JsonObject:
        cases = [self._population.cases[case] for case in values if case in self._population.cases]
        if name == PASS_RATE:
            applies = bool(cases or self._population.hidden)
        else:
            # A label is about a whole reply, so it speaks for an item only where that is alone.
            applies = bool(cases) and sum(c.only_item == name for c in cases) == len(values)
        if not applies:
            return {}
        passes = sum(judged.passed for judged in cases)
        other_passes = round(sum(values.values())) - passes
        rate = Rate(passes, len(cases), other_passes, len(values) - len(cases))
        try:
            return {"corrected": self._corrected(rate, cases)}
        except NotCorrected as reason:
            return {"notCorrected": str(reason)}

    def _corrected(self, rate: Rate, cases: list[Judged]) -> JsonObject:
        if hidden := self._population.hidden:
            raise NotCorrected(
                f"{count(hidden, 'pass', 'passes')} came without the reply that was judged; run "
                "without --changed-only, and keep `case`, `resolved` and `attempts` in the stream"
            )
        if self._population.has_twins:
            raise NotCorrected("several judged results have one id; report on each run apart")
        matched = self._matched
        remarks = list(matched.remarks)
        drawn = [(matched.drawn[c.case], c.passed) for c in cases if c.case in matched.drawn]
        if len(drawn) >= FEWEST_DRAWN:
            return rate.corrected(PPI, Confusion.of(drawn)) | {"remarks": remarks}
        own = matching.about(cases, matched.usable, self._population)
        matching.check_reach(own, cases)
        matching.check_choice(own, cases, self._population)
        remarks.append(
            f"fewer than {FEWEST_DRAWN} labels are a random sample of these replies, so this holds "
            "only if the judge errs here as it did on the labelled ones"
        )
        labels = Confusion.of((label["human"], label["judge"]) for label in own)
        return rate.corrected(ROGAN_GLADEN, labels) | {"remarks": remarks}

    @cached_property
    def _matched(self) -> matching.Matched:
        return matching.match(self._calibrations, self._population)
