"""Drives one attempt: each user turn, with its tool round trips. It checks nothing."""

from collections.abc import Iterator
from typing import Any

from heyllm_core.providers.budget import Meter
from heyllm_core.providers.model import Model
from heyllm_core.providers.resumable import ResumableModel
from heyllm_core.providers.types import Finish, Message, Reply, Request, ToolResults, Turn
from heyllm_core.stream.records import Record
from heyllm_core.suite.llm_inputs import MAX_ROUNDS

OUT_OF_ROUNDS = "the model was still calling tools"
# Providers reject a history in which a call has no result, so the next turn needs one.
_UNANSWERED = {"error": "no result is available"}


def drive(spec: dict[str, Any], model: Model | ResumableModel, meter: Meter) -> Iterator[Record]:
    """Yield what each turn came to."""
    params = spec.get("params", {})
    history: list[Turn] = []
    request = Request(
        turns=history,  # which grows between calls
        system=spec.get("system") or None,
        tools=spec.get("tools", ()),
        temperature=params.get("temperature"),
        max_tokens=params.get("maxTokens"),
        json=params.get("json", False),
        schema=params.get("responseSchema"),
    )
    for messages in _openings(spec):
        history += messages
        replies: list[Reply] = []
        stalled = None
        while not replies or (_awaits_results(spec, replies[-1]) and not stalled):
            reply = model.ask(request, meter)
            replies.append(reply)
            history.append(reply)
            if _awaits_results(spec, reply):
                stalled = _stalled(spec, replies)
                history.append(_answers(spec, reply))
        yield _turn(messages[-1].content, replies, stalled)


def _openings(spec: dict[str, Any]) -> list[list[Message]]:
    """The messages that begin each turn."""
    if "conversation" in spec:
        return [[Message("user", turn["user"])] for turn in spec["conversation"]]
    if "messages" in spec:
        return [[message_of(entry) for entry in spec["messages"]]]
    return [[Message("user", spec["prompt"])]]


def message_of(entry: dict[str, str]) -> Message:
    if "role" in entry:
        return Message(entry["role"], entry["content"])
    return Message(*next(iter(entry.items())))


def _fixtures(spec: dict[str, Any], reply: Reply) -> dict[str, Any]:
    params = spec.get("params", {})
    names = [call.name for call in reply.calls if "toolResponseDefault" in params]
    fixtures: dict[str, Any] = spec.get("toolResponses", {})
    return dict.fromkeys(names, params.get("toolResponseDefault")) | fixtures


def _awaits_results(spec: dict[str, Any], reply: Reply) -> bool:
    return bool(reply.calls) and (not reply.acted or bool(_fixtures(spec, reply)))


def _answers(spec: dict[str, Any], reply: Reply) -> ToolResults:
    fixtures = _fixtures(spec, reply)
    return ToolResults([(call, fixtures.get(call.name, _UNANSWERED)) for call in reply.calls])


def _stalled(spec: dict[str, Any], replies: list[Reply]) -> str | None:
    """Why the turn ends although the model is waiting for tool results."""
    reply = replies[-1]
    if reply.finish is not Finish.STOP or any(call.malformed for call in reply.calls):
        return "the model's last tool call was not usable"
    fixtures = _fixtures(spec, reply)
    if missing := [call.name for call in reply.calls if call.name not in fixtures]:
        return f"the turn ended at a call to '{missing[0]}', which has no fixture in toolResponses"
    if len(replies) >= spec.get("maxRounds", MAX_ROUNDS):
        return f"{OUT_OF_ROUNDS} after {len(replies)} rounds (maxRounds)"
    return None


def _turn(user: str, replies: list[Reply], stalled: str | None) -> Record:
    last = replies[-1]
    texts = [reply.text for reply in replies if reply.text.strip()]
    optional = {"finishReason": last.reason, "model": last.model, "stalled": stalled}
    optional["allText"] = " ".join(texts) if len(texts) > 1 else None
    return {
        "user": user,
        "text": texts[-1] if texts else "",
        "toolCalls": [call.record() for reply in replies for call in reply.calls],
        "finish": last.finish,
        "latencyMs": round(sum(reply.seconds for reply in replies) * 1000),
        **{key: value for key, value in optional.items() if value},
    }
