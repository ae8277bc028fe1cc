"""Drives one attempt: each user turn, with its tool round trips. It checks nothing."""

import itertools
from collections.abc import Iterator
from typing import Any

from heyllm_core.kinds.model_fields import MAX_ROUNDS
from heyllm_core.model.attempts import ChatLine, StoredTurn
from heyllm_core.model.chat import Entry, Message, Reply, Request, ToolResults
from heyllm_core.model.observation import EndedBy, Ending
from heyllm_core.model.status import Finish
from heyllm_core.model.steps import ModelStep, Step, ToolStep
from heyllm_core.model.turns import stored_turn
from heyllm_core.model.values import Spec
from heyllm_core.providers.budget import Meter
from heyllm_core.providers.model import Model
from heyllm_core.providers.resumable import ResumableModel
from heyllm_core.text import reasoning
from heyllm_exec.checkpoint import AttemptLog

# Providers reject a history in which a call has no result, so the next turn needs one.
_UNANSWERED = {"error": "no result is available"}


def drive(
    spec: Spec, model: Model | ResumableModel, meter: Meter, log: AttemptLog
) -> Iterator[StoredTurn]:
    """Yield what each turn came to. Each step goes into `log` as soon as it has happened."""
    params = spec.get("params", {})
    history: list[Entry] = []
    request = Request(
        turns=history,  # which grows between calls
        system=spec.get("system") or None,
        tools=spec.get("tools", ()),
        temperature=params.get("temperature"),
        max_tokens=params.get("maxTokens"),
        json=params.get("json", False),
        schema=params.get("responseSchema"),
    )
    for number, messages in enumerate(_openings(spec), 1):
        log.turn = number if "conversation" in spec else None
        history += messages
        steps: list[Step] = []
        stall = None
        for rounds in itertools.count(1):
            reply = model.ask(request, meter)
            if model.settings.get("thinkTags", True):
                reply.text, thoughts = reasoning.split(reply.text)
                reply.reasoning = reasoning.joined(reply.reasoning, thoughts)
            history.append(reply)
            for step in _steps(spec, reply):
                steps.append(step)
                log.add(step)
            if not _awaits_results(spec, reply):
                break
            history.append(_answers(spec, reply))
            if stall := _stall(spec, reply, rounds):
                break
        yield stored_turn(messages[-1].content, steps, stall)


def _openings(spec: Spec) -> list[list[Message]]:
    """The messages that begin each turn."""
    if "conversation" in spec:
        return [[Message("user", turn["user"])] for turn in spec["conversation"]]
    if "messages" in spec:
        return [[Message(**line_of(entry), name=entry.get("name")) for entry in spec["messages"]]]
    return [[Message("user", spec["prompt"])]]


def line_of(entry: dict[str, str]) -> ChatLine:
    """A message of a case, which may be written as {user: ...} or {assistant: ...}."""
    if "role" in entry:
        return {"role": entry["role"], "content": entry["content"]}
    role = "user" if "user" in entry else "assistant"
    return {"role": role, "content": entry[role]}


def _fixtures(spec: Spec, reply: Reply) -> dict[str, Any]:
    params = spec.get("params", {})
    names = [call.name for call in reply.calls if "toolResponseDefault" in params]
    fixtures: dict[str, Any] = spec.get("toolResponses", {})
    return dict.fromkeys(names, params.get("toolResponseDefault")) | fixtures


def _awaits_results(spec: Spec, reply: Reply) -> bool:
    return bool(reply.calls) and (not reply.acted or bool(_fixtures(spec, reply)))


def _answers(spec: Spec, reply: Reply) -> ToolResults:
    fixtures = _fixtures(spec, reply)
    waiting = [call for call in reply.calls if call.name in fixtures or not call.acted]
    return ToolResults([(call, fixtures.get(call.name, _UNANSWERED)) for call in waiting])


def _stall(spec: Spec, reply: Reply, rounds: int) -> Ending | None:
    """Why the turn ends although the model is waiting for tool results."""
    if reply.finish is not Finish.STOP or any(call.malformed for call in reply.calls):
        return Ending(EndedBy.UNUSABLE_CALL, "the model's last tool call was not usable")
    fixtures = _fixtures(spec, reply)
    if missing := [
        call.name for call in reply.calls if call.name not in fixtures and not call.acted
    ]:
        flaw = f"the turn ended at a call to '{missing[0]}', which has no fixture in toolResponses"
        return Ending(EndedBy.NO_FIXTURE, flaw)
    if rounds >= spec.get("maxRounds", MAX_ROUNDS):
        flaw = f"the model was still calling tools after {rounds} rounds (maxRounds)"
        return Ending(EndedBy.ROUND_LIMIT, flaw)
    return None


def _steps(spec: Spec, reply: Reply) -> Iterator[Step]:
    said: ModelStep = {"type": "model", "text": reply.text, "finish": reply.finish}
    if reply.reasoning:
        said["reasoning"] = reply.reasoning
    if reply.reason:
        said["finishReason"] = reply.reason
    if reply.model:
        said["model"] = reply.model
    said["latencyMs"] = round(reply.seconds * 1000)
    yield said
    for call in reply.calls:
        step: ToolStep = {"type": "tool", "name": call.name, "args": call.args}
        if call.malformed:
            step["malformed"] = True
        elif call.name in (fixtures := _fixtures(spec, reply)):
            step["result"] = fixtures[call.name]
        yield step
