"""Amazon's binary event stream. botocore reads its frames; it has no code that writes one.

A frame stands here as an event's name and its JSON. What Bedrock wraps in Base64 stands unwrapped,
so that it can be masked: a model's own event under the name `chunk`, and any other text under
`text-chunk`. An exception has the name `error`.
"""

import base64
import importlib.util
import struct
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

from heyllm_core.model.chat import Chunk
from heyllm_core.model.provider_error import ProviderError
from heyllm_core.model.values import JsonObject
from heyllm_core.text import encoding, jsontext

WRAPPED = "chunk"
_WRAPPED_TEXT = "text-chunk"
NEEDS_BOTOCORE = "needs botocore; install heyllm with its extra, as in pip install '.[bedrock]'"
_NO_READER = f"reading a stream from Bedrock {NEEDS_BOTOCORE}"
_TEXT = 7  # the type of a header


class Unreadable(Exception):
    pass


class Torn(Unreadable):
    """The bytes end within a frame."""


def is_a_frame(start: bytes) -> bool:
    """Each begins with two lengths and their checksum."""
    return start[8:12] == _checksum(start[:8])


def require_a_reader() -> None:
    if importlib.util.find_spec("botocore") is None:
        raise ProviderError(_NO_READER)


def read(chunks: Sequence[Chunk]) -> Iterator[tuple[float, str, JsonObject]]:
    """The time, name and data of each frame. Raises Unreadable."""
    try:
        from botocore.eventstream import EventStreamBuffer, ParserError
    except ImportError as error:
        raise Unreadable(_NO_READER) from error
    buffer, unread = EventStreamBuffer(), 0
    try:
        for seconds, data in chunks:
            buffer.add_data(data)
            unread += len(data)
            for frame in buffer:
                unread -= frame.prelude.total_length
                yield seconds, *_event_in(frame.headers, frame.payload)
    except (ParserError, struct.error, LookupError, TypeError, ValueError) as error:
        raise Unreadable("the answer is no stream of Bedrock's frames, or is damaged") from error
    if unread:
        raise Torn("the stream was truncated within a frame")


def _event_in(headers: dict[str, Any], payload: bytes) -> tuple[str, JsonObject]:
    if headers[":message-type"] != "event":
        said = jsontext.loads_or(payload, None)
        sort = headers.get(":exception-type") or headers.get(":error-code")
        message = headers.get(":error-message") or payload.decode(errors="replace") or sort
        return "error", {
            "message": message,
            **(said if isinstance(said, dict) else {}),
            "type": sort,
        }
    name, data = headers[":event-type"], {**jsontext.loads(payload)}
    data.pop("p", None)  # It is padding of a random length.
    if name != WRAPPED:
        return name, data
    text = base64.b64decode(data["bytes"]).decode()
    if len(data) == 1 and isinstance(event := jsontext.loads_or(text, None), dict):
        return name, event
    return _WRAPPED_TEXT, data | {"bytes": text}


def write(name: str, data: JsonObject) -> bytes:
    headers = {":message-type": "event", ":event-type": name}
    if name == "error":
        headers = {":message-type": "exception", ":exception-type": str(data["type"])}
    elif name in (WRAPPED, _WRAPPED_TEXT):
        headers[":event-type"], data = WRAPPED, {"bytes": data} if name == WRAPPED else data
        wrapped = encoding.encode(jsontext.as_text(data["bytes"]))
        data = data | {"bytes": base64.b64encode(wrapped).decode()}
    headers[":content-type"] = "application/json"
    head = b"".join(_header(key.encode(), value.encode()) for key, value in headers.items())
    payload = jsontext.dumps(data)
    lengths = struct.pack(">II", 16 + len(head) + len(payload), len(head))
    frame = lengths + _checksum(lengths) + head + payload
    return frame + _checksum(frame)


def _header(name: bytes, value: bytes) -> bytes:
    return bytes([len(name)]) + name + struct.pack(">BH", _TEXT, len(value)) + value


def _checksum(data: bytes) -> bytes:
    return struct.pack(">I", zlib.crc32(data))
