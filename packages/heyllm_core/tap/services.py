"""Takes an app's call to a service down the stack of handlers, and its answer back.

    Stub, or: Replay what a probe plays -> Replay -> Record -> Replay what was lent, or Forward

A probe's write never gets to Forward.
"""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self
from urllib.parse import urlsplit

from heyllm_core.checks.service_requests import as_seen_by
from heyllm_core.errors import Obstacle, Unverified
from heyllm_core.exchange.cassette import Cassette
from heyllm_core.exchange.credentials import Masker
from heyllm_core.exchange.exchange import Exchange
from heyllm_core.exchange.handlers import Forward, Handler, Replay, behind
from heyllm_core.exchange.service_calls import LARGEST_KEPT, NO_ANSWER, ServiceExchange
from heyllm_core.matchers.match import match
from heyllm_core.model.chat import Arrival, Chunk
from heyllm_core.model.steps import READS
from heyllm_core.model.values import JsonObject
from heyllm_core.runtime import http
from heyllm_core.runtime.listener import NOT_PASSED_ON, Incoming, Outgoing
from heyllm_core.runtime.network import OUR_NETWORK, Network
from heyllm_core.tap.carrier import Call
from heyllm_core.text import encoding, jsontext
from heyllm_core.text.key_shapes import holds_an_overwritten_value
from heyllm_core.text.origins import are_the_same, is_under, origin_of, prefix_of

_TIMEOUT_SECONDS = 600.0  # The app and its case have limits of their own.
_SOON_OVER = 1024 * 1024  # bytes
_NEVER_SENT = (
    "a probe sends a service nothing but GET and HEAD, and neither the run nor the record has an "
    "answer to this request. Run `heyllm record`, or give the service a `stub`; or, if this "
    "changes nothing, `readOnly: true`"
)
_MASKED_LOGIN = (
    "it refused a token or cookie that was masked in a replayed answer. List the URL that signs "
    "in as a service of its own, with `readOnly: true`; or run `heyllm record --always LAYER`"
)


class NotSent(Unverified):
    obstacle = Obstacle.WRITE


class Service(NamedTuple):
    name: str
    url: str
    origin: str
    settings: JsonObject

    @classmethod
    def of(cls, name: str, settings: JsonObject) -> Self:
        """May raise Unverified."""
        try:
            return cls(name, settings["url"], origin_of(settings["url"]), settings)
        except ValueError as error:
            raise Unverified(f"the `url` of the service {name} is none: {error}") from error

    @property
    def prefix(self) -> str:
        return prefix_of(self.url)

    @property
    def may_be_probed(self) -> bool:
        """With any method."""
        return bool(self.settings.get("readOnly"))

    def url_at(self, address: str) -> str:
        """With the tap's address in place of its own."""
        parts = urlsplit(self.url)
        login = "".join(parts.netloc.rpartition("@")[:2])
        return parts._replace(scheme="http", netloc=login + address).geturl()


def service_at(origin: str, target: str, listed: Sequence[Service]) -> Service | None:
    """The one whose `url` has the most in common with a request."""
    there = (each for each in listed if are_the_same(each.origin, origin))
    fitting = (each for each in there if is_under(each.prefix, target))
    return max(fitting, key=lambda each: len(each.prefix), default=None)


@dataclass(eq=False)
class ServiceCall(ServiceExchange, Call):
    pass


