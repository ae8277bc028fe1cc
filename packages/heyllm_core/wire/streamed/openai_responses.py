"""The Responses format as a stream."""

from collections.abc import Iterator, Sequence
from typing import Any

from heyllm_core.model.values import JsonObject
from heyllm_core.wire import openai_responses
from heyllm_core.wire.streamed.events import Event
from heyllm_core.wire.streamed.reader import (
    DONE,
    BadStream,
    ErrorEvent,
    ModelReader,
    parts_of,
    raise_if_error,
)


class Reader(ModelReader):
    spoken = openai_responses

    def start(self) -> None:
        self._response: JsonObject | None = None
        self._items: list[JsonObject] = []
        self._heard = ""

    def take(self, event: Event) -> str:
        if event.text == DONE:
            return ""
        raise_if_error(event)
        kind = event.data["type"]
        if kind == "response.failed":
            raise ErrorEvent(event.data["response"].get("error") or kind)
        if kind == "response.output_item.done":
            self._items.append(event.data["item"])
        elif kind in ("response.completed", "response.incomplete"):
            self._response = {"status": kind.removeprefix("response.")} | event.data["response"]
            self._require_what_was_heard()
        elif kind == "response.output_text.delta":
            self._heard += event.data["delta"]
            return str(event.data["delta"])
        return ""

    def _require_what_was_heard(self) -> None:
        """A user sees the deltas, and checks see the final response."""
        messages = [item for item in self.body()["output"] if item["type"] == "message"]
        parts = [p for item in messages for p in openai_responses.parts_in(item.get("content"))]
        final = "".join(part.get("text") or "" for part in parts)
        if "".join(self._heard.split()) not in "".join(final.split()):
            raise BadStream("the stream's final response lacks text that its deltas had")

    def missing_ending(self) -> str | None:
        return None if self._response else "response.completed"

    def body(self) -> JsonObject:
        response = self._response or {}
        return response | {"output": response.get("output") or self._items}


def write(
    body: JsonObject, request: JsonObject, lengths: Sequence[int] = ()
) -> Iterator[tuple[str, Any]]:
    for number, (kind, fields) in enumerate(_events(body, lengths)):
        yield f"response.{kind}", {"type": f"response.{kind}", "sequence_number": number, **fields}


def _events(body: JsonObject, lengths: Sequence[int]) -> Iterator[tuple[str, JsonObject]]:
    output = [{"id": f"item_{n}", "status": "completed"} | i for n, i in enumerate(body["output"])]
    opened: JsonObject = {
        "status": "in_progress",
        "output": [],
        "usage": None,
        "incomplete_details": None,
    }
    yield "created", {"response": body | opened}
    for index, item in enumerate(output):
        where = {"item_id": item["id"], "output_index": index}
        is_message = item["type"] == "message"
        empty: JsonObject = {"content": []} if is_message else {"arguments": ""}
        yield "output_item.added", {"output_index": index, "item": item | empty}
        if is_message:
            yield from _text_events(item["content"][0], where | {"content_index": 0}, lengths)
        else:
            for text in parts_of(item["arguments"]):
                yield "function_call_arguments.delta", where | {"delta": text}
            whole = {"name": item["name"], "arguments": item["arguments"]}
            yield "function_call_arguments.done", where | whole
        yield "output_item.done", {"output_index": index, "item": item}
    yield body["status"], {"response": body | {"output": output}}


def _text_events(
    part: JsonObject, where: JsonObject, lengths: Sequence[int]
) -> Iterator[tuple[str, JsonObject]]:
    part = part | {"annotations": []}
    yield "content_part.added", where | {"part": part | {"text": ""}}
    for text in parts_of(part["text"], lengths):
        yield "output_text.delta", where | {"delta": text, "logprobs": []}
    yield "output_text.done", where | {"text": part["text"], "logprobs": []}
    yield "content_part.done", where | {"part": part}


def write_error(error: JsonObject) -> tuple[str, Any]:
    return "error", {"type": "error", "code": error["type"], "message": error["message"]}
