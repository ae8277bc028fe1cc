"""The ways in which an app's requests reach a line of the tap.

a request comes                                       and its `origin` is
to the line's own address, as to a base URL           empty
to the port that a service's `urlEnv` names           that service's
as to a proxy, with the line's password               what it asks for

TLS ends here only for a listed origin. A tunnel to any other is not read.
"""

import base64
import hmac
import os
import socket
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from functools import partial
from typing import Protocol
from urllib.parse import urlsplit

from heyllm_core.runtime import http
from heyllm_core.runtime.listener import Incoming, Outgoing, Peer, Port
from heyllm_core.text import encoding
from heyllm_core.text.origins import address_of, are_the_same, origin_of, with_plain_http

_NOT_OURS = "this proxy serves only the processes that heyllm started, which have it in HTTPS_PROXY"


class Router(Protocol):
    def listed(self) -> Iterable[str]:
        """The origins whose requests are to be read."""

    def route(self, incoming: Incoming, peer: Peer, out: Outgoing) -> None:
        """Its body is yet to be read from the peer."""

    def tunnel(self, origin: str, peer: Peer, out: Outgoing) -> None: ...

    def greeting(self, origin: str) -> AbstractContextManager[Callable[[], None]]:
        """Around TLS with a listed origin. What it yields is called for each request."""


class Proxy:
    def __init__(self, port: int, router: Router) -> None:
        """May raise OSError."""
        self._router = router
        self._login = f"heyllm:{os.urandom(16).hex()}"
        self._ports = {"": Port(port, self._serve)}  # by the origin that each stands for
        self.url = self._ports[""].url

    def address_for(self, origin: str) -> str:
        """It gets a port of its own, since an app may drop the path of a base URL."""
        if origin not in self._ports:
            self._ports[origin] = Port(0, partial(self._serve_by_address, origin=origin))
        return self._ports[origin].address

    def variables(self) -> dict[str, str]:
        """The user's own NO_PROXY is ours to honour. An app that had it would go around us."""
        url = f"http://{self._login}@{self._ports[''].address}"
        exempt = ",".join(port.address for port in self._ports.values())
        found = {"http_proxy": url, "https_proxy": url, "no_proxy": exempt}
        return found | {name.upper(): v for name, v in found.items()} | {"NODE_USE_ENV_PROXY": "1"}

    def close(self) -> None:
        for port in self._ports.values():
            port.close()

    # An app may connect anew for each request, and should not wait for two TLS handshakes.
    @http.handing_on_connections()
    def _serve(self, peer: Peer) -> None:
        for incoming, out in peer.requests():
            if incoming.target.startswith("/"):
                self._router.route(incoming, peer, out)
                continue
            try:
                origin, target = _destination_of(incoming)
            except ValueError:
                out.refuse(400, "the tap forwards only to an http or https URL")
                continue
            meant = self._origin_behind(origin)
            if meant is None and not self._has_password(incoming):
                out.refuse(407, _NOT_OURS, {"proxy-authenticate": 'Basic realm="heyllm"'})
            elif incoming.method != "CONNECT":
                origin = origin if meant is None else meant
                self._router.route(incoming._replace(target=target, origin=origin), peer, out)
            elif meant is None:
                self._connect(origin, peer, out)
                return
            else:
                self._serve_by_address(peer.through_a_tunnel(), meant)
                return

    def _origin_behind(self, asked: str) -> str | None:
        """If that is one of our own addresses. Some clients use the proxy even for those."""
        ports = self._ports.copy().items()
        return next(
            (each for each, port in ports if address_of(port.url) == address_of(asked)), None
        )

    def _has_password(self, incoming: Incoming) -> bool:
        given = incoming.headers.get("proxy-authorization", "").rpartition(" ")[2]
        return hmac.compare_digest(encoding.encode(given), base64.b64encode(self._login.encode()))

    def _serve_by_address(self, peer: Peer, origin: str) -> None:
        for incoming, out in peer.requests():
            if incoming.is_for_loopback:
                self._route_to(origin, incoming, peer, out)
            else:
                out.refuse(403, "the tap serves only 127.0.0.1 and localhost")

    def _connect(self, secure: str, peer: Peer, out: Outgoing) -> None:
        """A CONNECT does not say its scheme, and some clients tunnel plain HTTP too."""
        listed, plain = list(self._router.listed()), with_plain_http(secure)
        if any(are_the_same(secure, each) for each in listed):
            self._serve_tls(peer.through_a_tunnel().socket, secure)
        elif any(are_the_same(plain, each) for each in listed):
            inner = peer.through_a_tunnel()
            for incoming, answer in inner.requests():
                self._route_to(plain, incoming, inner, answer)
        else:
            self._router.tunnel(secure, peer, out)

    def _serve_tls(self, client: socket.socket, origin: str) -> None:
        from heyllm_core.tap import certificates  # It is slow to import.

        context = certificates.context_for(address_of(origin)[0])
        # The port keeps the socket itself, by which it ends the connection when it closes.
        with (
            self._router.greeting(origin) as on_request,
            context.wrap_socket(client.dup(), server_side=True) as secure,
        ):
            peer = Peer(secure)
            for incoming, out in peer.requests():
                on_request()
                self._route_to(origin, incoming, peer, out)

    def _route_to(self, origin: str, incoming: Incoming, peer: Peer, out: Outgoing) -> None:
        if incoming.target.startswith("/"):
            self._router.route(incoming._replace(origin=origin), peer, out)
        else:
            out.refuse(400, "the tap forwards only to the address that this connection is for")


def _destination_of(incoming: Incoming) -> tuple[str, str]:
    """Its origin, and its target there. May raise ValueError."""
    if incoming.method == "CONNECT":
        return origin_of(f"https://{incoming.target}"), ""
    url = urlsplit(incoming.target)
    return origin_of(incoming.target), (url.path or "/") + (f"?{url.query}" if url.query else "")
