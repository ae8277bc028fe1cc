"""`tokens` and `cost`: what the subject's replies took together."""

from typing import Any

from heyllm_core.checks.check import Aspect, Check, always
from heyllm_core.checks.problems import amount_problems
from heyllm_core.errors import Unverified
from heyllm_core.matchers.match import match
from heyllm_core.model.failure import Failure
from heyllm_core.model.observation import Observation
from heyllm_core.model.usage import Tokens, cost_of
from heyllm_core.suite.templates import Role


def _figures(seen: Observation, key: str) -> list[Tokens]:
    steps = seen.model_steps
    if not steps or not all("usage" in step for step in steps):
        raise Unverified("nothing was measured: a reply came without usage figures", key)
    return [step["usage"] for step in steps]


def _tokens(spec: Any, seen: Observation) -> list[Failure]:
    figures = _figures(seen, "tokens")
    return match(
        spec, sum(each["inputTokens"] + each["outputTokens"] for each in figures), "tokens"
    )


def _cost(spec: Any, seen: Observation) -> list[Failure]:
    if seen.price is None:
        fix = "give its provider `price: {input, output}`, for a million tokens"
        raise Unverified(f"the cost is not known; {fix}", "cost")
    cost = sum(cost_of(each, seen.price) for each in _figures(seen, "cost"))
    return match(spec, round(cost, 12), "cost")


# A reply that was cut short keeps to any limit.
CHECKS = tuple(
    Check(
        key, Aspect.MODEL, run, problems=amount_problems, fill=Role.NUMBER, holds_by_inaction=always
    )
    for key, run in (("tokens", _tokens), ("cost", _cost))
)
