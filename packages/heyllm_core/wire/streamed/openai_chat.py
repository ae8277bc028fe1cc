"""Chat Completions as a stream."""

from collections.abc import Iterator, Sequence
from typing import Any

from heyllm_core.model.values import JsonObject
from heyllm_core.wire import openai_chat
from heyllm_core.wire.streamed.events import Event
from heyllm_core.wire.streamed.reader import (
    DONE,
    ErrorEvent,
    ModelReader,
    first_of,
    others_among,
    parts_of,
    raise_if_error,
)

_JOINED = ("content", "refusal", "reasoning", "reasoning_content", "arguments", "text", "summary")
_OF_THE_WHOLE = ("model", "usage", "citations", "search_results")


class Reader(ModelReader):
    spoken = openai_chat

    def start(self) -> None:
        self._top: JsonObject = {}
        self._message: JsonObject = {"role": "assistant"}
        self._reason: Any = None
        self._others: list[JsonObject] = []
        self._is_done = False

    def take(self, event: Event) -> str:
        if event.text.strip() == DONE:
            self._is_done = True
            return ""
        raise_if_error(event)
        if event.name == "ping":
            return ""
        chunk = event.data
        self._top |= {key: chunk[key] for key in _OF_THE_WHOLE if chunk.get(key)}
        if "choices" not in chunk and "usage" not in chunk:
            raise KeyError("choices")
        choice = first_of(chunk.get("choices"))
        self._others = self._others or others_among(chunk.get("choices"))
        if choice.get("error"):
            raise ErrorEvent(choice["error"])
        self._reason = choice.get("finish_reason") or self._reason
        return self._add(dict(choice.get("delta") or {}))

    def _add(self, delta: JsonObject) -> str:
        if isinstance(delta.get("content"), list):
            thoughts = [p.get("thinking") for p in delta["content"] if p.get("type") == "thinking"]
            delta["content"] = openai_chat.text_in(delta["content"])
            delta["reasoning"] = "".join(map(openai_chat.text_in, thoughts))
        for name in ("tool_calls", "reasoning_details"):
            for piece in delta.pop(name, None) or ():
                _merge(_entry_for(piece, self._message.setdefault(name, [])), piece)
        _merge(self._message, delta)
        return str(delta.get("content") or delta.get("refusal") or "")

    def missing_ending(self) -> str | None:
        if not self._reason:
            return "a finish_reason"
        return None if self._is_done else f"data: {DONE}"

    def body(self) -> JsonObject:
        message = dict(self._message)
        if "tool_calls" in message:  # An index belongs to a delta, and is not sent back.
            calls = message["tool_calls"]
            message["tool_calls"] = [{k: v for k, v in c.items() if k != "index"} for c in calls]
        first = {"message": message, "finish_reason": self._reason}
        return self._top | {"choices": [first, *self._others]}


def _entry_for(piece: JsonObject, entries: list[JsonObject]) -> JsonObject:
    """Some servers give every call the same index, or none, and tell them apart by id."""
    for entry in reversed(entries):
        if all(
            piece.get(key) in (None, "") or entry.get(key, piece[key]) == piece[key]
            for key in ("index", "id", "type")
        ):
            return entry
    entries.append({})
    return entries[-1]


def _merge(whole: JsonObject, piece: JsonObject) -> None:
    for key, value in piece.items():
        if isinstance(value, dict):
            _merge(whole.setdefault(key, {}), value)
        elif key in _JOINED and value is not None:
            whole[key] = whole.get(key, "") + value
        elif key == "name" and value and not value.startswith(whole.get(key, "")):
            whole[key] += value  # Some servers send a name in pieces, and others repeat it whole.
        elif value not in (None, "") and (value != [] or key not in whole):
            whole[key] = value


def write(
    body: JsonObject, request: JsonObject, lengths: Sequence[int] = ()
) -> Iterator[tuple[str, Any]]:
    head = {key: body[key] for key in ("id", "created", "model")}
    head["object"] = "chat.completion.chunk"

    def chunk(delta: JsonObject, reason: str | None = None) -> tuple[str, Any]:
        return "", head | {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

    (choice,) = body["choices"]
    yield chunk({"role": "assistant"})
    for text in parts_of(choice["message"]["content"] or "", lengths):
        yield chunk({"content": text})
    for index, call in enumerate(choice["message"].get("tool_calls", ())):
        opening = call | {"index": index, "function": call["function"] | {"arguments": ""}}
        yield chunk({"tool_calls": [opening]})
        for text in parts_of(call["function"]["arguments"]):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": text}}]})
    yield chunk({}, choice["finish_reason"])
    if "usage" in body and (request.get("stream_options") or {}).get("include_usage"):
        yield "", head | {"choices": [], "usage": body["usage"]}
    yield "", DONE


def write_error(error: JsonObject) -> tuple[str, Any]:
    return "", {"error": error}
