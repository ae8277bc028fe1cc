"""Gemini's streamGenerateContent. Each event is a small whole response."""

from collections.abc import Iterator, Sequence
from typing import Any

from heyllm_core.model.values import JsonObject
from heyllm_core.wire import gemini
from heyllm_core.wire.streamed.events import Event
from heyllm_core.wire.streamed.reader import (
    DONE,
    ModelReader,
    first_of,
    others_among,
    parts_of,
    raise_if_error,
)

_OF_THE_WHOLE = ("modelVersion", "usageMetadata", "promptFeedback")
_OF_TOOLS = ("groundingMetadata", "urlContextMetadata")


class Reader(ModelReader):
    spoken = gemini

    def start(self) -> None:
        self._top: JsonObject = {}
        self._parts: list[JsonObject] = []
        self._of_tools: JsonObject = {}
        self._others: list[JsonObject] = []
        self._reason: Any = None

    def take(self, event: Event) -> str:
        raise_if_error(event)
        if event.text == DONE:
            return ""
        if event.data.keys().isdisjoint(["candidates", *_OF_THE_WHOLE]):
            raise KeyError("candidates")
        self._top |= {key: event.data[key] for key in _OF_THE_WHOLE if event.data.get(key)}
        candidate = first_of(event.data.get("candidates"))
        self._others = self._others or others_among(event.data.get("candidates"))
        for key in (key for key in _OF_TOOLS if candidate.get(key)):
            self._of_tools[key] = self._of_tools.get(key, {}) | candidate[key]
        parts = (candidate.get("content") or {}).get("parts") or []
        text = "".join(part.get("text") or "" for part in parts if not part.get("thought"))
        # Text after an ending shows that it was none.
        self._reason = candidate.get("finishReason") or (None if text else self._reason)
        for part in parts:
            self._add(part)
        return text

    def _add(self, part: JsonObject) -> None:
        """A signature closes its part, and may come with no text."""
        last = self._parts[-1] if self._parts else {}
        is_open = "text" in last and "thoughtSignature" not in last
        if is_open and "text" in part and bool(last.get("thought")) == bool(part.get("thought")):
            last |= part | {"text": last["text"] + part["text"]}
        elif part != {"text": ""}:
            self._parts.append(dict(part))

    def missing_ending(self) -> str | None:
        is_blocked = self._top.get("promptFeedback", {}).get("blockReason")
        return self.missing_framing() if self._reason or is_blocked else "a finishReason"

    def body(self) -> JsonObject:
        candidate = {"content": {"parts": self._parts}, "finishReason": self._reason}
        candidates = [candidate | self._of_tools, *self._others]
        return self._top | ({"candidates": candidates} if self._reason else {})


def write(
    body: JsonObject, request: JsonObject, lengths: Sequence[int] = ()
) -> Iterator[tuple[str, Any]]:
    (candidate,) = body["candidates"]
    parts = []
    for part in candidate["content"]["parts"]:
        if "text" in part:
            parts += [{"text": text} for text in parts_of(part["text"], lengths)]
        else:
            parts.append(part)
    for part in parts[:-1]:
        content = {"role": "model", "parts": [part]}
        yield "", {"modelVersion": body["modelVersion"], "candidates": [{"content": content}]}
    last = candidate | {"content": {"role": "model", "parts": parts[-1:]}}
    yield "", body | {"candidates": [last]}


def write_error(error: JsonObject) -> tuple[str, Any]:
    return "", {"error": {"code": 500, "status": "INTERNAL", "message": error["message"]}}
