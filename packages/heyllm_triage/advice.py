"""What to do about a flaky case. A setting that would hide a regression is never advised."""

import math

from heyllm_core import statistics
from heyllm_core.experiments.sequential import total
from heyllm_core.model.triage import EvidenceRecord
from heyllm_core.statistics import Tally

_HOLDS = 0.95  # how often the advised setting must pass, at the cautious rate
_BROKEN_RATE, _FOOLED = 0.05, 0.1  # and how seldom it may pass once the case is broken
_MOST_REPEATS = 40
_FEWEST_OLD_FAILURES = 2
_MOST_LEAD = 0.1  # of the old version's rate over today's


def rate_of(probes: Tally) -> EvidenceRecord:
    rate = statistics.proportion(probes[0], sum(probes))
    return {"rate": round(rate.value, 3), "interval": [round(rate.low, 3), round(rate.high, 3)]}


def setting_for(old: Tally, today: Tally) -> EvidenceRecord:
    """A `repeat` and `passRate`, if the old version is shown to be as flaky as today's."""
    if old[1] < _FEWEST_OLD_FAILURES or old[0] / sum(old) > today[0] / sum(today) + _MOST_LEAD:
        return {}
    both = total([old, today])
    rate = statistics.proportion(both[0], sum(both))
    # Few probes leave a wide interval, so plan for a rate well under the one that was seen.
    cautious = (rate.value + rate.low) / 2
    for repeat in range(2, _MOST_REPEATS + 1):
        for need in range(repeat, math.ceil(repeat / 2) - 1, -1):
            if (
                statistics.at_least(need, repeat, cautious) >= _HOLDS
                and statistics.at_least(need, repeat, _BROKEN_RATE) <= _FOOLED
            ):
                return {"repeat": repeat, "passRate": math.floor(100 * need / repeat) / 100}
    return {}
