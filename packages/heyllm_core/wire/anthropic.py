"""Anthropic's Messages format."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import urlsplit

from heyllm_core.matchers.match import as_list
from heyllm_core.model.calls import SentMessage
from heyllm_core.model.chat import Attachment, Entry, Message, Reply, Request, Settings, ToolCall
from heyllm_core.model.provider_error import ProviderError
from heyllm_core.model.status import Finish
from heyllm_core.model.usage import Usage
from heyllm_core.model.values import JsonObject
from heyllm_core.text import jsontext, reasoning
from heyllm_core.text.jsontext import as_text
from heyllm_core.wire import framing
from heyllm_core.wire.contract import (
    Payload,
    ServedReply,
    Vendor,
    endpoint,
    finish_of,
    has_reached,
    present,
    served,
    system_asking_for_json,
)
from heyllm_core.wire.schemas import for_anthropic
from heyllm_core.wire.streams import DONE, Event, ModelReader, parts_of, raise_if_error
from heyllm_core.wire.views import call_made, role_of, said, text_of, tool_result, with_schema_under

NAME = "anthropic"
PATH = "/messages$"
STREAM_TYPE = framing.SSE
TOOLS_WITHIN = ""
VENDOR = Vendor(
    "anthropic",
    "https://api.anthropic.com",
    dict.fromkeys(("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"), ""),
    "ANTHROPIC_API_KEY",
    sign="anthropic-version",
)
_VERSION = "2026-10-21"
_VERSION_WITH_TEMPERATURE = "2023-06-01"
_MAX_TOKENS = 4096  # the format requires a cap
_FINISHES = {
    **dict.fromkeys(("end_turn", "stop_sequence", "tool_use", "pause_turn"), Finish.STOP),
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded"), Finish.LENGTH),
    "refusal": Finish.REFUSED,
}
_PLAIN_BLOCKS = ("text", "thinking", "redacted_thinking", "tool_use", "compaction")
_NO_EMBEDDINGS = "Anthropic has no embeddings; name another embedder"


# Asking a provider.


def url(settings: Settings, path: str) -> str:
    base = settings.get("baseUrl", VENDOR.base_url)
    has_version = urlsplit(base).path.rstrip("/").endswith("/v1")
    return endpoint(base, path if has_version else f"/v1{path}")


def key_headers(url: str, key: str) -> dict[str, str]:
    return {"x-api-key": key}


def build(settings: Settings, request: Request) -> Payload:
    system, turns = system_asking_for_json(request), request.split_system()[1]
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
    headers = {"anthropic-version": settings.get("apiVersion", version)}
    return Payload("/messages", body, present(**headers))


def _message(turn: Entry) -> JsonObject:
    if isinstance(turn, Message):
        return {"role": turn.role, "content": [_block(part) for part in turn.parts] or turn.content}
    if isinstance(turn, Reply):
        return {"role": "assistant", "content": turn.raw}
    blocks = [
        {"type": "tool_result", "tool_use_id": call.id, "content": as_text(result)}
        for call, result in turn.results
    ]
    return {"role": "user", "content": blocks}


def _block(part: str | Attachment) -> JsonObject:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = {"type": "base64", "media_type": part.media_type, "data": part.data}
    return {"type": "image" if part.kind == "image" else "document", "source": source}


def build_embedding(settings: Settings, texts: Sequence[str]) -> Payload:
    raise ProviderError(_NO_EMBEDDINGS)


# Reading its reply, whole or streamed.


def parse(body: JsonObject, settings: Settings) -> Reply:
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
    _add_the_rest(reply, body)
    return reply


def _add_the_rest(reply: Reply, body: JsonObject) -> None:
    """The tools that the provider ran itself. All that is not known to be harmless is unread."""
    blocks = body["content"] if isinstance(body["content"], list) else []
    results = {block.get("tool_use_id"): block.get("content") for block in blocks}
    for block in blocks:
        kind = block["type"]
        if kind in ("server_tool_use", "mcp_tool_use"):
            # The code execution tool is called under the names of its parts.
            is_a_part = kind == "server_tool_use" and block["name"].endswith("_code_execution")
            name = "code_execution" if is_a_part else block["name"]
            reply.add_hosted_call(name, block.get("input"), results.get(block["id"]))
        elif kind == "mcp_tool_listing":
            reply.add_listed_tools(block.get("tools"))
        elif kind not in _PLAIN_BLOCKS and not kind.endswith("_tool_result"):
            reply.add_unread(f"a block of the type {kind}")


def usage(body: JsonObject) -> Usage:
    inputs = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"]
    figures = body.get("usage")
    total = Usage.of_call(figures, inputs, ["output_tokens"])
    # Some work, such as compacting a long context, is counted only among the iterations.
    listed = figures.get("iterations") if isinstance(figures, dict) else None
    each = [Usage.of_call(step, inputs, ["output_tokens"]) for step in as_list(listed or [])]
    total.input_tokens = max(total.input_tokens, sum(step.input_tokens for step in each))
    total.output_tokens = max(total.output_tokens, sum(step.output_tokens for step in each))
    return total


def is_at_cap(sent: JsonObject, body: JsonObject) -> bool:
    return has_reached(sent.get("max_tokens"), body.get("usage"), "output_tokens")


def vectors(body: JsonObject) -> list[Any]:
    raise ProviderError(_NO_EMBEDDINGS)


class Reader(ModelReader):
    def start(self) -> None:
        self._message: JsonObject = {}
        self._blocks: dict[int, JsonObject] = {}
        self._inputs: dict[int, str] = defaultdict(str)
        self._has_stopped = False

    def take(self, event: Event) -> str:
        raise_if_error(event)
        if event.name == "ping" or event.text == DONE:
            return ""
        data = event.data
        if data["type"] == "message_start":
            self._message = dict(data["message"])
        elif data["type"] == "content_block_start":
            block = self._blocks[data["index"]] = dict(data["content_block"])
            return str(block.get("text") or "")
        elif data["type"] == "content_block_delta":
            return self._add(data["index"], data["delta"])
        elif data["type"] == "message_delta":
            totals = {k: v for k, v in (data.get("usage") or {}).items() if v is not None}
            self._message |= data["delta"] | {"usage": (self._message.get("usage") or {}) | totals}
        elif data["type"] == "message_stop":
            self._has_stopped = True
        return ""

    def _add(self, index: int, delta: JsonObject) -> str:
        kind = delta["type"].removesuffix("_delta")
        block = self._blocks[index]
        if kind in ("text", "thinking"):
            block[kind] = (block.get(kind) or "") + delta[kind]
        elif kind == "signature":
            block["signature"] = delta["signature"]
        elif kind == "input_json":
            self._inputs[index] += delta["partial_json"]
        elif kind == "citations":
            block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
        return str(delta["text"]) if kind == "text" else ""

    def missing_ending(self) -> str | None:
        return None if self._has_stopped and self._message.get("stop_reason") else "message_stop"

    def body(self) -> JsonObject:
        for index, text in self._inputs.items():
            if text:
                self._blocks[index]["input"] = jsontext.loads_or(text, text)
        return self._message | {"content": list(self._blocks.values())}


# Viewing and editing a request.


def read_messages(body: JsonObject) -> Iterator[SentMessage]:
    for message in body["messages"]:
        blocks = message["content"] if isinstance(message["content"], list) else []
        for block in (block for block in blocks if block["type"] == "tool_result"):
            yield tool_result(block.get("tool_use_id"), None, text_of(block.get("content")))
        calls = [
            call_made(b["id"], b["name"], b["input"]) for b in blocks if b["type"] == "tool_use"
        ]
        yield from said(role_of(message), message["content"], calls)


def add_system(body: JsonObject, text: str) -> None:
    body["system"] = text


def list_tools(functions: list[JsonObject], built_in: list[JsonObject]) -> list[Any]:
    return [with_schema_under("input_schema", each) for each in functions] + built_in


# Answering as a server.


def write_reply(reply: ServedReply) -> JsonObject:
    blocks: list[JsonObject] = [{"type": "text", "text": reply.text}] if reply.text else []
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


def write_stream(
    body: JsonObject, request: JsonObject, lengths: Sequence[int] = ()
) -> Iterator[tuple[str, Any]]:
    def event(kind: str, **fields: Any) -> tuple[str, Any]:
        return kind, {"type": kind, **fields}

    usage = body.get("usage", {})
    so_far = usage and usage | {"output_tokens": 0}
    yield event(
        "message_start", message=body | {"content": [], "stop_reason": None, "usage": so_far}
    )
    for index, block in enumerate(body["content"]):
        if block["type"] == "text":
            empty: JsonObject = {"text": ""}
            pieces = parts_of(block["text"], lengths)
            deltas = [{"type": "text_delta", "text": text} for text in pieces]
        else:
            empty, pieces = {"input": {}}, parts_of(jsontext.as_text(block["input"]))
            deltas = [{"type": "input_json_delta", "partial_json": text} for text in pieces]
        yield event("content_block_start", index=index, content_block=block | empty)
        yield from (event("content_block_delta", index=index, delta=delta) for delta in deltas)
        yield event("content_block_stop", index=index)
    ending = {"stop_reason": body["stop_reason"], "stop_sequence": None}
    yield event("message_delta", delta=ending, usage=usage)
    yield event("message_stop")


def write_error(error: JsonObject) -> tuple[str, Any]:
    return "error", {"type": "error", "error": error}
