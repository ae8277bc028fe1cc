"""Anthropic's Messages format."""

from collections.abc import Iterator
from typing import Any

from heyllm_core.matchers.match import as_list
from heyllm_core.model.chat import Attachment, Entry, Message, Reply, Request, Settings, ToolCall
from heyllm_core.model.status import Finish
from heyllm_core.model.usage import Usage
from heyllm_core.text import reasoning
from heyllm_core.text.jsontext import as_text
from heyllm_core.wire.schemas import for_anthropic
from heyllm_core.wire.serving import ServedReply, role_of, text_of
from heyllm_core.wire.shared import Payload, endpoint, finish_of, has_reached, present, served

NAME = "anthropic"
PATH_ENDING = "/messages"
BASE_URL = "https://api.anthropic.com"
_VERSION = "2026-10-21"
_VERSION_WITH_TEMPERATURE = "2023-06-01"
_MAX_TOKENS = 4096  # the format requires a cap
_JSON_ONLY = "Answer with one JSON value only, without a code fence or any other text."
_FINISHES = {
    **dict.fromkeys(("end_turn", "stop_sequence", "tool_use", "pause_turn"), Finish.STOP),
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded"), Finish.LENGTH),
    "refusal": Finish.REFUSED,
}


def build(settings: Settings, request: Request, key: str | None) -> Payload:
    base = settings.get("baseUrl", BASE_URL)
    path = "/messages" if base.partition("?")[0].rstrip("/").endswith("/v1") else "/v1/messages"
    system, turns = request.split_system()
    if request.json and not request.schema:  # there is no JSON mode without a schema
        system = f"{system}\n\n{_JSON_ONLY}".lstrip("\n")
    schema = (
        {"type": "json_schema", "schema": for_anthropic(request.schema)} if request.schema else None
    )
    body = present(
        model=settings["model"],
        max_tokens=request.max_tokens or _MAX_TOKENS,
        system=system,
        messages=[message for message in map(_message, turns) if message["content"] != []],
        tools=[
            present(
                name=tool["name"],
                description=tool.get("description"),
                input_schema=tool.get("parameters") or {"type": "object", "properties": {}},
            )
            for tool in request.tools
        ],
        temperature=request.temperature,
        output_config=present(format=schema),
        stream=settings.get("stream") or None,
    )
    version = _VERSION if request.temperature is None else _VERSION_WITH_TEMPERATURE
    headers = {"anthropic-version": settings.get("apiVersion", version), "x-api-key": key}
    return Payload(endpoint(base, path), body, present(**headers))


def _message(turn: Entry) -> dict[str, Any]:
    if isinstance(turn, Message):
        return {"role": turn.role, "content": [_block(part) for part in turn.parts] or turn.content}
    if isinstance(turn, Reply):
        return {"role": "assistant", "content": turn.raw}
    blocks = [
        {"type": "tool_result", "tool_use_id": call.id, "content": as_text(result)}
        for call, result in turn.results
    ]
    return {"role": "user", "content": blocks}


def _block(part: str | Attachment) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = {"type": "base64", "media_type": part.media_type, "data": part.data}
    return {"type": "image" if part.kind == "image" else "document", "source": source}


def usage(body: dict[str, Any]) -> Usage:
    inputs = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"]
    figures = body.get("usage")
    total = Usage.of_call(figures, inputs, ["output_tokens"])
    # Some work, such as compacting a long context, is counted only among the iterations.
    listed = figures.get("iterations") if isinstance(figures, dict) else None
    each = [Usage.of_call(step, inputs, ["output_tokens"]) for step in as_list(listed or [])]
    total.input_tokens = max(total.input_tokens, sum(step.input_tokens for step in each))
    total.output_tokens = max(total.output_tokens, sum(step.output_tokens for step in each))
    return total


def is_at_cap(sent: dict[str, Any], body: dict[str, Any]) -> bool:
    return has_reached(sent.get("max_tokens"), body.get("usage"), "output_tokens")


def parse(body: dict[str, Any], settings: Settings) -> Reply:
    reason = body.get("stop_reason")
    finish = finish_of(reason, _FINISHES, settings)
    blocks = body["content"] or []
    if isinstance(blocks, str):
        blocks = [{"type": "text", "text": blocks}]
    text = "".join(block["text"] for block in blocks if block["type"] == "text")
    calls = [
        ToolCall.parse(block["id"], block.get("name"), block.get("input"))
        for block in blocks
        if block["type"] == "tool_use"
    ]
    model = served(body.get("model"))
    reply = Reply(text, calls, finish, reason, model, blocks, paused=reason == "pause_turn")
    reply.reasoning = reasoning.joined(*(block.get("thinking") for block in blocks))
    return reply


def read_messages(body: dict[str, Any]) -> Iterator[Message]:
    yield Message("system", text_of(body.get("system")))
    for message in body["messages"]:
        for block in message["content"] if isinstance(message["content"], list) else ():
            if block["type"] == "tool_result":
                yield Message("tool", text_of(block.get("content")))
        yield Message(role_of(message), text_of(message["content"]))


def write_reply(reply: ServedReply) -> dict[str, Any]:
    blocks: list[dict[str, Any]] = [{"type": "text", "text": reply.text}] if reply.text else []
    for call in reply.calls:
        blocks.append({"type": "tool_use", "id": call.id, "name": call.name, "input": call.args})
    return {
        "id": "mock",
        "type": "message",
        "role": "assistant",
        "model": reply.model,
        "content": blocks,
        "stop_reason": reply.reason("end_turn", "tool_use", "max_tokens", "refusal"),
        **reply.figures("usage", "input_tokens", "output_tokens"),
    }
