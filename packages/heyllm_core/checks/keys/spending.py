"""`tokens` and `cost`: what the subject's replies took together."""

import math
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
    if not all("usage" in step for step in seen.replies):
        raise Unverified("nothing was measured: a reply came without usage figures", key)
    return [step["usage"] for step in seen.replies]


def _tokens(spec: Any, seen: Observation) -> list[Failure]:
    total = sum(each["inputTokens"] + each["outputTokens"] for each in _figures(seen, "tokens"))
    return match(spec, total, "tokens")


def _cost(spec: Any, seen: Observation) -> list[Failure]:
    prices = [seen.prices.get(s["provider"] if s["type"] == "call" else "") for s in seen.replies]
    if None in prices:
        fix = "give its provider `price: {input, output}`, for a million tokens"
        raise Unverified(f"the cost is not known; {fix}", "cost")
    cost = math.fsum(map(cost_of, _figures(seen, "cost"), filter(None, prices)))
    return match(spec, round(cost, 12), "cost")


# A reply that was cut short keeps to any limit.
CHECKS = tuple(
    Check(
        key,
        Aspect.REPLIES,
        run,
        problems=amount_problems,
        fill=Role.NUMBER,
        holds_by_inaction=always,
    )
    for key, run in (("tokens", _tokens), ("cost", _cost))
)
