"""What to do about a flaky case."""

import math

from heyllm_core import statistics
from heyllm_core.model.triage import Evidence

_HOLDS = 0.95  # how often the advised setting must pass, at the cautious rate
_BROKEN_RATE, _FOOLED = 0.05, 0.1  # and how seldom it may pass once the case is broken
_MOST_REPEATS = 40


def rate_and_setting(passes: int, total: int) -> Evidence:
    rate = statistics.proportion(passes, total)
    found: Evidence = {
        "rate": round(rate.value, 3),
        "interval": [round(rate.low, 3), round(rate.high, 3)],
    }
    # Few probes leave a wide interval, so plan for a rate well under the one that was seen.
    cautious = (rate.value + rate.low) / 2
    for repeat in range(2, _MOST_REPEATS + 1):
        for need in range(repeat, 0, -1):
            if (
                _at_least(need, repeat, cautious) >= _HOLDS
                and _at_least(need, repeat, _BROKEN_RATE) <= _FOOLED
            ):
                return found | {"repeat": repeat, "passRate": math.floor(100 * need / repeat) / 100}
    return found


def _at_least(need: int, tries: int, rate: float) -> float:
    return sum(
        math.comb(tries, k) * rate**k * (1 - rate) ** (tries - k) for k in range(need, tries + 1)
    )
