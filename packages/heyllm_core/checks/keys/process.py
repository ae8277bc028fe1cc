"""`exitCode`, `stdout` and `stderr` of a command. Its stdout is its reply."""

from typing import Any

from heyllm_core.checks.check import Aspect, Check, Expect
from heyllm_core.checks.problems import number_problems, prose_problems
from heyllm_core.matchers.match import match
from heyllm_core.model.observation import Observation
from heyllm_core.model.status import Failure
from heyllm_core.model.steps import ProcessStep
from heyllm_core.suite.templates import Role


def _exit_code(spec: Any, seen: Observation) -> list[Failure]:
    return match(spec, _process(seen)["exitCode"], "exitCode")


def _implied_success(expect: Expect, seen: Observation) -> list[Failure]:
    return _exit_code(0, seen) if "exitCode" not in expect and seen.process else []


def _stdout(spec: Any, seen: Observation) -> list[Failure]:
    return match(spec, _process(seen)["stdout"], "stdout", prose=True)


def _stderr(spec: Any, seen: Observation) -> list[Failure]:
    return match(spec, _process(seen)["stderr"], "stderr", prose=True)


def _has_failed(_: Any, seen: Observation) -> bool:
    return _process(seen)["exitCode"] != 0


def _spoke_on_stderr(_: Any, seen: Observation) -> bool:
    return bool(_process(seen)["stderr"].strip())


def _process(seen: Observation) -> ProcessStep:
    process = seen.process
    assert process
    return process


CHECKS = (
    Check(
        "exitCode",
        Aspect.PROCESS,
        _exit_code,
        problems=number_problems,
        fill=Role.NUMBER,
        excuses=_has_failed,
        implied=_implied_success,
    ),
    Check("stdout", Aspect.PROCESS, _stdout, problems=prose_problems, reads_reply=True),
    Check("stderr", Aspect.PROCESS, _stderr, problems=prose_problems, excuses=_spoke_on_stderr),
)
