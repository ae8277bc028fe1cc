"""Anthropic's Messages as a stream."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from heyllm_core.model.values import JsonObject
from heyllm_core.text import jsontext
from heyllm_core.wire import anthropic
from heyllm_core.wire.streamed.events import Event
from heyllm_core.wire.streamed.reader import DONE, ModelReader, parts_of, raise_if_error


class Reader(ModelReader):
    spoken = anthropic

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
                self._blocks[index]["input"] = text  # It stays so if it is malformed.
                with contextlib.suppress(ValueError):
                    self._blocks[index]["input"] = jsontext.loads(text)
        return self._message | {"content": list(self._blocks.values())}


def write(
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
