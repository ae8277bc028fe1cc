"""`finish`: how a model's last reply ended."""

from collections.abc import Iterator
from typing import Any

from heyllm_core.checks.check import Aspect, Check
from heyllm_core.checks.problems import operands
from heyllm_core.errors import suggest
from heyllm_core.matchers.match import match
from heyllm_core.matchers.polarity import forbids
from heyllm_core.matchers.validate import Problem, spec_problems
from heyllm_core.model.observation import Observation
from heyllm_core.model.status import Failure, Finish
from heyllm_core.suite.templates import KeyPath


def _finish(spec: Any, seen: Observation) -> list[Failure]:
    return match(spec, seen.model_steps[-1]["finish"], "finish")


def _is_expected_cut(spec: Any, seen: Observation) -> bool:
    return seen.model_steps[-1]["finish"] != Finish.STOP and not forbids(spec)


def _problems(spec: Any, path: KeyPath) -> Iterator[Problem]:
    yield from spec_problems(spec, path)
    known = [finish.value for finish in Finish]
    for word in operands(spec):
        if word not in known:
            yield path, f"unknown finish; {suggest(str(word), known)}"


CHECKS = (Check("finish", Aspect.MODEL, _finish, problems=_problems, excuses=_is_expected_cut),)
