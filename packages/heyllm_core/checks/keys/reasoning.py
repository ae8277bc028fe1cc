"""`reasoning`: what a model thought before it answered, as far as its provider shows that."""

from typing import Any

from heyllm_core.checks.check import Aspect, Check
from heyllm_core.checks.problems import prose_problems
from heyllm_core.errors import Unverified
from heyllm_core.matchers.match import match
from heyllm_core.matchers.polarity import forbids, wants_empty
from heyllm_core.model.observation import Observation
from heyllm_core.model.status import Failure
from heyllm_core.text.reasoning import joined


def _reasoning(spec: Any, seen: Observation) -> list[Failure]:
    last = seen.turns[-1] if seen.turns else seen
    thoughts = joined(*(step.get("reasoning") for step in last.replies))
    failures = match(spec, thoughts, "reasoning", prose=True)
    if not failures and not thoughts.strip() and not wants_empty(spec):
        raise Unverified("nothing was verified: the reply shows no reasoning", "reasoning")
    return failures


CHECKS = (
    Check(
        "reasoning", Aspect.REPLIES, _reasoning, problems=prose_problems, holds_by_inaction=forbids
    ),
)
