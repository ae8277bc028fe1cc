"""The short way to a provider: one socket for each thread, with httptools to parse the answer.

A call through httpx costs several times the CPU, and loading it outlasts a small run. So httpx gets
only what needs it: proxies, credentials in a URL, and URLs that must be encoded.
"""

import contextlib
import functools
import os
import re
import select
import socket
import threading
import time
import zlib
from typing import NamedTuple

import httptools

from heyllm_core.runtime import deadlines, transport
from heyllm_core.runtime.transport import Answer, Call

_PORT = r"[1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}"
_PLAIN_URL = re.compile(rf"(https?)://(([a-z0-9.-]+)(?::({_PORT}))?)(/[\w.~%/:=&?-]*)", re.A)
_IDLE_SECONDS = 4.0  # servers often close after five
_local = threading.local()


class _Origin(NamedTuple):
    is_secure: bool
    host: str
    port: int
    authority: bytes


def send(call: Call) -> Answer:
    """For a call with a body, and without redirects or cookies."""
    if (route := _route(call.url)) is None:
        return transport.send(call)
    (origin, target), body = route, call.body or b""
    headers = {b"host": origin.authority, **transport.headers_of(call)}
    headers[b"content-length"] = b"%d" % len(body)
    lines = [b"%b %b HTTP/1.1" % (call.method.encode(), target), *map(b": ".join, headers.items())]
    response, started, connection = _Response(), time.monotonic(), None
    try:
        with deadlines.within(call.timeout):
            connection = _reused(origin) or _connect(origin, call.timeout)
            response.exchange(connection, b"\r\n".join([*lines, b"", body]))
        if response.keeps_alive:
            _local.idle[origin], connection = (connection, time.monotonic()), None
        return response.answer(time.monotonic() - started)
    except TimeoutError as error:
        raise transport.timed_out(call, connected=connection is not None) from error
    except (OSError, ValueError, zlib.error) as error:
        raise transport.failed(call, error, for_good=isinstance(error, ValueError)) from error
    finally:
        if connection:
            connection.close()


class _Response:
    """httptools calls the `on_` methods."""

    def __init__(self) -> None:
        self._status = 0
        self._headers: dict[str, str] = {}
        self._body: list[bytes] = []
        self._is_whole = self.keeps_alive = False

    def exchange(self, connection: socket.socket, request: bytes) -> None:
        self._parser = httptools.HttpResponseParser(self)
        size = 0
        try:
            # A server may refuse a long request before it has read it; its answer says why.
            with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                connection.sendall(request)
            while not self._is_whole and (data := connection.recv(1 << 16)):
                transport.check_size(size := size + len(data))
                self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            if not self._is_whole:
                raise ConnectionError(f"the answer is not HTTP: {error}") from error
            self.keeps_alive = False
        finally:
            del self._parser  # it refers to us, and the collector seldom runs
        is_framed = not self._headers.keys().isdisjoint(("content-length", "transfer-encoding"))
        if not self._is_whole and (is_framed or self._status < 200):
            cut = "before its answer was complete" if size else "without an answer"
            raise ConnectionError(f"the server disconnected {cut}")

    def answer(self, seconds: float) -> Answer:
        body = b"".join(self._body)
        if self._headers.get("content-encoding") in ("gzip", "deflate"):  # though none was asked
            body = zlib.decompressobj(32 + zlib.MAX_WBITS).decompress(body, transport.MAX_BODY + 1)
            transport.check_size(len(body))
        charset = self._headers.get("content-type", "").partition("charset=")[2].strip('"')
        return Answer(self._status, self._headers, transport.text_of(body, charset), seconds)

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers[name.decode("latin-1").lower()] = value.decode("latin-1").strip()

    def on_headers_complete(self) -> None:
        self._status = self._status if self._is_whole else self._parser.get_status_code()

    def on_body(self, chunk: bytes) -> None:
        if not self._is_whole:
            self._body.append(chunk)

    def on_message_complete(self) -> None:
        if self._status >= 200:  # else the real answer is still to come
            self.keeps_alive = not self._is_whole and self._parser.should_keep_alive()
            self._is_whole = True


@functools.lru_cache(maxsize=256)
def _route(url: str) -> tuple[_Origin, bytes] | None:
    if (found := _PLAIN_URL.fullmatch(url)) is None:
        return None
    scheme, authority, host, port, target = found.groups()
    settings = {name.lower(): value for name, value in sorted(os.environ.items())}
    is_exempt = host in map(str.strip, settings.get("no_proxy", "").split(","))
    if (settings.get(f"{scheme}_proxy") or settings.get("all_proxy")) and not is_exempt:
        return None
    is_secure = scheme == "https"
    number = int(port or (443 if is_secure else 80))
    return _Origin(is_secure, host, number, authority.encode()), target.encode()


def _reused(origin: _Origin) -> socket.socket | None:
    idle: dict[_Origin, tuple[socket.socket, float]] = _local.__dict__.setdefault("idle", {})
    if origin not in idle:
        return None
    connection, since = idle.pop(origin)
    poller = select.poll()
    poller.register(connection, select.POLLIN)
    if time.monotonic() - since < _IDLE_SECONDS and not poller.poll(0):  # else it has hung up
        return connection
    connection.close()
    return None


def _connect(origin: _Origin, timeout: float) -> socket.socket:
    context = transport.ssl_context(secure=True) if origin.is_secure else None
    address = origin.host.encode(), origin.port  # as text, it would load the IDNA tables
    connection = socket.create_connection(address, min(timeout, transport.CONNECT_TIMEOUT))  # type: ignore[arg-type]
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    if context:
        connection = context.wrap_socket(connection, server_hostname=origin.host)
    # The deadline cuts the socket, which so needs no time-out and no poll before each read.
    connection.settimeout(None)
    deadlines.watch(connection)
    return connection
