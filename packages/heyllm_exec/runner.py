"""Runs one case and words its result. Whatever goes wrong inside, there is a result."""

import time

from heyllm_core.cli.lifecycle import describe_bug
from heyllm_core.errors import CaseError, Refusal, Unverified
from heyllm_core.providers.types import Usage
from heyllm_core.stream.records import DRY_RUN, Record, Status
from heyllm_exec import kinds
from heyllm_exec.context import Context
from heyllm_exec.outcome import Outcome
from heyllm_exec.resolve import resolve, with_cells


def run_case(context: Context) -> Record:
    started = time.monotonic()
    case, resolved = context.case, None
    try:
        probing = context.session.options.probe
        given = context.environment.restore(case.get("resolved")) if probing else None
        resolved = context.resolved = with_cells(case, resolve(context) if given is None else given)
        outcome = _stand_in(context) or kinds.runner(case["kind"])(resolved, context)
    except CaseError as error:
        outcome = Outcome.of_error(error)
    except Refusal:
        raise
    except Exception as error:
        outcome = Outcome.of_error(Unverified(describe_bug(error)))
    context.session.saved.publish(case["id"], context.saves)
    outcome.reason = outcome.reason or context.reason
    result = result_of(case, outcome, context.meter.usage)
    if resolved is not None:
        result["resolved"] = resolved
    result["durationMs"] = round((time.monotonic() - started) * 1000)
    return result


def _stand_in(context: Context) -> Outcome | None:
    """A probe may ask only for its resolved inputs, or bring what is to be judged."""
    case, options = context.case, context.session.options
    if options.dry_run or (options.probe and case.get("dryRun")):
        return Outcome(Status.SKIPPED, reason=DRY_RUN)
    if options.probe and "briefs" in case:
        return Outcome.of([], context.environment.restore(case["briefs"]))
    return None


def result_of(case: Record, outcome: Outcome, usage: Usage | None = None) -> Record:
    return {
        "type": "result",
        "id": case["id"],
        "name": case["name"],
        "tags": case.get("tags", []),
        "status": outcome.status,
        "cached": outcome.cached,
        **({"reason": outcome.reason} if outcome.reason else {}),
        "failures": [failure.record() for failure in outcome.failures],
        "attempts": outcome.attempts,
        "usage": (usage or Usage()).record(),
        **outcome.fields,
        "case": case,
    }
