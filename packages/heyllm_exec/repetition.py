"""Folds a case's attempts into one outcome under its `passRate`.

An attempt that could not be checked counts neither way. The case is unverified only if such
attempts could have tipped it.
"""

import math
from dataclasses import replace

from heyllm_core.stream.records import Failure, Status
from heyllm_exec.outcome import Outcome


def needed(repeat: int, pass_rate: float) -> int:
    return max(1, math.ceil(repeat * pass_rate - 1e-9))


def fold(attempts: list[Outcome], repeat: int, pass_rate: float) -> Outcome:
    """`attempts` may be fewer than `repeat`; the missing ones are unverified."""
    passes, fails = (sum(a.status == s for a in attempts) for s in (Status.PASS, Status.FAIL))
    need = needed(repeat, pass_rate)
    if passes >= need:
        status = Status.PASS
    else:
        status = Status.FAIL if repeat - fails < need else Status.UNVERIFIED
    records = [
        (attempt.attempts[0] if attempt.attempts else {})
        | {"status": attempt.status, "failures": [f.record() for f in attempt.failures]}
        for attempt in attempts
    ]
    if status == Status.PASS:
        return Outcome(status, [], records)
    failures = next(attempt.failures for attempt in attempts if attempt.status == status)
    if repeat > 1:
        tally = Failure("passRate", f"{passes} of {repeat} attempts passed; {need} must")
        if unknown := repeat - passes - fails:
            tally = replace(tally, message=f"{tally.message} ({unknown} could not be checked)")
        failures = [*failures, tally]
    return Outcome(status, failures, records)
