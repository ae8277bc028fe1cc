"""Learns which values in an app's requests are fresh on each run, as its calls are frozen.

The app runs once more on the answers that it has just got, and so reaches nothing outside.
"""

import contextlib
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from heyllm_core.errors import CaseError
from heyllm_core.exchange import varying
from heyllm_core.exchange.likest import LikestAnswers
from heyllm_core.kinds.repeating import as_it_ran, may_probe
from heyllm_core.model.calls import Recording, is_to_a_service
from heyllm_core.store.personal import patterns_of
from heyllm_core.text.jsontext import as_text
from heyllm_exec.checkpoint import Outcome
from heyllm_exec.context import Context

_ONCE_MORE = (
    "your app was run once more, on its frozen calls, to learn which parts of its requests to "
    "services differ from run to run"
)


def mark_fresh_values(
    used: Sequence[Recording], outcome: Outcome, context: Context, rerun: Callable[[], object]
) -> None:
    """`used` are the recordings of the attempt that had this outcome."""
    if not any(map(is_to_a_service, used)) or not any("at" in each for each in used):
        return
    pairs: Sequence[tuple[Recording, Any]] = ()
    if _may_vary(used, context) and may_probe(as_it_ran(context.case, outcome.attempts)):
        pairs = _second_run(used, context, rerun)
    again = {id(recording): request for recording, request in pairs}
    assert context.cassette
    known = context.cassette.fresh_values
    mark([(each, again.get(id(each), each["request"])) for each in used], known)


def mark(pairs: Sequence[tuple[Recording, Any]], known: Iterable[str] = ()) -> None:
    for (recording, _), fresh in zip(pairs, varying.learnt(pairs, known), strict=True):
        if fresh and "at" in recording:  # One that was frozen before has its marks.
            recording["fresh"] = fresh


def _may_vary(used: Sequence[Recording], context: Context) -> bool:
    given = as_text([context.resolved, context.case.get("services")])
    for each in used:
        if is_to_a_service(each) and ("fresh" in each or varying.may_vary(each["request"], given)):
            return True
        given += as_text([each.get(key) for key in ("said", "text", "headers")])
    return False


def _second_run(
    used: Sequence[Recording], context: Context, rerun: Callable[[], object]
) -> list[tuple[Recording, Any]]:
    if any(varying.has_a_time(each["request"]) for each in used if is_to_a_service(each)):
        time.sleep(1 - time.time() % 1)  # What is made from the time in seconds must differ too.
    env_vars, patterns = context.environment.env_vars, patterns_of(context.case)
    answers = LikestAnswers([used], env_vars, patterns, "its second run took another path")
    own = context.cassette, context.saves, context.notices
    context.cassette, context.saves, context.notices = answers, dict(context.saves), {}
    try:
        with context.running_again([]), contextlib.suppress(CaseError):
            rerun()
    finally:
        context.cassette, context.saves, context.notices = own
    context.notice(_ONCE_MORE, "info")
    return answers.pairs
