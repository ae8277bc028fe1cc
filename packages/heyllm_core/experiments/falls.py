"""How strongly counts of passes show that cases fail more often than they did.

Each case is compared only with itself. Given all its failures, then and now, chance alone would
spread them evenly over its attempts, whatever its rate. The evidence is how much likelier the
counts are if its odds of failing have grown. Under chance that ratio averages 1, so it reaches
1 / alpha at most alpha of the time; and the ratios of cases, or of shards, multiply.
"""

import functools
import math
from collections import Counter
from collections.abc import Iterable, Sequence

from heyllm_core.statistics import Tally

# By how much the odds of failing may have grown. The evidence is the mean over these.
OF_A_GROUP = (1.5, 3, 6, 12, 48)
OF_ONE_CASE = (8, 40, 1e6)


def log_ratios(
    cases: Iterable[tuple[Tally, Tally]], factors: Sequence[float] = OF_A_GROUP
) -> list[float]:
    """One for each factor. Each case has its counts then and now."""
    alike = Counter(cases)
    return [
        math.fsum(times * _log_ratio(then, now, factor) for (then, now), times in alike.items())
        for factor in factors
    ]


def of_a_rise(cases: Iterable[tuple[Tally, Tally]]) -> list[float]:
    """The same for the odds of passing."""
    return log_ratios((then[::-1], now[::-1]) for then, now in cases)


def is_shown(logs: Sequence[float], alpha: float) -> bool:
    return _log_of_sum(logs) - math.log(len(logs)) >= -math.log(alpha)


@functools.lru_cache(maxsize=1 << 16)
def _log_ratio(then: Tally, now: Tally, factor: float) -> float:
    before, after, failures = sum(then), sum(now), then[1] + now[1]
    ways = [
        math.log(math.comb(after, late) * math.comb(before, failures - late))
        + late * math.log(factor)
        for late in range(max(0, failures - before), min(after, failures) + 1)
    ]
    by_chance = math.log(math.comb(before + after, failures))
    return now[1] * math.log(factor) - _log_of_sum(ways) + by_chance


def _log_of_sum(logs: Sequence[float]) -> float:
    most = max(logs)
    return most + math.log(math.fsum(math.exp(each - most) for each in logs))
