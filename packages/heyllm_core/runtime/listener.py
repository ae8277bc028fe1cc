"""An HTTP server on loopback, with a thread for each connection. h11 speaks the protocol."""

import contextlib
import re
import select
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from http import HTTPStatus
from typing import NamedTuple

import h11

from heyllm_core.text import encoding, jsontext

HOST = "127.0.0.1"
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.I)
_LARGEST_BODY = 64 * 1024 * 1024
_POLL_SECONDS = 0.02
PHRASES = {each.value: each.phrase for each in HTTPStatus}  # Clients show them in their errors.
TOO_LARGE = f"the request's body is larger than {_LARGEST_BODY >> 20} MiB, and was not passed on"
# These describe one connection, or how a body is packed for it.
NOT_PASSED_ON = frozenset(
    "host connection keep-alive te trailer upgrade expect transfer-encoding content-length "
    "accept-encoding proxy-authorization proxy-connection".split()
)


class Incoming(NamedTuple):
    method: str
    target: str
    headers: dict[str, str]  # names in lower case
    body: bytes
    origin: str = ""  # the server that the client meant, if it came to us as to a proxy

    @property
    def is_for_loopback(self) -> bool:
        """A web page could reach us under a name of its own."""
        return bool(_LOOPBACK.fullmatch(self.headers.get("host", HOST)))