@dataclass
class ServiceCarrier:
    """For the calls of one attempt, or of one command."""

    listed: Sequence[Service] = ()
    network: Network = OUR_NETWORK
    cassette: Cassette | None = None
    is_frozen: bool = False
    lent: Cassette | None = None  # Only a probe has this: the answers to what it may not send.
    played: Cassette | None = None
    may_reach_others: bool = True  # hosts that are not listed
    keeps_time: bool = False
    masker: Masker = field(default_factory=Masker)

    def call_to(self, service: Service, incoming: Incoming) -> ServiceCall:
        method, target, headers, body, _ = incoming
        return ServiceCall.to(service.name, method, target, headers, body, self.masker)

    def carry(self, call: ServiceCall, incoming: Incoming, service: Service, out: Outgoing) -> None:
        """An outage ends up in `call.outage`, and all else that goes wrong in `call.error`."""
        relay = call.sink = _Relay(call, out)
        try:
            self._handler(call, incoming, service, relay)(call)
        except http.Unreachable as error:
            call.outage = f"no answer came: {error.cause}"
            if not out.has_begun:
                out.begin(502, {"content-type": "text/plain"})
                out.write(NO_ANSWER.encode())
                out.end()
        except Unverified as error:
            call.error = error
            if not out.has_begun:
                out.refuse(400, error.message)

    def _handler(
        self, call: ServiceCall, incoming: Incoming, service: Service, relay: "_Relay"
    ) -> Handler:
        if "stub" in service.settings:
            return Forward(lambda _: _stubbed(call, service.settings["stub"], relay))
        handler: Handler = Forward(lambda _: self._send(call, incoming, relay))
        may_be_sent = (call.method in READS or service.may_be_probed) and not self.is_frozen
        if self.lent and not may_be_sent:
            handler = Replay(self.lent, _withhold, self.keeps_time)
        elif self.lent and call.method in READS:
            handler = Replay(self.lent, handler, self.keeps_time)
        handler = behind(self.cassette, handler, keeps_time=self.keeps_time)
        return Replay(self.played, handler, self.keeps_time) if self.played else handler

    def _send(self, call: ServiceCall, incoming: Incoming, relay: "_Relay") -> http.Answer:
        headers = {k: v for k, v in incoming.headers.items() if k not in NOT_PASSED_ON}
        sending = http.Call(
            incoming.method,
            incoming.origin + incoming.target,
            headers | {"accept-encoding": "identity"},
            incoming.body or None,
            _TIMEOUT_SECONDS,
            is_stream=True,
            relay=relay,
            keeps_body=False,
            network=self.network,
        )
        answer = http.send(sending)
        is_refused = answer.status in (400, 401, 403)
        if is_refused and holds_an_overwritten_value(
            " ".join([incoming.target, *headers.values()])
        ):
            relay.end()
            raise NotSent(_MASKED_LOGIN)
        arrival = answer.arrival._replace(chunks=[Chunk(answer.seconds, bytes(relay.body))])
        if relay.was_left:  # The app has had all that it wanted.
            arrival = arrival._replace(broken="")
        return answer._replace(headers=relay.headers, arrival=arrival)


def _withhold(_: Exchange) -> None:
    raise NotSent(_NEVER_SENT)


def _stubbed(call: ServiceCall, entries: Sequence[JsonObject], relay: "_Relay") -> http.Answer:
    step = call.step()
    fitting = (e for e in entries if not match(w := e.get("when", {}), as_seen_by(w, step), "when"))
    if (entry := next(fitting, None)) is None:
        raise Unverified("no entry of its `stub` fits this request; add one")
    call.is_stubbed, reply = True, entry["reply"]
    body, content_type = _body_of(reply)
    own = {name.lower(): jsontext.as_text(v) for name, v in reply.get("headers", {}).items()}
    headers = {"content-type": content_type, **own, "content-length": str(len(body))}
    relay.begin(reply.get("status", 200), headers)
    relay.write(body)
    arrival = Arrival([Chunk(0, body)], headers["content-type"])
    return http.Answer(reply.get("status", 200), headers, "", 0, arrival)


def _body_of(reply: Mapping[str, Any]) -> tuple[bytes, str]:
    if "json" in reply:
        return jsontext.dumps(reply["json"]), "application/json"
    return encoding.encode(reply.get("text", "")), "text/plain; charset=utf-8"


class _Relay:
    """Passes an answer on as it comes, and keeps it unless it is too large."""

    def __init__(self, call: ServiceCall, out: Outgoing) -> None:
        self._call, self._out = call, out
        self.headers: dict[str, str] = {}
        self.body = bytearray()
        self.was_left = False  # The app hung up on a stream that has no known end.

    def begin(self, status: int, headers: Mapping[str, str]) -> None:
        self.headers = {name: value for name, value in headers.items() if value}
        self._call.answered_at = time.monotonic()
        self._call.is_ending = int(headers.get("content-length", _SOON_OVER)) < _SOON_OVER
        self._out.begin(status, self.headers)
        if self._out.is_gone and not self._call.is_replayed:
            raise http.TimedOut("", "the app gave up waiting")

    def write(self, data: bytes) -> None:
        self._out.write(data)
        if self._out.is_gone and "content-length" not in self.headers:
            self.was_left = True
            if not self._call.is_replayed:
                raise TimeoutError  # That ends the reading.
        self.body += data
        self._call.is_kept &= len(self.body) <= LARGEST_KEPT
        if not self._call.is_kept:
            self.body.clear()

    def end(self) -> None:
        self._call.is_ending = True
        self._out.end()
