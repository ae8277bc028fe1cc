"""Corrects one rate, or refuses to.

the labels                                              what happens
hold 10 or more that were drawn at random from it       PPI++, on those alone
are any others                                          Rogan and Gladen's correction
do not show the judge to be better than chance          it is refused
give a rate that lies wholly outside 0 to 1             it is refused
leave nearly any rate possible                          it is refused
"""

import bisect
import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

from heyllm_core import statistics
from heyllm_core.model.values import JsonObject
from heyllm_core.statistics import Z_95, Estimate
from heyllm_core.text.display import count

_UNKNOWN = Estimate(0.5, 0.0, 1.0)
PPI, ROGAN_GLADEN = "ppi++", "rogan-gladen"
FEWEST_DRAWN = 10
_ENOUGH_TO_TELL = 5  # labels of each verdict, to tell whether a judge is better than chance
_WIDEST = 0.8  # No gate should pass on the middle of a wider interval.
_MOST_LABELS = 100_000


class Confusion(NamedTuple):
    """How many labelled replies fall in each corner. The person's verdict counts as true."""

    true_passes: float
    false_passes: float
    false_fails: float
    true_fails: float

    @classmethod
    def of(cls, pairs: Iterable[tuple[bool, bool]]) -> Self:
        """Each pair is the person's verdict and then the judge's."""
        n = Counter(pairs)
        return cls(n[True, True], n[False, True], n[True, False], n[False, False])

    @property
    def good(self) -> float:
        return self.true_passes + self.false_fails

    @property
    def bad(self) -> float:
        return self.false_passes + self.true_fails

    @property
    def size(self) -> float:
        return self.good + self.bad

    def scaled_to(self, size: int) -> "Confusion":
        return Confusion(*(cell * size / self.size for cell in self))


def _skill_of(labels: Confusion) -> Estimate:
    """Youden's J: how much more often the judge passes good replies than bad ones."""
    return statistics.difference(
        _share(labels.true_passes, labels.good), _share(labels.false_passes, labels.bad)
    )


def prediction_powered(passes: int, total: int, labels: Confusion) -> Estimate:
    """PPI++, for labels that are a random sample of the `total` replies.

    With verdicts of pass and fail, the best weight for the judge is how much more often people
    pass what it passed than what it failed. The usual normal interval is too narrow when a corner
    holds few labels, so this one joins a Wilson interval for each of the judge's two verdicts.
    """
    judged = statistics.proportion(passes, total)
    passed = labels.true_passes + labels.false_passes
    among_passed = _share(labels.true_passes, passed)
    among_failed = _share(labels.false_fails, labels.size - passed)
    has_both = 0 < passed < labels.size
    weight = max(0.0, among_passed.value - among_failed.value) if has_both else 0.0
    value = labels.good / labels.size + weight * (judged.value - passed / labels.size)

    parts = [(judged.value, among_passed), (1 - judged.value, among_failed)]
    centre = sum(share * rate.value for share, rate in parts)
    parts.append((weight, judged))
    below = math.hypot(*(share * (rate.value - rate.low) for share, rate in parts))
    above = math.hypot(*(share * (rate.high - rate.value) for share, rate in parts))
    return Estimate(value, min(value, centre - below), max(value, centre + above))


def rogan_gladen(passes: int, total: int, labels: Confusion) -> Estimate:
    """For labels of any other replies. It may lie outside 0 to 1, and needs a `skill` above 0.

    The interval is Lang and Reiczigel's, as in arXiv 2511.21140. It allows for the sampling error
    of the run and of the labels, after adding a few observations to each. We widen it where one
    verdict has few labels.
    """
    value = (passes / total - labels.false_passes / labels.bad) / _skill_of(labels).value

    size, good, bad = total + Z_95**2, labels.good + 2, labels.bad + 2
    judged = (passes + Z_95**2 / 2) / size
    sensitivity, specificity = (labels.true_passes + 1) / good, (labels.true_fails + 1) / bad
    gap = sensitivity + specificity - 1
    rate = (judged + specificity - 1) / gap
    of_good = sensitivity * (1 - sensitivity) / good
    of_bad = specificity * (1 - specificity) / bad
    centre = rate + 2 * Z_95**2 * (rate * of_good - (1 - rate) * of_bad)
    variance = judged * (1 - judged) / size + rate**2 * of_good + (1 - rate) ** 2 * of_bad
    # Student's t, to first order. Few labels show a judge's skill only when they flatter it.
    quantile = Z_95 + (Z_95**3 + Z_95) / (4 * min(labels.good, labels.bad))
    reach = quantile * math.sqrt(variance) / gap
    return Estimate(value, min(value, centre - reach), max(value, centre + reach))


def among_all(judged: Estimate, cases: int, other_passes: int, others: int) -> Estimate:
    """The rate of a run in which the judge decided `cases`, and had no say in the `others`."""
    total = cases + others
    value = (judged.value * cases + other_passes) / total
    # Which cases fall to the judge, and how the others end, is a matter of chance too.
    spread = max(0.0, (judged.value**2 * cases + other_passes) / total - value**2)
    by_chance = Z_95 * math.sqrt(spread / total)
    below = math.hypot((judged.value - judged.low) * cases / total, by_chance)
    above = math.hypot((judged.high - judged.value) * cases / total, by_chance)
    return within_bounds(Estimate(value, value - below, value + above))


def within_bounds(estimate: Estimate) -> Estimate:
    return Estimate(*(min(1.0, max(0.0, number)) for number in estimate))


def _share(hits: float, total: float) -> Estimate:
    return statistics.proportion(hits, total) if total else _UNKNOWN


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
        estimator = prediction_powered if method == PPI else rogan_gladen
        return estimator(self.judged_passes, self.judged, labels)

    def _of_all(self, method: str, labels: Confusion) -> Estimate:
        alone = within_bounds(self._of_judged(method, labels))
        return among_all(alone, self.judged, self.other_passes, self.others)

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
    skill, fewest = _skill_of(labels), min(labels.good, labels.bad)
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
