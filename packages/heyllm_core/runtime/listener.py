"""An HTTP server on loopback, with a thread for each connection. h11 speaks the protocol."""

import contextlib
import select
import socket
import threading
from collections.abc import Callable, Mapping
from typing import NamedTuple

import h11

from heyllm_core.text import encoding, jsontext

HOST = "127.0.0.1"
_LARGEST_BODY = 64 * 1024 * 1024
# These describe one connection, or a body that the HTTP client has decoded.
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


class Outgoing:
    """The answer to one request. Once the client has gone, writing does nothing."""

    def __init__(self, client: socket.socket, protocol: h11.Connection, method: str) -> None:
        self._client, self._protocol, self._method = client, protocol, method
        self._unsent = b""
        self.has_begun = self.is_gone = False

    def begin(self, status: int, headers: Mapping[str, str]) -> None:
        kept = {k: v for k, v in headers.items() if k not in (*NOT_PASSED_ON, "content-encoding")}
        is_sized = "content-length" in headers and "content-encoding" not in headers
        if is_sized:
            kept["content-length"] = headers["content-length"]
        self.has_begun, self.is_gone = True, self._has_hung_up()
        listed = [(name.encode(), encoding.encode(value)) for name, value in kept.items()]
        # The head of a whole answer goes out with its body, which saves a round of waking up.
        self._send(h11.Response(status_code=status, headers=listed), wait=is_sized)

    def write(self, data: bytes) -> None:
        if self._method != "HEAD":
            self._send(h11.Data(data))

    def end(self) -> None:
        self._send(h11.EndOfMessage())

    def refuse(self, status: int, message: str) -> None:
        """In the shape of a provider's error, which every SDK shows, and does not retry."""
        body = jsontext.dumps({"error": {"type": "heyllm_tap", "message": f"heyllm: {message}"}})
        retry = {} if status == 502 else {"x-should-retry": "false"}
        head = {"content-type": "application/json", "content-length": str(len(body)), **retry}
        self.begin(status, head)
        self.write(body)
        self.end()

    def wait_until_gone(self) -> None:
        with contextlib.suppress(OSError):
            while self._client.recv(1 << 16):
                pass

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


class Listener:
    def __init__(self, port: int, handle: Callable[[Incoming, Outgoing], None]) -> None:
        """Port 0 is any. An answer that `handle` does not end is cut. May raise OSError."""
        self._socket = socket.create_server((HOST, port), backlog=4096)
        self._handle = handle
        self._clients: set[socket.socket] = set()
        self._is_closed = False
        self.url = f"http://{HOST}:{self._socket.getsockname()[1]}"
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
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        protocol = h11.Connection(h11.SERVER)
        with client, contextlib.suppress(OSError, h11.ProtocolError):
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while incoming := _receive(client, protocol):
                self._handle(incoming, Outgoing(client, protocol, incoming.method))
                if protocol.our_state is not h11.DONE:
                    break
                protocol.start_next_cycle()
        self._clients.discard(client)


def _receive(client: socket.socket, protocol: h11.Connection) -> Incoming | None:
    head, body = None, bytearray()
    while len(body) <= _LARGEST_BODY:
        event = protocol.next_event()
        if event is h11.NEED_DATA:
            if protocol.they_are_waiting_for_100_continue:
                go_on = h11.InformationalResponse(status_code=100, headers=[])
                client.sendall(protocol.send(go_on))
            protocol.receive_data(client.recv(1 << 16))
        elif isinstance(event, h11.Request):
            head = event
        elif isinstance(event, h11.Data):
            body += event.data
        elif isinstance(event, h11.EndOfMessage) and head:
            headers = {k.decode(): v.decode(errors="replace") for k, v in head.headers}
            return Incoming(head.method.decode(), head.target.decode(), headers, bytes(body))
        else:
            break
    return None
