"""Holds an HTTP exchange to one deadline.

A socket's time-out starts afresh with every byte, so a server that drips would never meet it.
"""

import contextlib
import functools
import socket
import threading
import time
import weakref
from collections.abc import Iterator
from typing import Any

_TICK = 0.05

_local = threading.local()
_active: dict[int, tuple[float, weakref.WeakSet[socket.socket]]] = {}


def trace(event: str, info: dict[str, Any]) -> None:
    """An httpx trace hook that notes the sockets which this thread opens."""
    if event.endswith(("connect_tcp.complete", "start_tls.complete")):
        _local.sockets.add(info["return_value"].get_extra_info("socket"))
        if threading.get_ident() not in _active:  # Time ran out while it was connecting.
            raise TimeoutError


@contextlib.contextmanager
def within(seconds: float) -> Iterator[None]:
    """Cut this thread's connections when time is up, and raise TimeoutError."""
    _start_watching()
    deadline = time.monotonic() + seconds
    if not hasattr(_local, "sockets"):
        _local.sockets = weakref.WeakSet()
    _active[threading.get_ident()] = deadline, _local.sockets
    try:
        yield
    finally:
        # Also after success: a cut may look like the end of a body.
        if _active.pop(threading.get_ident(), None) is None:
            raise TimeoutError


@functools.cache
def _start_watching() -> None:
    threading.Thread(target=_watch, daemon=True).start()


def _watch() -> None:
    while True:
        time.sleep(_TICK)
        for thread, entry in _active.copy().items():
            if time.monotonic() > entry[0] + _TICK and _active.get(thread) is entry:
                _active.pop(thread, None)
                with contextlib.suppress(RuntimeError):  # the set may change under us
                    for connection in list(entry[1]):
                        with contextlib.suppress(OSError):
                            socket.socket.shutdown(connection, socket.SHUT_RDWR)
