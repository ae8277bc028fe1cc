"""After a drift in judged cases: was it the judge that moved, or the model?

The outputs that were frozen as passes are judged again. A steady judge passes them at least as
often as it passed new outputs then.
"""

import enum
from collections.abc import Sequence

from heyllm_core.probing.inference import tally_of_one, total
from heyllm_core.runtime.workers import Workers
from heyllm_core.statistics import paired_test
from heyllm_triage.pooling import falls
from heyllm_triage.pooling.member import NOTHING
from heyllm_triage.pooling.participant import Participant, ask_each

_MOST_JUDGED = 80
_SHARE_OF_NOISE = 1 / 3  # of the fall, which the frozen outputs may lose with a steady judge


class Drifter(enum.Enum):
    MODEL = enum.auto()
    JUDGE = enum.auto()
    EITHER = enum.auto()


def who_drifted(
    participants: Sequence[Participant], fall: float, bar: float, workers: Workers
) -> Drifter:
    standing = participants[0].standing
    if not standing.has_judge:
        return Drifter.MODEL
    if standing.today.kind.is_written(standing.today.spec):
        return Drifter.JUDGE
    sample = [p for p in participants if p.weight and sum(p.member.past)][:_MOST_JUDGED]
    asked = [(p, probe) for p in sample if (probe := p.frozen_output())]
    if not asked:
        return Drifter.MODEL  # Each red's own finding says that the judge is not ruled out.
    # A case that failed then has no frozen output. It counts as a pass, in the judge's favour.
    now = {p: tally_of_one(passed=True) for p in sample if not p.member.past[0]}
    now |= dict.fromkeys((p for p, _ in asked), NOTHING)
    for _ in range(2):
        for (participant, _), passed in zip(asked, ask_each(workers, asked), strict=True):
            if passed is None:
                return Drifter.EITHER
            now[participant] = total([now[participant], tally_of_one(passed)])
        if paired_test((p.member.past, tally) for p, tally in now.items()) < bar:
            return Drifter.JUDGE
        rates = falls.rates_between((p.member.past for p in now), now.values())
        if rates and rates.drop.value < fall * _SHARE_OF_NOISE:
            return Drifter.MODEL
    return Drifter.EITHER
