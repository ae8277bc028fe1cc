"""JSON events in an app's own format, over SSE or as lines: `{text, when, error, done}`."""

from collections.abc import Iterator
from typing import Any

from heyllm_core.matchers.match import match
from heyllm_core.matchers.paths import MISSING, lookup
from heyllm_core.model.chat import Reply, Settings
from heyllm_core.text.display import show
from heyllm_core.text.jsontext import as_text
from heyllm_core.wire.streams import (
    DONE,
    BadStream,
    Cut,
    ErrorEvent,
    Event,
    StreamReader,
    raise_if_error,
)


class Reader(StreamReader):
    def start(self) -> None:
        self._pieces: list[str] = []
        self._examples: list[str] = []
        self._is_done = False

    def events(self) -> Iterator[Event]:
        return self.source.server_sent() if self.source.is_sse else self.source.lines()

    def take(self, event: Event) -> str:
        if "error" in self.how and _holds(self.how["error"], event):
            raise ErrorEvent(event.data)
        raise_if_error(event)
        if event.data is event.text and event.text.startswith(("{", '"')):
            raise Cut(f"the stream was truncated, or an event is not JSON: {show(event.text)}")
        self._is_done |= _holds(self.how.get("done", DONE), event)
        self._examples += [event.text][: 2 - len(self._examples)]
        if event.text == DONE or ("when" in self.how and not _holds(self.how["when"], event)):
            return ""
        piece = lookup(event.data, self.how["text"])
        if piece is MISSING or piece is None:
            return ""
        if isinstance(piece, dict | list):
            raise BadStream(f"stream.text finds {show(piece)}, which is no text; lengthen its path")
        self._pieces.append(as_text(piece))
        return self._pieces[-1]

    def missing_ending(self) -> str | None:
        if self._is_done:
            return None
        return "an event that matches stream.done" if "done" in self.how else self.missing_framing()

    def reply(self, settings: Settings) -> Reply:
        if not self._pieces:
            keys = "stream.text and stream.when" if "when" in self.how else "stream.text"
            began = f"it began {' '.join(map(show, self._examples))}" if self._examples else ""
            raise BadStream(
                f"no event has text at '{self.how['text']}'; check {keys} ({began or 'none came'})"
            )
        doubt = "" if self._is_done else self.doubt_about_framing()
        return Reply("".join(self._pieces), doubt=doubt)


def _holds(spec: Any, event: Event) -> bool:
    if isinstance(spec, dict) and "$event" in spec:
        rest = {key: item for key, item in spec.items() if key != "$event"}
        return not match(spec["$event"], event.name, "") and (not rest or _holds(rest, event))
    return not match(spec, event.data, "")
