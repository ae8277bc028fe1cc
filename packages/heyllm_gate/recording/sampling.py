"""How often `heyllm record` asks each case. These rules do no I/O."""

import math
from collections.abc import Mapping, Sequence

from heyllm_core.experiments.engine import Rule
from heyllm_core.experiments.sequential import total
from heyllm_gate.members import ENOUGH_TO_KNOW, Member
from heyllm_gate.rule import ask, is_out_of_reach

FEWEST, _MOST = 3, 15  # attempts of a case
_OF_A_LAYER = 150
_AT_ONCE = 1000  # probes, whose results are all in memory together


def attempts_for(cases: int) -> int:
    """For each of so many cases of one layer and model."""
    return min(_MOST, max(FEWEST, math.ceil(_OF_A_LAYER / cases)))


def fair_sample(wanted: Mapping[Member, int]) -> Rule[Member, None]:
    """Fills in `spread`. Its size does not depend on how it turns out, or the rate would be off."""
    while asked := [
        member
        for member, attempts in wanted.items()
        if not is_out_of_reach(member)
        for _ in range(attempts - sum(member.today))
    ]:
        yield from ask(asked[:_AT_ONCE], spread=True)


def further_sample(members: Sequence[Member]) -> Rule[Member, None]:
    """Fills in `own`. After a failure, a few attempts cannot tell bad luck from a bad case."""
    while asked := [
        member
        for member in members
        if member.today[1] and not is_out_of_reach(member)
        for _ in range(ENOUGH_TO_KNOW - sum(total([member.today, member.own])))
    ]:
        yield from ask(asked[:_AT_ONCE])