class Outgoing:
    """The answer to one request. Once the client has gone, writing does nothing."""

    def __init__(self, client: socket.socket, protocol: h11.Connection, method: str) -> None:
        self._client, self._protocol, self._method = client, protocol, method
        self._unsent = b""
        self.has_begun = self.is_gone = False

    def begin(self, status: int, headers: Mapping[str, str]) -> None:
        """A header that is sent several times has its values on separate lines."""
        kept = {k: v for k, v in headers.items() if k not in NOT_PASSED_ON}
        if is_sized := "content-length" in headers:
            kept["content-length"] = headers["content-length"]
        self.has_begun, self.is_gone = True, self._has_hung_up()
        listed = [
            (name.encode(), encoding.encode(value))
            for name, values in kept.items()
            for value in values.split("\n")
        ]
        # The head of a whole answer goes out with its body, which saves a round of waking up.
        head = h11.Response(status_code=status, headers=listed, reason=PHRASES.get(status, ""))
        self._send(head, wait=is_sized)

    def write(self, data: bytes) -> None:
        if self._method != "HEAD":
            self._send(h11.Data(data))

    def end(self) -> None:
        self._send(h11.EndOfMessage())

    def refuse(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        """In the shape of a provider's error, which every SDK shows, and does not retry."""
        body = jsontext.dumps({"error": {"type": "heyllm_tap", "message": f"heyllm: {message}"}})
        retry = {} if status == 502 else {"x-should-retry": "false"}
        head = {"content-type": "application/json", "content-length": str(len(body)), **retry}
        self.begin(status, {**head, **(headers or {})})
        self.write(body)
        self.end()

    def wait_until_gone(self) -> None:
        with contextlib.suppress(OSError):
            while self._client.recv(1 << 16):
                pass

    def hangs_up_in(self, seconds: float) -> bool:
        """Waits that long, or until the client has gone."""
        deadline = time.monotonic() + seconds
        while not self._has_hung_up():
            if (left := deadline - time.monotonic()) <= 0:
                return False
            time.sleep(min(left, _POLL_SECONDS))
        return True

    def _send(self, event: h11.Event, *, wait: bool = False) -> None:
        if self.is_gone:
            return
        try:
            self._unsent += self._protocol.send(event) or b""
            if self._unsent and not wait:
                self._client.sendall(self._unsent)
                self._unsent = b""
        except (OSError, h11.LocalProtocolError):
            self.is_gone = True

    def _has_hung_up(self) -> bool:
        """The first write to a closed connection would still succeed."""
        try:
            poller = select.poll()
            poller.register(self._client, select.POLLIN)
            return bool(poller.poll(0)) and not self._client.recv(1, socket.MSG_PEEK)
        except (OSError, ValueError):
            return True


class Peer:
    """One client's connection. Its methods may raise OSError or h11.ProtocolError."""

    def __init__(self, client: socket.socket, received: bytes = b"") -> None:
        self.socket = client
        self._protocol = h11.Connection(h11.SERVER)
        if received:
            self._protocol.receive_data(received)

    def requests(self) -> Iterator[tuple[Incoming, Outgoing]]:
        """Each without its body. An answer that is not ended is cut, and is the last."""
        while isinstance(head := self._next_event(), h11.Request):
            headers: dict[str, str] = {}
            for name, value in ((k.decode(), v.decode(errors="replace")) for k, v in head.headers):
                gap = "; " if name == "cookie" else ", "
                headers[name] = headers[name] + gap + value if name in headers else value
            method = head.method.decode()
            incoming = Incoming(method, head.target.decode(), headers, b"")
            yield incoming, Outgoing(self.socket, self._protocol, method)
            if self._protocol.our_state is not h11.DONE:
                return
            self.skip_body()
            if self._protocol.their_state is not h11.DONE:
                return
            self._protocol.start_next_cycle()

    def body(self) -> Iterator[bytes]:
        while self._protocol.their_state is h11.SEND_BODY:
            if isinstance(event := self._next_event(), h11.Data):
                yield bytes(event.data)

    def skip_body(self) -> None:
        """A client that is still sending would not get to read its answer."""
        for _ in self.body():
            pass

    def with_body(self, incoming: Incoming) -> Incoming | None:
        """None if that is too large to hold."""
        body = bytearray()
        if int(incoming.headers.get("content-length", 0)) <= _LARGEST_BODY:
            for data in self.body():
                body += data
                if len(body) > _LARGEST_BODY:
                    break
            else:
                return incoming._replace(body=bytes(body))
        self.skip_body()
        return None

    def open_tunnel(self) -> None:
        """Agrees to a CONNECT."""
        self.skip_body()
        agreed = h11.Response(status_code=200, headers=[], reason=b"OK")
        self.socket.sendall(self._protocol.send(agreed))

    def through_a_tunnel(self) -> "Peer":
        """Agrees to a CONNECT whose other end is we ourselves."""
        self.open_tunnel()
        return Peer(self.socket, self.unread())

    def unread(self) -> bytes:
        """What has come after the last request, once the connection no longer speaks HTTP."""
        self.skip_body()
        return bytes(self._protocol.trailing_data[0])

    def _next_event(self) -> object:
        while (event := self._protocol.next_event()) is h11.NEED_DATA:
            if self._protocol.they_are_waiting_for_100_continue:
                go_on = h11.InformationalResponse(status_code=100, headers=[])
                self.socket.sendall(self._protocol.send(go_on))
            self._protocol.receive_data(self.socket.recv(1 << 16))
        return event


class Port:
    def __init__(self, port: int, serve: Callable[[Peer], None]) -> None:
        """Port 0 is any. May raise OSError."""
        self._socket = socket.create_server((HOST, port), backlog=4096)
        self._serve = serve
        self._clients: set[socket.socket] = set()
        self._is_closed = False
        self.address = f"{HOST}:{self._socket.getsockname()[1]}"
        self.url = f"http://{self.address}"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        self._is_closed = True
        for each in (self._socket, *self._clients.copy()):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def _accept(self) -> None:
        while not self._is_closed:
            with contextlib.suppress(OSError):
                client, _ = self._socket.accept()
                self._clients.add(client)
                threading.Thread(target=self._attend_to, args=(client,), daemon=True).start()

    def _attend_to(self, client: socket.socket) -> None:
        with client, contextlib.suppress(OSError, h11.ProtocolError):
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._serve(Peer(client))
        self._clients.discard(client)


class Listener(Port):
    """For a server that takes each request whole."""

    def __init__(self, port: int, handle: Callable[[Incoming, Outgoing], None]) -> None:
        def serve(peer: Peer) -> None:
            for head, out in peer.requests():
                if incoming := peer.with_body(head):
                    handle(incoming, out)
                else:
                    out.refuse(413, TOO_LARGE)

        super().__init__(port, serve)
