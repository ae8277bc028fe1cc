"""Wald's sequential test between two known pass rates."""

import math

from heyllm_core.probing.trials import Undecided
from heyllm_core.statistics import Tally

_LEAST_GAP = 0.08
_MOST_PROBES = 400
_LIKELY, _SURE = math.log(50), math.log(500)  # odds that one rate fits better than the other


def rate_of(tally: Tally) -> float:
    return (tally[0] + 1) / (sum(tally) + 2)


def is_bad(good: float, bad: float, tally: Tally, *, surely: bool) -> bool | None:
    """None while it takes more probes. May raise Undecided."""
    if good - bad < _LEAST_GAP:
        raise Undecided("the fall is too small to trace to one edit")
    passes, failures = tally
    lead = passes * math.log(bad / good) + failures * math.log((1 - bad) / (1 - good))
    if abs(lead) >= (_SURE if surely else _LIKELY):
        return lead > 0
    if passes + failures >= _MOST_PROBES:
        raise Undecided(f"{_MOST_PROBES} probes did not decide a step")
    return None
