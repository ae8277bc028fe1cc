"""Cuts the bytes of a streamed reply into events, and joins those with the reader of its format."""

import codecs
import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from heyllm_core.model.chat import Arrival, Reply, Settings
from heyllm_core.model.provider_error import ProviderError
from heyllm_core.model.usage import UNMETERED, Usage
from heyllm_core.model.values import JsonObject
from heyllm_core.suite.endpoints import has_think_tags
from heyllm_core.text import jsontext, reasoning
from heyllm_core.text.display import excerpt, show
from heyllm_core.text.jsontext import as_text
from heyllm_core.wire import frames, framing
from heyllm_core.wire.contract import WireFormat

DONE = "[DONE]"
_TOKEN = 4  # characters


class BadStream(Exception):
    heard = ""  # the text that had come before


class Cut(BadStream):
    pass


class ErrorEvent(BadStream):
    def __init__(self, error: Any) -> None:
        inner = error.get("error") if isinstance(error, dict) else None
        if isinstance(inner, dict) or (isinstance(inner, str) and "message" not in error):
            error = inner
        self.error: JsonObject = error if isinstance(error, dict) else {"message": as_text(error)}
        said = as_text(self.error.get("message") or self.error)
        super().__init__(f"the stream ended in an error: {excerpt(said, 400)}")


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
        import httpx
        from httpx_sse import EventSource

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

    def binary_frames(self) -> Iterator[Event]:
        try:
            for seconds, name, data in frames.read(self._arrival.chunks):
                yield Event(name, as_text(data), data, seconds)
        except frames.Unreadable as error:
            raise (Cut if isinstance(error, frames.Torn) else BadStream)(str(error)) from error

    def chunks(self) -> Iterator[Event]:
        return (Event("message", text, text, self._now) for text in self._texts())

    def _event(self, name: str, text: str) -> Event:
        return Event(name, text, jsontext.loads_or(text, text, lenient=True), self._now)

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


class StreamReader:
    def __init__(self, how: Any, arrival: Arrival) -> None:
        self.how = how  # its wire format, or the value of `stream` that describes it
        self.arrival = arrival
        self.source = Source(arrival)
        self.start()

    def start(self) -> None:
        """Set up what it gathers."""

    def events(self) -> Iterator[Event]:
        if self.source.is_sse or len(self.source.text.strip()) < len("event:"):
            return self.source.server_sent()
        body = show(self.source.text, 200)
        raise BadStream(f"the answer is no stream of events; check `stream`. It holds {body}")

    def take(self, event: Event) -> str:
        """Returns the text that the event adds to the answer."""
        raise NotImplementedError

    def missing_ending(self) -> str | None:
        """What the stream lacks to be whole."""
        raise NotImplementedError

    def reply(self, settings: Settings) -> Reply:
        raise NotImplementedError

    def usage(self) -> Usage:
        return UNMETERED

    def missing_framing(self) -> str | None:
        """For a format that has no closing marker of its own."""
        is_torn = self.source.is_sse and self.source.ends_within_an_event
        if is_torn or self.source.ends_within_a_character:
            return "the end of its last event" if is_torn else "the end of its last character"
        return "the end of its body" if self.arrival.broken else None

    def doubt_about_framing(self) -> str:
        if self.arrival.is_framed:
            return ""
        return (
            "the stream may be cut short, since only a closed socket marks its end; have the app "
            f"send it chunked, or end it with a marker such as {DONE}"
        )


class ModelReader(StreamReader):
    """Builds the body that a whole reply would have had, so that one parser serves both."""

    how: WireFormat

    def events(self) -> Iterator[Event]:
        if self.how.STREAM_TYPE == framing.FRAMES:
            return self.source.binary_frames()
        return self.source.lines() if self.how.STREAM_TYPE == framing.LINES else super().events()

    def body(self) -> JsonObject:
        raise NotImplementedError

    def reply(self, settings: Settings) -> Reply:
        return self.how.parse(self.body(), settings)

    def usage(self) -> Usage:
        return self.how.usage(self.body())


class Joined(NamedTuple):
    reader: StreamReader
    pieces: list[tuple[float, str]]  # of the text, each with the time at which it came
    seconds: float  # until its last event

    def reply(self, settings: Settings) -> Reply:
        try:
            reply = self.reader.reply(settings)
        except (LookupError, TypeError, AttributeError) as error:
            raise BadStream("the events do not add up to a reply; check `stream`") from error
        except ProviderError as error:
            raise BadStream(error.message) from error
        except BadStream as error:
            error.heard = "".join(piece for _, piece in self.pieces)
            raise
        return self.timed(reply, settings)

    def timed(self, reply: Reply, settings: Settings) -> Reply:
        reply.seconds = self.seconds
        heard = "".join(piece for _, piece in self.pieces)
        answer = reasoning.split(heard)[0] if has_think_tags(settings) else heard
        before = max(0, heard.rfind(answer.strip())) if answer.strip() else len(heard)
        for seconds, piece in self.pieces:
            before -= len(piece)
            if before < 0:
                reply.first_text_seconds = seconds
                break
        return reply


def join(reader: StreamReader) -> Joined:
    """Reads the whole stream. Raises BadStream."""
    pieces, seconds = [], 0.0
    try:
        for event in reader.events():
            seconds = event.seconds
            try:
                if piece := reader.take(event):
                    pieces.append((seconds, piece))
            except (LookupError, TypeError, AttributeError, ProviderError) as error:
                message = f"an event is not in the format that `stream` names: {show(event.text)}"
                raise BadStream(message) from error
        if missing := reader.missing_ending():
            why = reader.arrival.broken or "it ended early"
            raise Cut(f"the stream was truncated: {why}, without {missing}")
    except BadStream as error:
        error.heard = "".join(piece for _, piece in pieces)
        raise
    return Joined(reader, pieces, seconds)


def raise_if_error(event: Event) -> None:
    """The ways in which nearly every format says so."""
    data = event.data if isinstance(event.data, dict) else {}
    if event.name == "error" or data.get("error") or data.get("type") == "error":
        raise ErrorEvent(event.data)


def first_of(alternatives: list[JsonObject] | None) -> JsonObject:
    """What an event has of the first among several replies."""
    return next((each for each in alternatives or () if not each.get("index")), {})


def others_among(alternatives: list[JsonObject] | None) -> list[JsonObject]:
    """What an event has of any further replies."""
    return [each for each in alternatives or () if each.get("index")]


def parts_of(text: str, lengths: Sequence[int] = ()) -> list[str]:
    """For a server: a text in pieces of these lengths if they fit it, or else of about a token."""
    if sum(lengths) == len(text):
        edges = [0, *itertools.accumulate(lengths)]
        return [text[start:end] for start, end in itertools.pairwise(edges)]
    return [text[start : start + _TOKEN] for start in range(0, len(text), _TOKEN)]


def is_stream_wanted(path: str, request: JsonObject) -> bool:
    path = path.partition("?")[0]
    if path.endswith("/api/chat"):  # Ollama streams unless it is told not to.
        return request.get("stream") is not False
    return request.get("stream") is True or bool(re.search(r":stream[A-Z]\w+$|-stream$", path))
