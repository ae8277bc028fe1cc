"""Runs one case and words its result. Whatever goes wrong inside, there is a result."""

import time
from collections.abc import Iterable

from heyllm_core.cli.lifecycle import describe_bug
from heyllm_core.errors import CaseError, Unverified
from heyllm_core.providers.budget import Meter
from heyllm_core.providers.types import Usage
from heyllm_core.stream.records import Record
from heyllm_core.text import secrets
from heyllm_exec import kinds
from heyllm_exec.context import Context, Session
from heyllm_exec.outcome import Outcome
from heyllm_exec.resolve import resolve


def run_case(case: Record, session: Session) -> tuple[Record, Iterable[tuple[str, str]]]:
    """The result, and the level and message of each notice."""
    started = time.monotonic()
    context = Context(case, session, Meter(session.budget))
    resolved = None
    try:
        masked = {key: case.get(key, {}) for key in ("spec", "layer", "providers")}
        context.case = case | secrets.restore(masked, context.environment.get)
        resolved = resolve(context)
        outcome = kinds.runner(case["kind"])(resolved, context)
    except CaseError as error:
        outcome = Outcome.of_error(error)
    except Exception as error:
        outcome = Outcome.of_error(Unverified(describe_bug(error)))
    session.saved.publish(case["id"], context.saves)
    session.unmetered |= bool(context.meter.usage.unmetered)
    result = result_of(case, outcome, context.meter.usage)
    if resolved is not None:
        result["resolved"] = resolved
    result["durationMs"] = round((time.monotonic() - started) * 1000)
    return result, context.notices


def result_of(case: Record, outcome: Outcome, usage: Usage | None = None) -> Record:
    return {
        "type": "result",
        "id": case["id"],
        "name": case["name"],
        "tags": case.get("tags", []),
        "status": outcome.status,
        "cached": False,
        **({"reason": outcome.reason} if outcome.reason else {}),
        "failures": [failure.record() for failure in outcome.failures],
        "attempts": outcome.attempts,
        "usage": (usage or Usage()).record(),
        "case": case,
    }
