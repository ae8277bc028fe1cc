"""Takes an app's call to a provider down the stack of handlers, and its answer back."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from heyllm_core.errors import Unverified
from heyllm_core.exchange.budget import Meter
from heyllm_core.exchange.cassette import Cassette
from heyllm_core.exchange.exchange import Exchange
from heyllm_core.exchange.handlers import Forward, Metered, Replay, Rewrite, behind
from heyllm_core.exchange.steering import OldReplies, Patches
from heyllm_core.model.usage import is_model_of, price_for
from heyllm_core.providers.model import Model
from heyllm_core.runtime import http
from heyllm_core.runtime.listener import Incoming, Outgoing
from heyllm_core.runtime.network import OUR_NETWORK, Network
from heyllm_core.tap.faults import Faults
from heyllm_core.tap.upstreams import Upstreams
from heyllm_core.wire import framing

_READS_ON_SECONDS = 0.5  # after the app has gone, in case only the stream's closing marks are left
_READING_SECONDS = 1.0  # An app may send a tool's result before we have read the reply that asked.
_MOST_TOOL_NAMES = 1000


class HungUp(Unverified):
    def __init__(self, how: str = "the app hung up before the provider had answered in full"):
        super().__init__(how)


@dataclass(eq=False)
class Call(Exchange):
    """An exchange of an app, with how far it has got."""

    is_ending: bool = False  # its answer has begun, and is no stream
    is_over: bool = False


@dataclass
class Carrier:
    """For the calls of one attempt, or of one command."""

    upstreams: Upstreams
    meter: Meter
    cassette: Cassette | None
    patches: Patches | None = None
    old_replies: OldReplies | None = None
    keeps_time: bool = False
    network: Network = OUR_NETWORK
    faults: Faults = field(default_factory=Faults)  # also those of its services
    instead: Model | None = None  # It gets the calls for the model of the one in its `inPlaceOf`.
    _tool_names: dict[str, str] = field(default_factory=dict)
    _named: threading.Condition = field(default_factory=threading.Condition)
    _unread_replies: int = 0

    def carry(self, call: Call, incoming: Incoming, provider: Model, out: Outgoing) -> None:
        """Whatever goes wrong ends up in `call.error`."""
        call_with, meant = partial(self.upstreams.call_to, provider, incoming), provider
        if self.instead and _is_to_move(call, self.instead):
            call_with = partial(self.upstreams.moved_call, provider, self.instead, incoming)
            provider = self.instead
            call.move_to(provider.settings)

        def without_keys(body: bytes) -> bytes:
            return self.upstreams.without_key(provider, self.upstreams.without_key(meant, body))

        relay = call.sink = _Relay(call, out, without_keys)

        def send(exchange: Exchange) -> http.Answer:
            sending = call_with(exchange.content)
            provider.wait_for_turn(self.meter)
            return http.send(replace(sending, relay=relay, network=self.network))

        live = Metered(self.meter, price_for(call.model, provider.settings), Forward(send))
        handler = behind(self.cassette, live, keeps_time=self.keeps_time)
        if self.old_replies:
            handler = Replay(self.old_replies, handler, self.keeps_time)
        if self.patches:
            handler = Rewrite(self.patches.apply, handler)
        if self.faults.listed:
            handler = Rewrite(self.faults.edit_results, handler)
        try:
            with self._naming_tools(call):
                handler(call)
            if not call.is_replayed and relay.has_lost_something():
                raise HungUp
        except Unverified as error:
            call.error = error
            if not out.has_begun:
                out.refuse(502 if isinstance(error, http.Unreachable) else 400, error.message)

    @contextlib.contextmanager
    def _naming_tools(self, call: Call) -> Iterator[None]:
        """Where the provider keeps the history, only earlier replies tell whose result one is."""
        messages = call.view["messages"] if call.view else []
        unnamed = {each["id"] for each in messages if "id" in each and "name" not in each}
        with self._named:
            if unnamed:
                self._named.wait_for(
                    lambda: unnamed <= self._tool_names.keys() or not self._unread_replies,
                    _READING_SECONDS,
                )
                call.name_tools({k: v for k, v in self._tool_names.items() if k in unnamed})
            self._unread_replies += 1
        try:
            yield
        finally:
            with self._named:
                made = call.reply.calls if call.reply else ()
                self._tool_names |= {each.id: each.name for each in made if each.id}
                while len(self._tool_names) > _MOST_TOOL_NAMES:
                    del self._tool_names[next(iter(self._tool_names))]
                self._unread_replies -= 1
                self._named.notify_all()


def _is_to_move(call: Call, instead: Model) -> bool:
    """An app may ask one provider for several models, and the others stay where they are."""
    is_theirs = call.provider["name"] == instead.settings["inPlaceOf"]
    return is_theirs and bool(call.view) and is_model_of(call.model, call.provider)


class _Relay:
    def __init__(self, call: Call, out: Outgoing, clean: Callable[[bytes], bytes]) -> None:
        """An error may quote the real key, so it is held until it is whole, and passes `clean`."""
        self._call, self._out, self._clean = call, out, clean
        self._error: bytearray | None = None
        self.delivered = 0  # chunks
        self._gone_at: float | None = None

    def begin(self, status: int, headers: Mapping[str, str]) -> None:
        self._call.answered_at = time.monotonic()
        self._call.is_ending = not framing.named_by(headers.get("content-type", ""))
        if status >= 400:
            self._error = bytearray()
            headers = {name: value for name, value in headers.items() if name != "content-length"}
        self._out.begin(status, headers)

    def end(self) -> None:
        if self._error:
            self._out.write(self._clean(bytes(self._error)))
        self._out.end()

    def write(self, data: bytes) -> None:
        if self._error is None:
            self._out.write(data)
        else:
            self._error += data
        if not self._out.is_gone:
            self.delivered += 1
            return
        self._gone_at = self._gone_at or time.monotonic()
        if not self._call.is_replayed and time.monotonic() > self._gone_at + _READS_ON_SECONDS:
            raise HungUp

    def has_lost_something(self) -> bool:
        assert self._call.answer
        chunks, reply, pieces = (
            self._call.answer.arrival.chunks,
            self._call.reply,
            self._call.pieces,
        )
        if self.delivered == len(chunks):
            return False
        last_text = pieces[-1][0] if pieces and reply and not reply.calls else None
        return last_text is None or chunks[self.delivered].seconds <= last_text
