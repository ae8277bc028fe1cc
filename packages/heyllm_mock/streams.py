"""Turns a whole reply into server-sent events, and breaks them off if the script says so."""

from typing import NamedTuple

from heyllm_core.model.values import JsonObject
from heyllm_core.wire.shared import WireFormat
from heyllm_core.wire.streamed.writing import event_text, writer_of


class Stream(NamedTuple):
    events: list[bytes]
    pause: float  # seconds before each event but the first
    then: str  # "end", "cut" or "stall"


def stream_of(
    spoken: WireFormat, body: JsonObject, request: JsonObject, answer: JsonObject
) -> Stream:
    writer = writer_of(spoken)
    events, then = list(writer.write(body, request)), "end"
    for way in ("cut", "stall", "error"):
        if (sent := answer.get(f"{way}After")) is not None:
            # However large the number is, the stream must lack its ending.
            events, then = events[: min(int(sent), len(events) - 1)], way
            break
    if then == "error":
        error = {"type": "mock_error", "message": answer.get("error", "a scripted error")}
        events, then = [*events, writer.write_error(error)], "end"
    encoded = [event_text(*event).encode(errors="backslashreplace") for event in events]
    return Stream(encoded, answer.get("chunkMs", 0) / 1000, then)
