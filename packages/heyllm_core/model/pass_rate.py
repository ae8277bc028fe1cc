"""Folds a case's attempts into one status under its `passRate`.

An attempt that is pending, unverified or inconclusive counts neither way. The case takes such a
status only if those attempts could have tipped it.
"""

import math
from collections import Counter

from heyllm_core.model.attempts import Attempt
from heyllm_core.model.failure import Failure, FailureRecord
from heyllm_core.model.status import Status
from heyllm_core.model.values import Spec


def needed(spec: Spec) -> int:
    """How many of a case's attempts must pass."""
    return max(1, math.ceil(float(spec.get("repeat", 1) * spec.get("passRate", 1)) - 1e-9))


def fold(attempts: list[Attempt], spec: Spec) -> tuple[Status, list[FailureRecord]]:
    """The case's status and failures. Attempts that were never made count as unverified."""
    repeat = spec.get("repeat", 1)
    if repeat == 1 and attempts[0]["status"] == Status.PASS:
        return Status.PASS, []
    need = needed(spec)
    counts = Counter(attempt["status"] for attempt in attempts)
    passes, fails = counts[Status.PASS], counts[Status.FAIL]
    if cut_off := [attempt for attempt in attempts if attempt.get("outOfBudget")]:
        return Status.UNVERIFIED, cut_off[0]["failures"]
    if repeat - fails < need:
        status = Status.FAIL
    elif counts[Status.PENDING]:
        return Status.PENDING, []
    elif passes >= need:
        raised = next((attempt for attempt in attempts if attempt.get("raised")), None)
        return (Status.UNVERIFIED, raised["failures"]) if raised else (Status.PASS, [])
    else:
        status = Status.UNVERIFIED if counts[Status.UNVERIFIED] else Status.INCONCLUSIVE
    failures: list[FailureRecord] = next(a["failures"] for a in attempts if a["status"] == status)
    if repeat == 1:
        return status, failures
    tally = f"{passes} of {repeat} attempts passed; {need} must"
    if unknown := repeat - passes - fails:
        tally += f" ({unknown} went unchecked)"
    return status, [*failures, Failure("passRate", tally).record()]


def unchecked_note(attempts: list[Attempt]) -> str | None:
    """What a reader should know about a case that passed without all of its attempts."""
    unchecked = [a for a in attempts if a["status"] in (Status.UNVERIFIED, Status.INCONCLUSIVE)]
    if not unchecked:
        return None
    cause = unchecked[0]["failures"][0]["message"]
    return f"passed, but {len(unchecked)} of {len(attempts)} attempts went unchecked: {cause}"
