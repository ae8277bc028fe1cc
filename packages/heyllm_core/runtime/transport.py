"""HTTP through httpx, whose exceptions stop here.

Each thread owns its clients: one shared client collapses under concurrency, because its pool
rescans every connection for each request. httpx is imported on first use.
"""

import functools
import re
import sys
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from heyllm_core import __version__
from heyllm_core.errors import Unverified
from heyllm_core.text import encoding

if TYPE_CHECKING:
    import ssl

    import httpx

MAX_BODY = 64 * 1024 * 1024
_MAX_REDIRECTS = 20
_CONNECT_TIMEOUT = 10.0
_HEADERS = {"user-agent": f"heyllm/{__version__}", "accept": "*/*"}

_local = threading.local()
_lock = threading.Lock()


class Unreachable(Unverified):
    """No whole answer came. Asking again may help."""


@dataclass(frozen=True)
class Call:
    method: str
    url: str
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes | None = None
    timeout: float = 15.0  # for the whole exchange
    follow_redirects: bool = False


@dataclass(frozen=True)
class Answer:
    status: int
    headers: dict[str, str]  # names in lower case
    text: str
    seconds: float


def send(call: Call) -> Answer:
    httpx = _httpx()
    where = f"{call.method} {_without_credentials(call.url)}"
    try:
        return _follow(call)
    except (httpx.TimeoutException, TimeoutError) as error:
        stage = "connection" if isinstance(error, httpx.ConnectTimeout) else "answer"
        limit = min(call.timeout, _CONNECT_TIMEOUT) if stage == "connection" else call.timeout
        raise Unreachable(f"{where} timed out: no {stage} in {limit * 1000:.0f} ms") from error
    except (httpx.InvalidURL, httpx.UnsupportedProtocol, httpx.LocalProtocolError) as error:
        raise Unverified(f"{where} cannot be sent: {error}") from error
    except httpx.HTTPError as error:
        raise Unreachable(f"{where} failed: {str(error) or type(error).__name__}") from error
    except (ValueError, ImportError, OSError) as error:  # a bad host name, proxy or CA file
        raise Unverified(f"{where} cannot be sent: {error}") from error


def _follow(call: Call) -> Answer:
    request = _httpx().Request(call.method, call.url, headers=_headers(call), content=call.body)
    _client(secure=request.url.scheme == "https")  # setting up is not the server's latency
    started = time.monotonic()
    deadline = started + call.timeout
    for _ in range(_MAX_REDIRECTS + 1):
        left = max(0.001, deadline - time.monotonic())
        limits = dict.fromkeys(("read", "write", "pool"), left)
        request.extensions = {"timeout": {**limits, "connect": min(left, _CONNECT_TIMEOUT)}}
        client = _client(secure=request.url.scheme == "https")
        response = client.send(request, stream=True)
        try:
            body = _read(response, deadline)
        finally:
            response.close()
            client.cookies.clear()  # the next case on this thread must not inherit them
        if not (call.follow_redirects and response.next_request):
            text, seconds = _text(response, body), time.monotonic() - started
            return Answer(response.status_code, dict(response.headers), text, seconds)
        request = response.next_request
    raise Unverified(f"{call.method} {call.url} was redirected more than {_MAX_REDIRECTS} times")


def _headers(call: Call) -> dict[bytes, bytes]:
    headers = _HEADERS | {name.lower(): value.strip() for name, value in call.headers.items()}
    for name, value in headers.items():
        if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", value):
            raise Unverified(f"the header {name} holds a line break or a control character")
    return {encoding.encode(name): encoding.encode(value) for name, value in headers.items()}


def _read(response: "httpx.Response", deadline: float) -> bytes:
    body = bytearray()
    for chunk in response.iter_bytes():
        body += chunk
        if len(body) > MAX_BODY:
            raise Unverified(f"the response is larger than {MAX_BODY >> 20} MiB")
        if time.monotonic() > deadline:
            raise TimeoutError
    return bytes(body)


def _text(response: "httpx.Response", body: bytes) -> str:
    try:
        return body.decode(response.charset_encoding or encoding.announced(body), "replace")
    except LookupError:
        return body.decode(errors="replace")


def _without_credentials(url: str) -> str:
    return re.sub(r"//[^/@]*@", "//", url, count=1)


@functools.cache
def _httpx() -> Any:
    # httpx would also load its own command line, and rich with it, wherever those are installed.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    import httpx

    return httpx


def _client(*, secure: bool) -> "httpx.Client":
    clients: dict[bool, httpx.Client] = _local.__dict__.setdefault("clients", {})
    if secure not in clients:
        with _lock:
            context = _ssl_context(secure)
        clients[secure] = _httpx().Client(verify=context)
    return clients[secure]


@functools.cache
def _ssl_context(secure: bool) -> "ssl.SSLContext":
    """Loading the CA bundle is slow, so plain HTTP gets a context that trusts nobody."""
    import ssl

    context: ssl.SSLContext
    context = _httpx().create_ssl_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return context
