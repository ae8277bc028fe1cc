"""Folds recorded calls through the user's reducer. No model is involved."""

from typing import Any

from heyllm_core.errors import Failed
from heyllm_exec.context import Context
from heyllm_exec.outcome import Outcome
from heyllm_exec.reducers.fold import Fold


def run(spec: dict[str, Any], context: Context) -> Outcome:
    calls = spec["calls"]
    if (
        not calls
        or not isinstance(calls, list)
        or not all(isinstance(call, dict) and isinstance(call.get("name"), str) for call in calls)
    ):
        raise Failed("must yield a list of {name, args} that is not empty", "calls")
    with Fold(spec, context) as fold:
        fold.apply(calls)
        fold.finish()
        return Outcome.of(fold.check(spec["expect"]), **fold.observed())
