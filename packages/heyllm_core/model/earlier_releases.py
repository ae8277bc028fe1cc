"""Turns what 84affaf and 095e7ac stored into today's types, as it is read.

No other module knows of their forms, but for the SQL in `store.local`.
"""

from collections.abc import Sequence
from typing import cast

from heyllm_core.model.attempts import Attempt, ChatLine, StoredTurn, Turn
from heyllm_core.model.calls import OWN_REPLY, Recording
from heyllm_core.model.observation import EndedBy
from heyllm_core.model.records import Result
from heyllm_core.model.steps import Step
from heyllm_core.model.turns import (
    TOOL_RESULT,
    content_of,
    ending_of,
    steps_of,
    stored_turn,
    told_by,
)
from heyllm_core.model.values import JsonObject
from heyllm_core.text import reasoning

_AT_THE_ROUND_LIMIT = "the model was still calling tools"


def upgrade_result(result: Result) -> None:
    """In 84affaf an attempt had only its summary, and only the case named the judge."""
    for attempt in result.get("attempts", ()):
        if "steps" not in attempt and (steps := _steps_from_summary(attempt)):
            attempt["steps"] = steps
        for judgment in attempt.get("judgments", ()):
            if "judge" not in judgment and "case" in result:
                judge = result["case"].get("providers", {}).get("judge", {})
                judgment["judge"] = str(judge.get("model", judge.get("name")))


def _steps_from_summary(attempt: Attempt) -> list[Step]:
    steps: list[Step] = []
    turns: list[Turn] = attempt.get("turns", [attempt])
    for number, turn in enumerate(turns, 1):
        own: list[Step] = [*told_by(turn)] if "finish" in turn else []
        if "httpStatus" in turn:
            text, ms = turn.get("text", ""), turn.get("latencyMs", 0)
            own.append(
                {"type": "http", "status": turn["httpStatus"], "text": text, "latencyMs": ms}
            )
        steps += [cast(Step, {**step, "turn": number}) for step in own] if len(turns) > 1 else own
    return steps


def upgraded_turn(turn: StoredTurn, *, has_think_tags: bool) -> StoredTurn:
    """84affaf kept only the sentence for a stall, and left reasoning in the text."""
    if "stalled" in turn and "stall" not in turn:
        is_at_limit = turn["stalled"].startswith(_AT_THE_ROUND_LIMIT)
        turn = {**turn, "stall": EndedBy.ROUND_LIMIT if is_at_limit else EndedBy.NO_FIXTURE}
    if "reasoning" in turn or not has_think_tags:
        return turn
    steps, has_changed = [], False
    for step in steps_of(turn):
        if step["type"] == "model":
            answer, thoughts = reasoning.split(step["text"])
            if answer != step["text"]:
                step, has_changed = {**step, "text": answer, "reasoning": thoughts}, True
        steps.append(step)
    if not has_changed:
        return turn
    return stored_turn(content_of(turn), steps, ending_of(turn) if "stalled" in turn else None)


def lacks_usage(attempts: Sequence[Sequence[StoredTurn]]) -> bool:
    """84affaf cached no usage figures."""
    steps = (step for turns in attempts for turn in turns for step in steps_of(turn))
    return any(step["type"] == "model" and "usage" not in step for step in steps)


def name_tool_results(steps: Sequence[Step]) -> None:
    """Where the provider keeps the history, 095e7ac did not know whose result a request held."""
    names = {
        item["call_id"]: item["name"]
        for step in steps
        if step["type"] == "call" and step["path"].startswith("/responses") and "reply" in step
        for item in step["reply"]["output"]
        if item.get("type") == "function_call"
    }
    for message in (each for step in steps if step["type"] == "call" for each in step["messages"]):
        if "name" not in message and message.get("id") in names:
            message["name"] = names[message["id"]]


def upgraded_journal_entry(stored: JsonObject) -> Recording:
    """A call of an unfinished attempt. Both releases kept only the reply that they had read."""
    if "method" in stored:
        return cast(Recording, stored)
    return Recording(
        method="POST", path="", request=None, status=200, contentType=OWN_REPLY, json=stored
    )


def older_exchange(exchange: list[ChatLine]) -> list[ChatLine] | None:
    """84affaf showed a judge no tool results, and its verdicts are stored under what it showed."""
    without = [line for line in exchange if line["role"] != TOOL_RESULT]
    return without if without != exchange else None
