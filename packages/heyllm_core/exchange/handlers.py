"""The stack that every exchange goes down. Each handler wraps the next, as an httpx transport does.

    Rewrite -> Replay -> Record -> Metered -> Forward

Our own providers put their retries around Metered.
A handler returns once the exchange has a usable answer, and else raises Unverified.
"""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from heyllm_core.exchange import recordings
from heyllm_core.exchange.budget import Meter
from heyllm_core.exchange.exchange import Exchange
from heyllm_core.model.calls import OWN_REPLY, named_parts
from heyllm_core.runtime.http import Answer
from heyllm_core.text.jsontext import as_text

if TYPE_CHECKING:  # The mock has none, and never loads it.
    from heyllm_core.exchange.cassette import Cassette

Handler = Callable[[Exchange], None]

_CHARACTERS_A_TOKEN = 4


@dataclass
class Rewrite:
    """Changes the request, as a probe or a fault asks."""

    edit: Handler
    next: Handler

    def __call__(self, exchange: Exchange) -> None:
        self.edit(exchange)
        self.next(exchange)


@dataclass
class Replay:
    """Answers from a cassette if it can. The usage of a replay counts for checks, but is free."""

    cassette: "Cassette"
    next: Handler
    keeps_time: bool = False  # It takes as long as the call did, since a check times the app.

    def __call__(self, exchange: Exchange) -> None:
        if (recording := self.cassette.play(exchange)) is None:
            self.next(exchange)
            return
        exchange.is_replayed = True
        if recording["contentType"] == OWN_REPLY:
            exchange.reply, usage = recordings.own_reply_in(recording)
            exchange.usages.append(usage)
            return
        answer = exchange.answer = recordings.answer_of(recording)
        self._send_to_client(exchange, answer, is_whole="events" not in recording)
        exchange.receive(answer)
        if exchange.reply:
            exchange.reply.seconds = answer.seconds

    def _send_to_client(self, exchange: Exchange, answer: Answer, *, is_whole: bool) -> None:
        if exchange.sink is None:
            return
        chunks = answer.arrival.chunks
        size = {"content-length": str(len(chunks[0].data))} if is_whole else {}
        first = chunks[0].seconds if chunks else 0
        if self.keeps_time:
            time.sleep(first)
        exchange.sink.begin(answer.status, {**size, **answer.headers})
        for number, chunk in enumerate(chunks, 1):
            if self.keeps_time and number == len(chunks):
                time.sleep(max(0, answer.seconds - first))
            exchange.sink.write(chunk.data)
        exchange.sink.end()


@dataclass
class Record:
    cassette: "Cassette"
    next: Handler

    def __call__(self, exchange: Exchange) -> None:
        self.next(exchange)
        self.cassette.record(exchange)


@dataclass
class Metered:
    """Charges what a try used, even if its answer was of no use."""

    meter: Meter
    price: Mapping[str, float] | None
    next: Handler

    def __call__(self, exchange: Exchange) -> None:
        earlier = len(exchange.usages)
        try:
            self.next(exchange)
        finally:
            for usage in exchange.usages[earlier:]:
                self.meter.charge(usage.at_price(self.price))
                if usage.unmetered and self.meter.budget.limit is not None:
                    self.meter.budget.charge(max(0, _estimate(exchange) - usage.tokens))


def _estimate(exchange: Exchange) -> int:
    """The tokens of its text, so that a call without figures cannot spend without limit."""
    asked = named_parts(exchange.view) if exchange.view else exchange.request
    texts = ["" if isinstance(asked, str) else as_text(asked)]  # An upload holds no text.
    if reply := exchange.reply:
        texts += [reply.text, reply.reasoning, *(as_text(call.args) for call in reply.calls)]
    return sum(map(len, texts)) // _CHARACTERS_A_TOKEN


@dataclass
class Forward:
    """Asks the provider. `send` passes the answer's bytes to the exchange's sink as they come."""

    send: Callable[[Exchange], Answer]

    def __call__(self, exchange: Exchange) -> None:
        answer = exchange.answer = self.send(exchange)
        if exchange.sink and not answer.arrival.broken:
            exchange.sink.end()
        exchange.receive(answer)


def behind(cassette: "Cassette | None", live: Handler, *, keeps_time: bool = False) -> Handler:
    """Replays what the cassette holds, and records the rest."""
    return Replay(cassette, Record(cassette, live), keeps_time) if cassette else live
