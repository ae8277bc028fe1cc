"""Shares out the reds of a pool among the falls that its study has shown."""

from heyllm_core.probing.inference import Arm, Cause
from heyllm_triage.pooling.member import Member
from heyllm_triage.pooling.study import Study

_FEWEST_BROKEN = 3
_LEAST_SHARE_BROKEN = 0.02


def shared_cause(red: Member, study: Study) -> Cause | None:
    """That of a fall which the red is part of. After two, its own old version decides."""
    reading = study.reading
    if red.edit not in reading.guilty:
        return Cause.DRIFT if reading.drifted else None
    passes, failures = red.probes[Arm.OLD]
    has_drifted = reading.drifted and not reading.past_may_flatter
    return Cause.DRIFT if has_drifted and failures >= max(1, passes) else Cause.EDIT


def are_a_group(broken: int, cases: int) -> bool:
    """Whether this many cases, each shown to be broken by one cause, make one finding."""
    return broken >= max(_FEWEST_BROKEN, _LEAST_SHARE_BROKEN * cases)
