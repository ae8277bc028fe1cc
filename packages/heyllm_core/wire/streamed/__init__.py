"""Joins a streamed reply. Each format has a module with a `Reader`, and none does I/O."""

import importlib
from typing import NamedTuple

from heyllm_core.model.arrival import Arrival
from heyllm_core.model.chat import Reply, Settings
from heyllm_core.model.provider_error import ProviderError
from heyllm_core.model.values import JsonObject
from heyllm_core.suite.endpoints import has_think_tags
from heyllm_core.text import reasoning
from heyllm_core.text.display import show
from heyllm_core.wire.streamed.reader import BadStream, Cut, StreamReader

_MODULES = {
    "openai": "openai_chat",
    "openai-compatible": "openai_chat",
    "openai-responses": "openai_responses",
    "text": "plain",
}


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


def join(how: str | JsonObject, arrival: Arrival) -> Joined:
    """`how` is the value of `stream`, or a provider's kind. Raises BadStream."""
    name = _MODULES.get(how, how) if isinstance(how, str) else "custom"
    reader: StreamReader = importlib.import_module(f"{__name__}.{name}").Reader(how, arrival)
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
            why = arrival.broken or "it ended early"
            raise Cut(f"the stream was truncated: {why}, without {missing}")
    except BadStream as error:
        error.heard = "".join(piece for _, piece in pieces)
        raise
    return Joined(reader, pieces, seconds)
