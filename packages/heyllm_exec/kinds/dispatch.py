"""Folds recorded calls through the user's reducer. No model is involved."""

from heyllm_core.errors import Failed
from heyllm_core.model.observation import Observation
from heyllm_core.model.values import Spec
from heyllm_exec.checkpoint import AttemptLog, Checkpoint, Checkpoints
from heyllm_exec.context import Context
from heyllm_exec.reducer import Fold


def observe(spec: Spec, context: Context, log: AttemptLog) -> Checkpoints:
    calls = spec["calls"]
    if (
        not calls
        or not isinstance(calls, list)
        or not all(isinstance(call, dict) and isinstance(call.get("name"), str) for call in calls)
    ):
        raise Failed("must yield a list of {name, args} that is not empty", "calls")
    with Fold(spec, context, log) as fold:
        fold.apply(calls)
        fold.finish()
    yield Checkpoint(Observation(log.steps, reducer=fold.observed()), spec["expect"])
