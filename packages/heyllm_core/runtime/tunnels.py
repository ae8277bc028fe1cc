"""Passes bytes between two sockets, unread and in flat memory."""

import contextlib
import select
import socket
import ssl
from collections.abc import Callable
from dataclasses import dataclass

_PIECE = 1 << 16
_PATIENCE_MS = 60_000
_NOT_YET = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


@dataclass
class _Flow:
    """One direction."""

    source: socket.socket
    target: socket.socket
    unsent: bytes = b""
    has_ended: bool = False

    def read(self) -> bool:
        """Whether anything came, even if that was the end."""
        if self.unsent or self.has_ended:
            return False
        with contextlib.suppress(*_NOT_YET):
            self.unsent = self.source.recv(_PIECE)
            if not self.unsent:
                self.has_ended = True
                socket.socket.shutdown(self.target, socket.SHUT_WR)  # TLS's own ends both ways.
            return True
        return False

    def write(self) -> bool:
        if not self.unsent:
            return False
        with contextlib.suppress(*_NOT_YET):
            self.unsent = self.unsent[self.target.send(self.unsent) :]
            return True
        return False


def join(
    client: socket.socket, server: socket.socket, first: bytes, may_send: Callable[[bytes], bool]
) -> None:
    """Until the server has ended, or `may_send` forbids what the client sends next.

    `first` is what the client has sent so far. It takes one thread, since two cannot share a TLS
    connection. May raise OSError.
    """
    up, down = _Flow(client, server, first), _Flow(server, client)
    client.setblocking(False)
    server.setblocking(False)
    while not down.has_ended:
        has_read = up.read()
        if has_read and up.unsent and not may_send(up.unsent):
            return
        if not any([has_read, up.write(), down.read(), down.write()]) and not _wait(up, down):
            return


def _wait(*flows: _Flow) -> bool:
    """False if one side has ended, and the other has long been silent."""
    wanted: dict[socket.socket, int] = {}
    for flow in (flow for flow in flows if not flow.has_ended):
        end, event = (flow.target, select.POLLOUT) if flow.unsent else (flow.source, select.POLLIN)
        wanted[end] = wanted.get(end, 0) | event
    poller = select.poll()
    for end, events in wanted.items():
        poller.register(end, events)
    return bool(poller.poll(_PATIENCE_MS if any(flow.has_ended for flow in flows) else None))
