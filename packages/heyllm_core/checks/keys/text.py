"""`text` and `reasoning`: what a model answered, and what it thought before, if that is shown."""

from typing import Any

from heyllm_core.checks.check import Aspect, Check
from heyllm_core.checks.problems import prose_problems
from heyllm_core.errors import Unverified
from heyllm_core.matchers.match import match
from heyllm_core.matchers.polarity import forbids, wants_empty
from heyllm_core.model.observation import Observation
from heyllm_core.model.status import Failure
from heyllm_core.text.bodies import leaves_of, readable
from heyllm_core.text.reasoning import joined

_ABSENCES = ("$notContains", "$notPattern", "$not", "$flags")


def _text(spec: Any, seen: Observation) -> list[Failure]:
    if seen.body is None:
        return match(spec, seen.text, "text", prose=True) or _in_earlier_words(spec, seen)
    failures = match(spec, readable(seen.body), "text", prose=True)
    if failures or "\\" not in seen.body:
        return failures
    # In a JSON body, an escaped quote or newline could hide a forbidden phrase.
    return _forbidden_in("\n".join(map(str, leaves_of(seen.body))), spec, "text")


def _in_earlier_words(spec: Any, seen: Observation) -> list[Failure]:
    """A user also reads what a model says before it calls a tool."""
    if not isinstance(spec, dict):
        return []
    steps = (seen.turns[-1] if seen.turns else seen).model_steps
    said = [text for step in steps for text in (step.get("commentary"), step["text"])]
    earlier = "\n".join(text for text in said if text and text != seen.text)
    return _forbidden_in(earlier, spec, "text, earlier in the turn") if earlier.strip() else []


def _forbidden_in(text: str, spec: Any, path: str) -> list[Failure]:
    """The failures of those parts of `spec` that forbid some words."""
    if not isinstance(spec, dict):
        return []
    failures = [each for inner in spec.get("$all", ()) for each in _forbidden_in(text, inner, path)]
    absences = {key: item for key, item in spec.items() if key in _ABSENCES}
    return failures + (match(absences, text, path, prose=True) if absences else [])


def _reasoning(spec: Any, seen: Observation) -> list[Failure]:
    last = seen.turns[-1] if seen.turns else seen
    thoughts = joined(*(step.get("reasoning") for step in last.replies))
    failures = match(spec, thoughts, "reasoning", prose=True)
    if not failures and not thoughts.strip() and not wants_empty(spec):
        raise Unverified("nothing was verified: the reply shows no reasoning", "reasoning")
    return failures


CHECKS = (
    Check("text", Aspect.TEXT, _text, problems=prose_problems, reads_reply=True),
    Check(
        "reasoning", Aspect.REPLIES, _reasoning, problems=prose_problems, holds_by_inaction=forbids
    ),
)
