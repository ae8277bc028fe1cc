"""The handlers that stand in for a provider: Inject -> Script. The server sends their answer."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from heyllm_core.exchange.exchange import Exchange
from heyllm_core.exchange.handlers import Handler
from heyllm_core.model.chat import Arrival, Chunk
from heyllm_core.model.values import JsonObject
from heyllm_core.runtime.http import Answer
from heyllm_core.text import jsontext
from heyllm_core.wire import framing
from heyllm_core.wire.contract import ServedReply, WireFormat
from heyllm_core.wire.streams import is_stream_wanted


@dataclass
class Script:
    """Answers with a reply in the request's format, whole or streamed."""

    reply: ServedReply

    def __call__(self, exchange: Exchange) -> None:
        spoken = exchange.spoken
        body = spoken.write_reply(self.reply)
        if is_stream_wanted(exchange.path, exchange.request):
            chunks = _chunks_of(spoken, spoken.write_stream(body, exchange.request))
            headers = {"content-type": spoken.STREAM_TYPE}
            exchange.answer = Answer(200, headers, "", 0, Arrival(chunks))
        else:
            exchange.answer = json_answer(200, body)


@dataclass
class Inject:
    """Adds the fault that a rule names, if it names one. A lost answer is None."""

    rule: JsonObject
    next: Handler

    def __call__(self, exchange: Exchange) -> None:
        rule, is_stream = self.rule, is_stream_wanted(exchange.path, exchange.request)
        way, spoken = way_to_break(rule), exchange.spoken
        # A whole reply has no place to break at, so all of it is lost.
        if way == "disconnect" or (not is_stream and way in ("cutAfter", "stallAfter")):
            return
        error = error_of(rule.get("error", "a scripted error"))
        is_error = not is_stream if "errorAfter" in rule else "error" in rule
        if is_error or rule.get("status", 200) != 200:
            # The SDKs of the other formats look for the message elsewhere.
            is_usual = spoken.STREAM_TYPE == framing.SSE
            body = {"error": error} if is_usual else spoken.write_error(error)[1]
            exchange.answer = json_answer(int(rule.get("status", 500)), body)
            return
        self.next(exchange)
        if way and exchange.answer:
            # However large the number is, the stream must lack its ending.
            kept = exchange.answer.arrival.chunks[:-1][: int(rule[way])]
            arrival = Arrival(kept, broken=way)
            if way == "errorAfter":
                arrival = Arrival([*kept, *_chunks_of(spoken, [spoken.write_error(error)])])
            exchange.answer = exchange.answer._replace(arrival=arrival)


def way_to_break(rule: JsonObject) -> str | None:
    """If a rule names several, the first of these counts."""
    if rule.get("disconnect"):
        return "disconnect"
    return next((key for key in ("cutAfter", "stallAfter", "errorAfter") if key in rule), None)


def error_of(message: str) -> JsonObject:
    return {"type": "mock_error", "message": message}


def json_answer(status: int, body: Any) -> Answer:
    data = jsontext.dumps(body)
    headers = {"content-type": "application/json", "content-length": str(len(data))}
    return Answer(status, headers, "", 0, Arrival([Chunk(0, data)]))


def _chunks_of(spoken: WireFormat, events: Iterable[tuple[str, Any]]) -> list[Chunk]:
    how = spoken.STREAM_TYPE
    return [Chunk(0, framing.as_sent(framing.event_text(*event, how), how)) for event in events]
