"""The calls that passed through the tap, as steps."""

import contextlib
from collections.abc import Sequence
from typing import Any, cast

from heyllm_core.exchange.exchange import Exchange, is_stream
from heyllm_core.exchange.recordings import escapes_masking, masked_recording, recording_of
from heyllm_core.identity.requests import comparable_body
from heyllm_core.matchers.subject import structure_of
from heyllm_core.model.calls import SentMessage, since_last_reply
from heyllm_core.model.chat import ToolCall
from heyllm_core.model.steps import CallStep, RelayStep, Step, ToolStep
from heyllm_core.model.turns import beyond_text, tool_steps
from heyllm_core.text import jsontext, reasoning
from heyllm_core.wire import editing, views

FEATURE_HEADERS = ("anthropic-beta", "openai-beta")  # Each is a list.


def steps_of(exchanges: Sequence[Exchange]) -> list[Step]:
    """A tool's result is read from the first later request that holds it."""
    steps: list[Step] = []
    waiting: list[tuple[ToolCall, ToolStep]] = []
    for exchange in exchanges:
        messages = exchange.view["messages"] if exchange.view else []
        # Some servers use the same ids for the calls of every reply, so only new results count.
        for result in (each for each in since_last_reply(messages) if each["role"] == "tool"):
            if (number := _answered_by(result, messages, [c for c, _ in waiting])) is not None:
                waiting.pop(number)[1]["result"] = structure_of(result["content"])
        own = step_of(exchange)
        steps.append(own | _for_replay(exchange) if own["type"] == "call" else own)
        if exchange.error or not exchange.reply:
            continue
        made = tool_steps(exchange.reply)
        steps += made
        waiting += zip(exchange.reply.calls, made[len(exchange.reply.hosted) :], strict=True)
    return steps


def _answered_by(
    result: SentMessage, messages: list[SentMessage], calls: list[ToolCall]
) -> int | None:
    """Its position. An app makes an id up if the server gave none, so the arguments count too."""
    made = (call for message in reversed(messages) for call in message.get("toolCalls", ()))
    sent_back = next((call for call in made if call.get("id") == result.get("id")), {})
    name = result.get("name")
    by_id = [n for n, call in enumerate(calls) if call.id and call.id == result.get("id")]
    by_name = [n for n, call in enumerate(calls) if name in (None, call.name)]
    if "id" in result and not sent_back and any(call.id for call in calls):
        by_name = []
    alike = [n for n in by_id or by_name if calls[n].args == sent_back.get("args")]
    return next(iter((alike if "id" in result else []) or by_id or by_name), None)


def _for_replay(exchange: Exchange) -> CallStep:
    fields: dict[str, Any] = {}
    with contextlib.suppress(*views.MISFITS):
        spoken, names = exchange.spoken, exchange.tool_names
        fields["layout"] = editing.layout_of(spoken, exchange.path, exchange.request, names)
    if switches := [exchange.headers[name] for name in FEATURE_HEADERS if name in exchange.headers]:
        fields["features"] = jsontext.digest(switches)[:12]
    body = exchange.reply_body
    has_a_reply = exchange.reply or exchange.fault  # One that was cut can be played, and cut again.
    if has_a_reply and body is not None and not escapes_masking(body, exchange.request):
        fields["reply"] = body
    if exchange.reply and exchange.pieces:
        fields["pieceLengths"] = [len(piece) for _, piece in exchange.pieces]
    if exchange.reply and exchange.answer and is_stream(exchange.answer):
        recording = recording_of(exchange)
        # Masking would miss a secret that is spread over several events.
        if "events" in recording and masked_recording(recording):
            fields["events"] = recording["events"]
    return cast(CallStep, fields)


def step_of(exchange: Exchange) -> CallStep | RelayStep:
    step = _call_step(exchange) if exchange.view else _relay_step(exchange)
    if exchange.error:
        step["error"] = exchange.error.message
    if exchange.is_replayed:
        step["replayed"] = True
    if exchange.fault:
        step["fault"] = exchange.fault
    return step


def _call_step(exchange: Exchange) -> CallStep:
    assert exchange.view
    head = {"type": "call", "provider": exchange.provider.get("name", ""), "path": exchange.path}
    own = cast(CallStep, {**head, **exchange.view, "text": ""})
    if exchange.moved_from:
        own["movedFrom"] = exchange.moved_from
    if exchange.reply is None:
        partial = getattr(exchange.error, "step", None)
        own["text"] = partial["text"] if partial else ""
        if own["text"] and not exchange.fault:  # It had begun, and may have used tools.
            own["unread"] = ["the rest of a reply that broke off"]
        elif "cut" in (exchange.fault or ()) and (paid := exchange.usage.figures):
            own["usage"] = paid
        return own
    reply = exchange.reply
    own = cast(CallStep, {**own, **beyond_text(reply)})
    own["text"], thoughts = reasoning.split(reply.text)
    own["finish"], own["latencyMs"] = reply.finish, round(reply.seconds * 1000)
    if thoughts := reasoning.joined(reply.reasoning, thoughts):
        own["reasoning"] = thoughts
    if reply.first_text_seconds is not None:
        own["firstTokenMs"] = round(reply.first_text_seconds * 1000)
    if reply.model:
        own["servedModel"] = reply.model
    if tokens := exchange.usage.figures:
        own["usage"] = tokens
    if exchange.answer and is_stream(exchange.answer):
        own["streamed"] = True
    return own


def _relay_step(exchange: Exchange) -> RelayStep:
    own: RelayStep = {
        "type": "relay",
        "provider": exchange.provider.get("name", ""),
        "method": exchange.method,
        "path": exchange.path,
        "request": comparable_body(exchange.request),
    }
    if exchange.model:
        own["model"] = str(exchange.model)
    if exchange.is_free and exchange.answer and not exchange.error:
        own["usage"] = {"inputTokens": 0, "outputTokens": 0}
    elif tokens := exchange.usage.figures:
        own["usage"] = tokens
    if exchange.answer:
        own["status"] = exchange.answer.status
        body = exchange.reply_body
        if isinstance(body, dict | list) and not exchange.error:
            own["reply"] = body
    return own
