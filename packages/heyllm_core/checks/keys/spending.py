"""`tokens` and `cost`: what the subject's replies took together."""

import math
from typing import Any

from heyllm_core.checks.check import Aspect, Check, always
from heyllm_core.checks.problems import amount_problems
from heyllm_core.errors import Unverified
from heyllm_core.matchers.match import match
from heyllm_core.model.observation import Observation
from heyllm_core.model.status import Failure
from heyllm_core.model.steps import Step
from heyllm_core.model.usage import Tokens, cost_of
from heyllm_core.suite.templates import Role

_BILLED_BY_USE = (
    "web_search google_search file_search code_interpreter code_execution image_generation advisor "
    "nova_grounding nova_code_interpreter"
).split()
_EACH_CALL = "To limit only the replies, check their `usage` under `modelCalls`"


def _spenders(seen: Observation, key: str) -> list[tuple[Step, Tokens]]:
    """Each reply with its tokens, and behind a tap each other request that is not free."""
    if any("error" in step and "unread" in step for step in seen.steps):
        raise Unverified("nothing was measured: a reply broke off before its usage figures", key)
    calls = (step for step in seen.steps if step["type"] == "call")
    replies = [*seen.replies, *(call for call in calls if "cut" in call.get("fault", ()))]
    if not all("usage" in step for step in replies):
        raise Unverified("nothing was measured: a reply came without usage figures", key)
    found: list[tuple[Step, Tokens]] = [(step, step["usage"]) for step in replies]
    for step in seen.steps:
        if step["type"] != "relay" or "error" in step:
            continue
        if "usage" not in step:
            cause = f"the request to {step['path']} came without usage figures"
            raise Unverified(f"nothing was measured: {cause}. {_EACH_CALL}", key)
        if any(step["usage"].values()):
            found.append((step, step["usage"]))
    return found


def _tokens(spec: Any, seen: Observation) -> list[Failure]:
    spent = (each["inputTokens"] + each["outputTokens"] for _, each in _spenders(seen, "tokens"))
    return match(spec, sum(spent), "tokens")


def _cost(spec: Any, seen: Observation) -> list[Failure]:
    costs = []
    for step, tokens in _spenders(seen, "cost"):
        if (price := seen.price_of(step)) is None:
            raise Unverified(f"the cost is not known; {_how_to_price(step)}", "cost")
        costs.append(cost_of(tokens, price))
    failures = match(spec, round(math.fsum(costs), 12), "cost")
    if not failures and any("unread" in step for step in seen.replies):
        fix = "limit `tokens` in its place"
        raise Unverified(f"the cost is not known: a reply may have used a paid tool; {fix}", "cost")
    for step in seen.tool_steps if not failures else ():
        if step.get("hosted") and step["name"] in _BILLED_BY_USE:
            fix = "limit `tokens` and `toolCalls` in its place"
            raise Unverified(
                f"the cost is not known: {step['name']} is billed apart; {fix}", "cost"
            )
    return failures


def _how_to_price(step: Step) -> str:
    price = "`price: {input, output}`, for a million tokens"
    if step["type"] != "call" and step["type"] != "relay":
        return f"give its provider {price}"
    model = step.get("model", "")
    return f"under `tap`, list a provider that has `model: {model}` and {price}"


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
