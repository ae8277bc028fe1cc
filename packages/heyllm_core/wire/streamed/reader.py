"""What the readers of all stream formats have in common."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from heyllm_core.model.arrival import Arrival
from heyllm_core.model.chat import Reply, Settings
from heyllm_core.model.usage import UNMETERED, Usage
from heyllm_core.model.values import JsonObject
from heyllm_core.text.display import excerpt, show
from heyllm_core.text.jsontext import as_text
from heyllm_core.wire import hosted
from heyllm_core.wire.shared import WireFormat
from heyllm_core.wire.streamed.events import Event, Source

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


class StreamReader:
    def __init__(self, how: Any, arrival: Arrival) -> None:
        self.how = how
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

    spoken: WireFormat

    def body(self) -> JsonObject:
        raise NotImplementedError

    def reply(self, settings: Settings) -> Reply:
        return hosted.whole_reply(self.spoken, self.body(), settings)

    def usage(self) -> Usage:
        return self.spoken.usage(self.body())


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
