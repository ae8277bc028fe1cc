"""The pass rate, or one metric, on both sides; and what the pairs so far show of it."""

import enum
import math
from collections import Counter

from heyllm_core.model.values import JsonObject

PASS_RATE = "pass_rate"
# The share of its wealth that each bettor risks. Small ones suit small gaps amid much noise.
_STAKES = (0.03, 0.07, 0.15, 0.3, 0.5, 0.7, 0.9)
_HALVINGS = 20
_ERROR_A_SIDE = 0.025
_PROMISING = math.log(3)
_FEWEST_OF_A_LAYER = 20  # pairs
_MOST_UNSCORED = 30  # pairs, after which a metric that has had no value is given up


class Differences:
    """A confidence sequence for the mean of differences from -1 to 1.

    It stays valid however often it is looked at. To test that the mean is under some value, bet
    on each difference being under it. If the mean is not, the bets are fair at best, and by
    Ville's inequality the wealth ever reaches 1/a with a chance of at most a. (Waudby-Smith and
    Ramdas, 2024.)
    """

    def __init__(self) -> None:
        self._counts: Counter[float] = Counter()

    def add(self, difference: float) -> None:
        self._counts[round(difference, 3)] += 1

    def evidence_under(self, mean: float) -> float:
        """The logarithm of the wealth, averaged over the bettors."""
        if mean >= 1:
            return math.inf if self._counts else 0.0
        logs = [
            sum(
                times * math.log(1 - stake * (difference - mean) / (1 - mean))
                for difference, times in self._counts.items()
            )
            for stake in _STAKES
        ]
        most = max(logs)
        return most + math.log(sum(math.exp(each - most) for each in logs) / len(logs))

    def upper_bound(self, bar: float) -> float:
        """The least mean that the evidence, at this `bar`, shows the true one to be under."""
        low, high = -1.0, 1.0
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            low, high = (low, middle) if self.evidence_under(middle) >= bar else (middle, high)
        return high


class Answer(enum.StrEnum):
    WORSE = "worse"
    BETTER = "better"
    NO_WORSE = "no-worse"
    UNDECIDED = "undecided"


class Series:
    def __init__(self, margin: float, among: int = 1) -> None:
        """`among` is the number of series that could each raise an alarm."""
        self.answer = Answer.UNDECIDED
        self.is_open = True
        self.pairs = 0
        self._margin = margin
        self._bar = math.log(among / _ERROR_A_SIDE)
        self._gains, self._losses = Differences(), Differences()
        self._values: tuple[list[float], list[float]] = [], []
        self._unscored = 0
        self._no_worse_at = 0

    def add(self, old: float | None, new: float | None) -> None:
        """None could not be checked. It counts against whichever claim is being tested."""
        self.pairs += 1
        self._gains.add((1 if new is None else new) - (old or 0))
        self._losses.add((1 if old is None else old) - (new or 0))
        if old is not None and new is not None:
            self._values[0].append(old)
            self._values[1].append(new)

    def skip(self) -> None:
        """A side failed before the judge was asked, which the pass rate has counted."""
        self._unscored += 1

    def look(self) -> None:
        better = self._losses.evidence_under(0)
        if self._gains.evidence_under(0) >= self._bar:
            self.answer, self.is_open = Answer.WORSE, False
        elif better >= self._bar:
            self.answer, self.is_open = Answer.BETTER, False
        elif self._no_worse_at or self._losses.evidence_under(self._margin) >= self._bar:
            self._no_worse_at = self._no_worse_at or self.pairs
            # A gain is shown to be no loss first. It is worth as many pairs again to say more.
            self.answer = Answer.NO_WORSE
            self.is_open = better >= _PROMISING and self.pairs < 2 * self._no_worse_at
        elif not self.pairs and self._unscored >= _MOST_UNSCORED:
            self.is_open = False

    @property
    def is_zero_on_both_sides(self) -> bool:
        return not any(self._values[0] + self._values[1])

    def record(self) -> JsonObject:
        record: JsonObject = {"answer": self.answer.value, "pairs": self.pairs}
        if not self._values[0]:
            return record | dict.fromkeys(("old", "new", "difference", "interval"))
        old, new = (math.fsum(side) / len(side) for side in self._values)
        low, high = -self._losses.upper_bound(self._bar), self._gains.upper_bound(self._bar)
        low = max(low, -self._margin) if self._no_worse_at and high >= 0 else low
        figures = {"old": old, "new": new, "difference": new - old}
        record |= {name: round(value, 4) for name, value in figures.items()}
        return record | {"interval": [round(low, 4), round(high, 4)]}


class Alarm(Series):
    """The pass rate of one layer, which a larger one could hide. It can only say WORSE."""

    def look(self) -> None:
        evidence = self._gains.evidence_under(-self._margin)
        if evidence >= self._bar:
            self.answer, self.is_open = Answer.WORSE, False
        else:
            self.is_open = self.pairs < _FEWEST_OF_A_LAYER or evidence >= _PROMISING
