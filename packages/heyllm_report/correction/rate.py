"""Corrects one rate, or refuses to.

the labels                                              what happens
hold 10 or more that were drawn at random from it       PPI++, on those alone
are any others                                          Rogan and Gladen's correction
do not show the judge to be better than chance          it is refused
give a rate that lies wholly outside 0 to 1             it is refused
leave nearly any rate possible                          it is refused
"""

import bisect
from dataclasses import dataclass

from heyllm_core.model.values import JsonObject
from heyllm_core.statistics import Estimate
from heyllm_core.text.display import count
from heyllm_report.correction import estimators
from heyllm_report.correction.estimators import Confusion

PPI, ROGAN_GLADEN = "ppi++", "rogan-gladen"
FEWEST_DRAWN = 10
_ENOUGH_TO_TELL = 5  # labels of each verdict, to tell whether a judge is better than chance
_WIDEST = 0.8  # No gate should pass on the middle of a wider interval.
_MOST_LABELS = 100_000


class NotCorrected(Exception):
    """Its message is the reason, for a person to read."""


@dataclass(frozen=True)
class Rate:
    """The cases behind a pass rate."""

    judged_passes: int
    judged: int
    other_passes: int = 0
    others: int = 0  # those that the judge did not decide, which stay as they are

    def estimate(self, method: str, labels: Confusion) -> Estimate:
        _check_skill(method, labels)
        alone = self._of_judged(method, labels)
        if alone.low >= 1 or alone.high <= 0:
            raise NotCorrected(
                f"the labels do not fit this run: the judge {_behaviour(labels)}, which cannot "
                f"give {self.judged_passes:,} passes in {self.judged:,}; label this run's sample"
            )
        if min(1, alone.high) - max(0, alone.low) > _WIDEST:
            raise NotCorrected(
                f"{count(int(labels.size), 'label')} and {count(self.judged, 'judged case')} leave "
                "nearly any rate possible; label this run's random sample, or run more cases"
            )
        return self._of_all(method, labels)

    def corrected(self, method: str, labels: Confusion) -> JsonObject:
        estimate = self.estimate(method, labels)
        return {
            "mean": estimate.value,
            "interval": [estimate.low, estimate.high],
            "method": method,
            "labels": int(labels.size),
            "judged": self.judged,
            "labelsToHalve": self._labels_to_halve(method, labels),
        }

    def _of_judged(self, method: str, labels: Confusion) -> Estimate:
        estimator = estimators.prediction_powered if method == PPI else estimators.rogan_gladen
        return estimator(self.judged_passes, self.judged, labels)

    def _of_all(self, method: str, labels: Confusion) -> Estimate:
        alone = estimators.within_bounds(self._of_judged(method, labels))
        return estimators.among_all(alone, self.judged, self.other_passes, self.others)

    def _labels_to_halve(self, method: str, labels: Confusion) -> int | None:
        """How many more it takes, if they fall as these did. None if only more cases would do."""

        def width(size: int) -> float:
            estimate = self._of_all(method, labels.scaled_to(size))
            return estimate.high - estimate.low

        now = int(labels.size)
        sizes = range(now, (self.judged if method == PPI else _MOST_LABELS) + 1)
        wanted = width(now) / 2
        more = bisect.bisect_left(sizes, True, key=lambda size: width(size) <= wanted)
        return more if more < len(sizes) else None


def _check_skill(method: str, labels: Confusion) -> None:
    skill, fewest = estimators.skill(labels), min(labels.good, labels.bad)
    if method == PPI and fewest < _ENOUGH_TO_TELL and (not fewest or skill.value > 0):
        return  # PPI++ holds for any judge, so it needs no proof of skill where none can be had.
    if not fewest:
        lacking = "fail" if labels.good else "pass"
        raise NotCorrected(f"no label says {lacking}, so the judge's errors cannot be measured")
    if skill.low <= 0:
        advice = "label more replies, or " if skill.value > 0 else ""
        raise NotCorrected(
            f"on {count(int(labels.size), 'label')} the judge is no better than chance: it "
            f"{_behaviour(labels)}; {advice}mend the rubric or the judge"
        )


def _behaviour(labels: Confusion) -> str:
    return (
        f"passed {labels.true_passes:,} of {labels.good:,} good replies and "
        f"{labels.false_passes:,} of {labels.bad:,} bad ones"
    )


def describe(corrected: JsonObject) -> str:
    low, high = corrected["interval"]
    labels = count(corrected["labels"], "random label" if corrected["method"] == PPI else "label")
    method = "PPI++" if corrected["method"] == PPI else "Rogan-Gladen"
    return f"{corrected['mean']:.3f} (95% interval {low:.2f} to {high:.2f}; {method} on {labels})"


def advice(corrected: JsonObject) -> str:
    if corrected["labelsToHalve"] is None:
        return "halving the interval takes more cases, not only more labels"
    return f"about {count(corrected['labelsToHalve'], 'more label')} would halve the interval"
