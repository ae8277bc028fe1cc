"""Cuts the bytes of a stream into events: server-sent ones, lines of JSON, or plain chunks."""

import codecs
import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import httpx
from httpx_sse import EventSource

from heyllm_core.model.arrival import Arrival
from heyllm_core.text import jsontext


class Event(NamedTuple):
    name: str
    text: str
    data: Any  # parsed if it is JSON, and else the text
    seconds: float


class Source:
    """Each method reads the whole stream. A character may be split between chunks."""

    def __init__(self, arrival: Arrival) -> None:
        self._arrival = arrival
        self._now = 0.0
        self.text = "".join(self._texts())

    @property
    def is_sse(self) -> bool:
        first = self.text.lstrip().partition("\n")[0]
        is_declared = "event-stream" in self._arrival.content_type and first[:1] not in ("{", "[")
        return is_declared or first.startswith(("data:", "event:", "id:", "retry:", ":"))

    @property
    def ends_within_an_event(self) -> bool:
        rest = self.text.replace("\r\n", "\n").replace("\r", "\n").rpartition("\n\n")[2]
        return any(line and not line.startswith(":") for line in rest.split("\n"))

    @property
    def ends_within_a_character(self) -> bool:
        decoder = self._decoder()
        for chunk in self._arrival.chunks:
            decoder.decode(chunk.data)
        return bool(decoder.getstate()[0])

    def server_sent(self) -> Iterator[Event]:
        content = (text.encode(errors="replace") for text in self._texts())
        response = httpx.Response(
            200, headers={"content-type": "text/event-stream"}, content=content
        )
        for event in EventSource(response).iter_sse():
            if event.data or event.event != "message":
                yield self._event(event.event, event.data)

    def lines(self) -> Iterator[Event]:
        rest = ""
        for text in self._texts():
            *lines, rest = (rest + text).split("\n")
            yield from (self._event("message", line.strip()) for line in lines if line.strip())
        if rest.strip():
            yield self._event("message", rest.strip())

    def chunks(self) -> Iterator[Event]:
        return (Event("message", text, text, self._now) for text in self._texts())

    def _event(self, name: str, text: str) -> Event:
        with contextlib.suppress(ValueError):
            return Event(name, text, jsontext.loads(text, lenient=True), self._now)
        return Event(name, text, text, self._now)

    def _texts(self) -> Iterator[str]:
        decoder = self._decoder()
        for seconds, data in self._arrival.chunks:
            self._now = seconds
            if text := decoder.decode(data):
                yield text

    def _decoder(self) -> codecs.IncrementalDecoder:
        name = "utf-8"
        with contextlib.suppress(LookupError, ValueError):
            b" ".decode(self._arrival.charset or name, "replace")  # Only a text codec can.
            name = codecs.lookup(self._arrival.charset or name).name
        return codecs.getincrementaldecoder("utf-8-sig" if name == "utf-8" else name)("replace")
