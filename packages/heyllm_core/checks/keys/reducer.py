"""`state` and `effects` of the user's reducer. A state that is as it was can be an absence."""

from typing import Any

from heyllm_core.checks.check import Aspect, Check, always
from heyllm_core.matchers.match import match
from heyllm_core.model.observation import Observation
from heyllm_core.model.status import Failure
from heyllm_core.suite.templates import Role


def _state(spec: Any, seen: Observation) -> list[Failure]:
    assert seen.reducer
    return [found.under(seen.reducer.label) for found in match(spec, seen.reducer.state, "state")]


def _effects(spec: Any, seen: Observation) -> list[Failure]:
    assert seen.reducer
    failures = match(spec, seen.reducer.effects, "effects")
    return [found.under(seen.reducer.label) for found in failures]


CHECKS = (
    Check("state", Aspect.REDUCER, _state, fill=Role.DATA, holds_by_inaction=always),
    Check("effects", Aspect.REDUCER, _effects, fill=Role.DATA, holds_by_inaction=always),
)
