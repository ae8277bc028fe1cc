"""Drives a scenario, and leaves its whole transcript to heyllm-judge."""

from typing import Any

from heyllm_core.errors import Unverified
from heyllm_exec import briefs
from heyllm_exec.context import Context
from heyllm_exec.kinds import scenario
from heyllm_exec.outcome import Outcome


def run(spec: dict[str, Any], context: Context) -> Outcome:
    outcome = scenario.run(spec, context)
    if outcome.failures:
        return outcome
    turns, earlier = outcome.attempts[0]["turns"], outcome.attempts[0].get("briefs", [])
    answer = "\n\n".join(turn["reply"] for turn in turns)
    if not answer.strip():
        raise Unverified("nothing was verified: every reply is empty", "judge")
    transcript = "\n\n".join(f"User: {turn['user']}\nAssistant: {turn['reply']}" for turn in turns)
    whole = briefs.brief({}, [], transcript, graded=True, answer=answer)
    return Outcome.of([], earlier + whole, turns=turns)
