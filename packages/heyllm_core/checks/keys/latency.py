"""`latencyMs` and `firstTokenMs`: how long all the replies took, and the first streamed text."""

from typing import Any

from heyllm_core.checks.check import Aspect, Check
from heyllm_core.checks.problems import number_problems
from heyllm_core.errors import Unverified
from heyllm_core.matchers.match import match
from heyllm_core.model.observation import Observation
from heyllm_core.model.status import Failure
from heyllm_core.model.turns import first_token_ms


def _latency(spec: Any, seen: Observation) -> list[Failure]:
    # A frozen reply has no latency.
    return match(spec, sum(step.get("latencyMs", 0) for step in seen.model_steps), "latencyMs")


def _first_token(spec: Any, seen: Observation) -> list[Failure]:
    waited = first_token_ms((seen.turns[-1] if seen.turns else seen).steps)
    if waited is not None:
        return match(spec, waited, "firstTokenMs")
    if seen.http and seen.http.status >= 400:
        return [Failure("firstTokenMs", f"no text was streamed: HTTP {seen.http.status}")]
    why = "the reply was not streamed; set `stream`" if seen.text.strip() else "no text came"
    raise Unverified(f"nothing was measured: {why}", "firstTokenMs")


CHECKS = (
    Check("latencyMs", Aspect.MODEL, _latency, problems=number_problems),
    Check("firstTokenMs", Aspect.STREAM, _first_token, problems=number_problems),
)
