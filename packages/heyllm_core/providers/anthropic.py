"""Anthropic's Messages format."""

from typing import Any

from heyllm_core.providers.types import (
    Finish,
    Message,
    Payload,
    Reply,
    Request,
    Settings,
    ToolCall,
    Turn,
    Usage,
)
from heyllm_core.providers.wire import endpoint, finish_of, present, served
from heyllm_core.text.jsontext import as_text

_BASE_URL = "https://api.anthropic.com"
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
    base = settings.get("baseUrl", _BASE_URL)
    path = "/messages" if base.partition("?")[0].rstrip("/").endswith("/v1") else "/v1/messages"
    system, turns = request.split_system()
    if request.json and not request.schema:  # there is no JSON mode without a schema
        system = f"{system}\n\n{_JSON_ONLY}".lstrip("\n")
    schema = {"type": "json_schema", "schema": request.schema} if request.schema else None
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
    )
    version = _VERSION if request.temperature is None else _VERSION_WITH_TEMPERATURE
    headers = {"anthropic-version": settings.get("apiVersion", version), "x-api-key": key}
    return Payload(endpoint(base, path), body, present(**headers))


def _message(turn: Turn) -> dict[str, Any]:
    if isinstance(turn, Message):
        return {"role": turn.role, "content": turn.content}
    if isinstance(turn, Reply):
        return {"role": "assistant", "content": turn.raw}
    blocks = [
        {"type": "tool_result", "tool_use_id": call.id, "content": as_text(result)}
        for call, result in turn.results
    ]
    return {"role": "user", "content": blocks}


def usage(body: dict[str, Any]) -> Usage:
    inputs = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"]
    return Usage.of_call(body.get("usage"), inputs, ["output_tokens"])


def parse(body: dict[str, Any]) -> Reply:
    reason = body.get("stop_reason")
    finish = finish_of(reason, _FINISHES)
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
    return Reply(text, calls, finish, reason, model, blocks, paused=reason == "pause_turn")
