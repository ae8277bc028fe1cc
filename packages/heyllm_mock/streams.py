"""Turns a whole reply into server-sent events, and breaks them off if the script says so."""

import importlib
from typing import Any, NamedTuple

from heyllm_core.model.values import JsonObject
from heyllm_core.text import jsontext
from heyllm_core.wire.shared import WireFormat

_MODULES = {
    "chat": "openai_chat",
    "responses": "openai_responses",
    "anthropic": "anthropic",
    "gemini": "gemini",
}


class Stream(NamedTuple):
    events: list[bytes]
    pause: float  # seconds before each event but the first
    then: str  # "end", "cut" or "stall"


def is_wanted(path: str, request: JsonObject) -> bool:
    return request.get("stream") is True or path.endswith(":streamGenerateContent")


def stream_of(
    spoken: WireFormat, body: JsonObject, request: JsonObject, answer: JsonObject
) -> Stream:
    writer = importlib.import_module(f"heyllm_core.wire.streamed.{_MODULES[spoken.NAME]}")
    events, then = list(writer.write(body, request)), "end"
    for way in ("cut", "stall", "error"):
        if (sent := answer.get(f"{way}After")) is not None:
            # However large the number is, the stream must lack its ending.
            events, then = events[: min(int(sent), len(events) - 1)], way
            break
    if then == "error":
        error = {"type": "mock_error", "message": answer.get("error", "a scripted error")}
        events, then = [*events, writer.write_error(error)], "end"
    return Stream([_encoded(*event) for event in events], answer.get("chunkMs", 0) / 1000, then)


def _encoded(name: str, data: Any) -> bytes:
    head = f"event: {name}\n" if name else ""
    return f"{head}data: {jsontext.as_text(data)}\n\n".encode(errors="backslashreplace")
