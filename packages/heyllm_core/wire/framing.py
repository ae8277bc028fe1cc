"""The three ways in which a model's stream is cut into events, and the text that stands for each.

server-sent events    as they were sent
lines of JSON         as they were sent
binary frames         as server-sent events, so that they can be read and masked
"""

import re
from typing import Any

from heyllm_core.model.chat import Arrival
from heyllm_core.text import encoding, jsontext, pieces
from heyllm_core.text.bodies import is_event_stream
from heyllm_core.wire import frames

SSE = "text/event-stream"
LINES = "application/x-ndjson"
FRAMES = "application/vnd.amazon.eventstream"
_EVENT = re.compile(r"(?s).+?(?:\r?\n\r?\n|\Z)")
_LINE = re.compile(r"(?s).+?(?:\n+|\Z)")
_TWO_OBJECTS = re.compile(r"\{[^\n]*\}\r?\n+\{")


def named_by(content_type: str) -> str | None:
    if "event-stream" in content_type:
        return SSE
    return FRAMES if FRAMES in content_type else LINES if "ndjson" in content_type else None


def of(arrival: Arrival, text: str) -> str | None:
    """None if the answer is no stream. Its body counts first, since a type may be wrong."""
    if text[:1] == "\0" and frames.is_a_frame(b"".join(each.data for each in arrival.chunks[:12])):
        return FRAMES
    named = named_by(arrival.content_type)
    if named == SSE or is_event_stream(text):
        return SSE
    return LINES if _TWO_OBJECTS.match(text) else named


def events_in(arrival: Arrival, framing: str) -> list[str]:
    """Raises ValueError if they cannot stand as text."""
    if framing == FRAMES:
        try:
            return [event_text(name, data) for _, name, data in frames.read(arrival.chunks)]
        except frames.Unreadable as error:
            raise ValueError(error) from error
    text = arrival.body.decode()
    if framing == SSE:
        return _EVENT.findall(text)
    lines: list[str] = _LINE.findall(text)
    if not all(line.startswith("{") for line in lines):  # Masking would pass over such a line.
        raise ValueError("a line holds no object")
    return lines


def event_text(name: str, data: Any, framing: str = SSE) -> str:
    if framing == LINES:
        return f"{jsontext.as_text(data)}\n"
    head = f"event: {name}\n" if name else ""
    return f"{head}data: {jsontext.as_text(data)}\n\n"


def as_sent(event: str, content_type: str) -> bytes:
    """The bytes for the text of an event."""
    if FRAMES not in content_type:
        return encoding.encode(event)
    (data,) = pieces.data_of([event])
    return frames.write(event.partition("\n")[0].removeprefix("event: "), {**data})
