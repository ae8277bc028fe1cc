"""Makes one HTTP request."""

from typing import Any

from heyllm_exec import web
from heyllm_exec.context import Context
from heyllm_exec.outcome import Outcome


def run(spec: dict[str, Any], context: Context) -> Outcome:
    answer = web.send(spec["request"])
    failures = web.save(spec.get("save", {}), answer, context.saves)
    failures[:0] = web.check(spec.get("expect", {}), answer)
    return Outcome.of(failures, **web.observed(answer))
