"""A confidence sequence for the mean of differences from -1 to 1.

It stays valid however often it is looked at. To test that the mean is under some value, bet on each
difference being under it. If the mean is not, the bets are fair at best, and by Ville's inequality
the wealth ever reaches 1/a with a chance of at most a. (Waudby-Smith and Ramdas, 2024.)
"""

import math
from collections import Counter

# The share of its wealth that each bettor risks. Small ones suit small gaps amid much noise.
_STAKES = (0.03, 0.07, 0.15, 0.3, 0.5, 0.7, 0.9)
_HALVINGS = 20


class Differences:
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
