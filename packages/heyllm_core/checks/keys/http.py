"""`status` and `headers` of a server's answer."""

from collections.abc import Iterator
from typing import Any

from heyllm_core.checks.check import SPECS, Aspect, Check, Expect
from heyllm_core.checks.problems import number_problems, table_problems
from heyllm_core.matchers.match import match
from heyllm_core.matchers.paths import MISSING
from heyllm_core.matchers.polarity import demands
from heyllm_core.model.observation import Observation
from heyllm_core.model.status import Failure
from heyllm_core.suite.templates import Role

_WITHOUT_A_BODY = (204, 205)


def _status(spec: Any, seen: Observation) -> list[Failure]:
    assert seen.http
    return match(spec, seen.http.status, "status")


def _implied_status(expect: Expect, seen: Observation) -> Iterator[Failure]:
    """An error page lacks whatever a case forbids, so only a check for presence can accept one."""
    answer = seen.http
    if answer is None or answer.status < 400:
        return
    if "status" not in expect and (answer.is_chat or not _demands_something(expect)):
        yield Failure.between("status", "a status under 400", str(answer.status))
    elif answer.is_in_process and answer.status >= 500 and not demands(expect.get("status", {})):
        yield Failure.between("status", "a status under 500", str(answer.status))


def _demands_something(expect: Expect) -> bool:
    if expect.keys() == {"headers"}:
        return demands(expect["headers"])
    return any(demands(expect[key]) for key in ("text", "json", "jsonPath") if key in expect)


def _needs_no_body(_: Any, seen: Observation) -> bool:
    assert seen.http
    return seen.http.status in _WITHOUT_A_BODY or seen.http.status >= 300


def _headers(specs: Any, seen: Observation) -> Iterator[Failure]:
    assert seen.http
    for name, spec in specs.items():
        yield from match(spec, seen.http.headers.get(name.lower(), MISSING), f"headers.{name}")


CHECKS = (
    Check(
        "status",
        Aspect.HTTP,
        _status,
        problems=number_problems,
        fill=Role.NUMBER,
        excuses=_needs_no_body,
        implied=_implied_status,
    ),
    Check("headers", Aspect.HTTP, _headers, SPECS, table_problems),
)
