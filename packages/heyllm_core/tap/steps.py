"""The calls that passed through the tap, as steps."""

from collections.abc import Sequence
from typing import Any, cast

from heyllm_core.matchers.cells import structure_of
from heyllm_core.model.calls import SentMessage, since_last_reply
from heyllm_core.model.chat import ToolCall
from heyllm_core.model.steps import CallStep, RelayStep, Step, ToolStep
from heyllm_core.model.turns import beyond_text, hosted_steps
from heyllm_core.providers.recordings import body_as_data, is_stream
from heyllm_core.tap.call import Call
from heyllm_core.text import jsontext, reasoning


def steps_of(calls: Sequence[Call]) -> list[Step]:
    """A tool's result is read from the first later request that holds it."""
    steps: list[Step] = []
    waiting: list[tuple[ToolCall, ToolStep]] = []
    for call in calls:
        for message in _newest_results(call.sent["messages"] if call.sent else []):
            if found := next((each for each in waiting if _answers(message, each[0])), None):
                found[1]["result"] = structure_of(message["content"])
                waiting = [each for each in waiting if each is not found]
        steps.append(step_of(call))
        if call.error or not call.read:
            continue
        steps += hosted_steps(call.read.reply)
        for made in call.read.reply.calls:
            step: ToolStep = {"type": "tool", "name": made.name, "args": made.args}
            if made.malformed:
                step["malformed"] = True
            steps.append(step)
            waiting.append((made, step))
    return steps


def _newest_results(messages: list[SentMessage]) -> list[SentMessage]:
    """Those after the last reply. Some servers use the same ids for the calls of every reply."""
    return [message for message in since_last_reply(messages) if message["role"] == "tool"]


def _answers(message: SentMessage, call: ToolCall) -> bool:
    if call.id and "id" in message:
        return message["id"] == call.id
    return message.get("name", call.name) == call.name


def step_of(call: Call) -> CallStep | RelayStep:
    step = _call_step(call) if call.sent else _relay_step(call)
    if call.error:
        step["error"] = call.error.message
    if call.is_replayed:
        step["replayed"] = True
    return step


def _call_step(call: Call) -> CallStep:
    assert call.sent
    head = {"type": "call", "provider": call.provider, "path": call.path}
    own = cast(CallStep, {**head, **call.sent, "text": ""})
    if call.read is None:
        partial = getattr(call.error, "step", None)
        own["text"] = partial["text"] if partial else ""
        if own["text"]:  # The model had begun, so it used tokens and perhaps tools.
            own["unread"] = ["the rest of a reply that broke off"]
        return own
    reply = call.read.reply
    own = cast(CallStep, {**own, **beyond_text(reply)})
    own["text"], thoughts = reasoning.split(reply.text)
    own["finish"], own["latencyMs"] = reply.finish, round(reply.seconds * 1000)
    if thoughts := reasoning.joined(reply.reasoning, thoughts):
        own["reasoning"] = thoughts
    if reply.first_text_seconds is not None:
        own["firstTokenMs"] = round(reply.first_text_seconds * 1000)
    if reply.model:
        own["servedModel"] = reply.model
    if reply.tokens:
        own["usage"] = reply.tokens
    if call.read.body is not None:
        own["reply"] = call.read.body
    if call.answer and is_stream(call.answer):
        own["streamed"] = True
    if call.read.piece_lengths:
        own["pieceLengths"] = list(call.read.piece_lengths)
    return own


def _relay_step(call: Call) -> RelayStep:
    own: RelayStep = {
        "type": "relay",
        "provider": call.provider,
        "method": call.method,
        "path": call.path,
        "request": _data_or_hash(call.request),
    }
    if call.model:
        own["model"] = str(call.model)
    if call.tokens:
        own["usage"] = call.tokens
    if call.answer:
        own["status"] = call.answer.status
        body = body_as_data(call.answer.text.encode(errors="replace"))
        if isinstance(body, dict | list) and not call.error:
            own["reply"] = body
    return own


def _data_or_hash(request: Any) -> Any:
    """An upload may be large, and is no use to a reader."""
    is_bytes = isinstance(request, str) and request
    return f"[{len(request):,} bytes, {jsontext.digest(request)[:12]}]" if is_bytes else request
