"""What passes the tap unread: a WebSocket, and all that goes to a host that is not listed."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import urlsplit

import h11

from heyllm_core.errors import Obstacle, Unverified
from heyllm_core.model.chat import Settings
from heyllm_core.model.steps import TunnelStep
from heyllm_core.runtime import http, tunnels
from heyllm_core.runtime.listener import NOT_PASSED_ON, Incoming, Outgoing, Peer
from heyllm_core.runtime.network import Network
from heyllm_core.tap.carrier import Call
from heyllm_core.tap.services import NotSent, Service, ServiceCarrier
from heyllm_core.text import encoding
from heyllm_core.text.origins import is_loopback, origin_of
from heyllm_core.text.unlisted import why_not_probed

_LONGEST_SECONDS = 86_400.0
UNTRUSTED = (
    "the app broke off TLS with the tap before it sent a request, so it may not trust the tap's "
    "CA. Python reads that from SSL_CERT_FILE, requests from REQUESTS_CA_BUNDLE, boto3 from "
    "AWS_CA_BUNDLE, Node from NODE_EXTRA_CA_CERTS, and Go on Linux from SSL_CERT_FILE. Have the "
    "app keep those and name no CA file of its own; or, as for Java or gRPC, have it read its "
    "address from a variable"
)


class Frozen(Unverified):
    obstacle = Obstacle.FROZEN


class Forbidden(Unverified):
    obstacle = Obstacle.UNLISTED


@dataclass(eq=False)
class Passage(Call):
    """Its `path` is the origin that it leads to."""

    service: str = ""
    is_a_greeting: bool = False  # TLS with a listed host, which is no step unless it fails
    refusal: str = ""  # An app may do without such a host, so that is no `error` of the attempt.

    @property
    def is_unlisted(self) -> bool:
        return not (self.service or self.provider or self.is_a_greeting)

    def step(self) -> TunnelStep:
        step: TunnelStep = {"type": "tunnel", "origin": self.path}
        if self.service:
            step["service"] = self.service
        elif self.provider:
            step["provider"] = self.provider["name"]
        if error := self.error.message if self.error else self.refusal:
            step["error"] = error
        return step


def to_an_unlisted_host(origin: str, rules: ServiceCarrier) -> Passage:
    passage = Passage("CONNECT", origin, None)
    if not rules.may_reach_others:
        passage.error = Forbidden(why_not_probed([origin]))
    elif rules.is_frozen and not is_loopback(origin):
        passage.refusal = f"{origin} is not listed, so --calls frozen refuses it"
    return passage


def websocket_to(origin: str, other_end: Service | Settings, rules: ServiceCarrier) -> Passage:
    service, provider = (other_end, {}) if isinstance(other_end, Service) else (None, other_end)
    passage = Passage("GET", origin, None, provider, service=service.name if service else "")
    if service and "stub" in service.settings:
        passage.error = Unverified("a WebSocket cannot be stubbed; remove the service's `stub`")
    elif rules.is_frozen:
        passage.error = Frozen("a WebSocket cannot be frozen; run this case with --calls live")
    elif service and rules.lent and not service.may_be_probed:
        fix = "if it changes nothing, give the service `readOnly: true`"
        passage.error = NotSent(f"a probe cannot tell what a WebSocket would repeat; {fix}")
    return passage


def tunnel(
    origin: str, peer: Peer, out: Outgoing, network: Network, may_send: Callable[[bytes], bool]
) -> None:
    """For a CONNECT. TLS is between the app and the host."""
    try:
        server = http.connect(origin, network, is_secure=False)
    except Unverified as error:
        out.refuse(502, error.message)
        return
    with server:
        peer.open_tunnel()
        tunnels.join(peer.socket, server, peer.unread(), may_send)


def upgrade(
    call: http.Call, peer: Peer, out: Outgoing, network: Network, may_send: Callable[[bytes], bool]
) -> None:
    """For a WebSocket, whose first request is the last that we read."""
    url = urlsplit(call.url)
    try:
        server = http.connect(origin_of(call.url), network, is_secure=url.scheme == "https")
    except Unverified as error:
        out.refuse(502, error.message)
        return
    host = origin_of(call.url).partition("://")[2]
    headers = {"host": host, **call.headers, "connection": "upgrade", "upgrade": "websocket"}
    head = h11.Request(
        method=call.method,
        target=url._replace(scheme="", netloc="").geturl() or "/",
        headers=[(name.encode(), encoding.encode(value)) for name, value in headers.items()],
    )
    with server:
        first = h11.Connection(h11.CLIENT).send(head) + peer.unread()
        tunnels.join(peer.socket, server, first, may_send)


def as_sent(incoming: Incoming) -> http.Call:
    headers = {k: v for k, v in incoming.headers.items() if k not in NOT_PASSED_ON}
    return http.Call(incoming.method, incoming.origin + incoming.target, headers)


def pass_on(incoming: Incoming, body: Iterator[bytes], out: Outgoing, network: Network) -> None:
    """For plain HTTP, which a client sends to its proxy request by request."""
    call, own = as_sent(incoming), incoming.headers
    kept = ("host", "content-length", "accept-encoding")
    call.headers = {**call.headers, **{name: own[name] for name in kept if name in own}}
    call.body = body if "content-length" in own or "transfer-encoding" in own else None
    call.timeout, call.network, call.relay = _LONGEST_SECONDS, network, _Unread(out)
    call.keeps_body = call.decodes = False
    # Without an answer the connection is cut, since the app could take one of ours for the host's.
    with contextlib.suppress(Unverified):
        http.send(call)
        out.end()


class _Unread(NamedTuple):
    out: Outgoing

    def begin(self, status: int, headers: Mapping[str, str]) -> None:
        self.out.begin(status, headers)

    def write(self, data: bytes) -> None:
        self.out.write(data)
        if self.out.is_gone:
            raise Unverified("the app hung up")
