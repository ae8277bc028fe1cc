"""`stream: text`: the data of each event, or else each chunk, is a piece of the answer."""

import re
from collections.abc import Iterator

from heyllm_core.model.chat import Reply, Settings
from heyllm_core.text.bodies import is_in_frames
from heyllm_core.text.display import show, some
from heyllm_core.wire.streams import DONE, BadStream, ErrorEvent, Event, StreamReader

_NOT_TEXT = ("ping", "heartbeat", "keepalive", "metadata")
_ENDINGS = ("end", "done", "close")
_STRAY_LINE = re.compile(r"(?m)^(?!(?:data|event|id|retry)(?::|\r?$)|:)[^\r\n]+")
_IS_JSON = (
    "the stream's events are JSON, whose quotes would hide a phrase that is split between them; "
    "name its format, or give `stream` the path of the text, as in {text: delta}"
)


class Reader(StreamReader):
    def start(self) -> None:
        self._events: list[Event] = []
        self._is_done = False

    def events(self) -> Iterator[Event]:
        if self.source.is_sse:
            return self.source.server_sent()
        if is_in_frames(self.source.text, self.arrival.content_type):
            raise BadStream(_IS_JSON)
        return self.source.chunks()

    def take(self, event: Event) -> str:
        if event.name == "error":
            raise ErrorEvent(event.data)
        if self.source.is_sse and (event.text == DONE or event.name in _ENDINGS):
            self._is_done = True
            return ""
        if event.name in _NOT_TEXT:
            return ""
        if isinstance(event.data, dict) and event.data.get("error"):
            raise ErrorEvent(event.data)
        self._events.append(event)
        return event.text

    def missing_ending(self) -> str | None:
        return None if self._is_done else self.missing_framing()

    def reply(self, settings: Settings) -> Reply:
        encoded = sum(e.data != e.text and isinstance(e.data, dict | str) for e in self._events)
        if encoded > len(self._events) / 2:
            raise BadStream(_IS_JSON)
        doubt = "" if self._is_done else self.doubt_about_framing()
        if len(names := sorted({event.name for event in self._events})) > 1:
            doubt = f"events of several names were joined ({some(names)}), which may split a phrase"
        if self.source.is_sse and (stray := _STRAY_LINE.search(self.source.text)):
            doubt = (
                f"the line {show(stray[0])} is in no event, and was lost; have the app begin each "
                "line of a piece with `data: `"
            )
        return Reply("".join(event.text for event in self._events), doubt=doubt)
