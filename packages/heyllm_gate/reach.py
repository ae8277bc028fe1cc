"""How large a fall of a group the rule could have missed.

It is the smallest fall of all rates that is caught four times in five. The estimate treats the
cases as alike, which errs on the large side; the benchmark checks it against the rule itself.
"""

import math
from statistics import NormalDist

from heyllm_core.experiments import falls
from heyllm_core.statistics import at_least
from heyllm_gate.members import Group, mean_rate, smoothed
from heyllm_gate.rule import RULED_OUT, most_probes, sought_rate

_MOST_MISSED = 0.16  # under a fifth, since it is an estimate
_STEPS = 100


def could_miss(group: Group, *, can_ask_again: bool) -> float | None:
    """In the rate of the cases that were asked live. None if even the largest fall could be."""
    live = [member for member in group.members if sum(member.seen)]
    recorded = sum(sum(member.usual) for member in live)
    if not (rate := mean_rate(member.usual for member in live)):
        return None
    usual, in_the_run = smoothed(rate, recorded), sum(sum(member.seen) for member in live)
    bar = math.sqrt(2 * math.log(len(falls.OF_A_GROUP) / 2 / group.alpha))
    sought = sought_rate(usual)
    able = [member for member in live if not member.is_known]
    for step in range(1, _STEPS):
        share = step / _STEPS
        fallen = usual * (1 - share)
        missed = _unshown(usual, fallen, recorded, in_the_run, bar)
        if can_ask_again and fallen <= sought:
            # The run has no red, or the asking ends too soon, or all its probes show too little.
            no_red = math.prod(at_least(m.need, m.repeat, fallen) for m in able)
            too_soon = RULED_OUT ** (2 * (usual - fallen) / (usual - sought) - 1)
            attempts = in_the_run + most_probes(len(live))
            late = no_red + too_soon + _unshown(usual, fallen, recorded, attempts, bar)
            missed = min(missed, late)
        if missed <= _MOST_MISSED:
            return rate * share
    return None


def _unshown(usual: float, fallen: float, then: int, now: int, bar: float) -> float:
    """How often so many attempts leave that fall under the bar, which is in standard errors."""
    both = (usual * then + fallen * now) / (then + now)
    by_chance = math.sqrt(both * (1 - both) * (1 / then + 1 / now))
    spread = math.sqrt(usual * (1 - usual) / then + fallen * (1 - fallen) / now)
    # One more failure is needed than the normal curve says, since counts are whole and skewed.
    return NormalDist(usual - fallen, spread).cdf(bar * by_chance + 1 / min(then, now))
