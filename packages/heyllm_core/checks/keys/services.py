"""`serviceCalls`: what a tapped app asked of the suite's services, in order."""

from collections.abc import Iterator
from typing import Any

from heyllm_core.checks import trajectory
from heyllm_core.checks.check import Aspect, Check
from heyllm_core.checks.elements import element_specs
from heyllm_core.checks.keys.calls import list_problems
from heyllm_core.checks.service_requests import KEYS, as_seen_by, spelling_problems
from heyllm_core.matchers.match import match
from heyllm_core.matchers.polarity import speaks_of_all
from heyllm_core.matchers.validate import Problem
from heyllm_core.model.observation import Observation
from heyllm_core.model.status import Failure
from heyllm_core.model.steps import service_calls_in
from heyllm_core.suite.templates import KeyPath, Role


def _service_calls(spec: Any, seen: Observation) -> list[Failure]:
    steps = service_calls_in(seen.steps)
    failures = match(spec, [as_seen_by(spec, step) for step in steps], "serviceCalls")
    return trajectory.with_trajectory(failures, [*map(trajectory.service_line, steps)])


def _problems(spec: Any, path: KeyPath) -> Iterator[Problem]:
    found = list(list_problems(KEYS, spec, path))
    for element in () if found else element_specs(spec, path):
        found += spelling_problems(element.spec, element.path)
    yield from found


CHECKS = (
    Check(
        "serviceCalls",
        Aspect.SERVICES,
        _service_calls,
        problems=_problems,
        fill=Role.DATA,
        holds_by_inaction=speaks_of_all,
    ),
)
