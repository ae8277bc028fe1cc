"""`latencyMs`: how long a model's replies took together."""

from typing import Any

from heyllm_core.checks.check import Aspect, Check
from heyllm_core.checks.problems import number_problems
from heyllm_core.matchers.match import match
from heyllm_core.model.observation import Observation
from heyllm_core.model.status import Failure


def _latency(spec: Any, seen: Observation) -> list[Failure]:
    # A frozen reply has no latency.
    return match(spec, sum(step.get("latencyMs", 0) for step in seen.model_steps), "latencyMs")


CHECKS = (Check("latencyMs", Aspect.MODEL, _latency, problems=number_problems),)
