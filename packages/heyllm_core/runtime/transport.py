"""HTTP through httpx, whose exceptions stop here.

Each thread owns its clients: one shared client collapses under concurrency, because its pool
rescans every connection for each request. httpx is imported on first use.
"""

import functools
import re
import sys
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from heyllm_core import __version__
from heyllm_core.errors import Unverified
from heyllm_core.runtime import deadlines
from heyllm_core.text import encoding, secrets

if TYPE_CHECKING:
    import ssl
    from http.cookiejar import CookieJar

    import httpx

APP_URL = "http://localhost"
MAX_BODY = 64 * 1024 * 1024
_MAX_REDIRECTS = 20
_CONNECT_TIMEOUT = 10.0
_HEADERS = {"user-agent": f"heyllm/{__version__}", "accept": "*/*"}

_local = threading.local()
_lock = threading.Lock()


class Unreachable(Unverified):
    """No whole answer came. Asking again may help."""


class Exchange(NamedTuple):
    """An in-process app's response."""

    status: int
    headers: list[list[str]]
    body: str  # bytes, as Latin-1
    seconds: float


@dataclass(frozen=True)
class Call:
    method: str
    url: str
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes | None = None
    timeout: float = 15.0  # for the whole exchange
    follow_redirects: bool = False
    cookies: "CookieJar | None" = None
    app: "Callable[[dict[str, Any], float], Exchange] | None" = None  # answers for APP_URL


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


def cookie_jar() -> "CookieJar":
    from http.cookiejar import CookieJar, DefaultCookiePolicy

    # Apps under test are mostly served without TLS, and still mark their cookies Secure.
    return CookieJar(DefaultCookiePolicy(secure_protocols=("https", "http")))


def _follow(call: Call) -> Answer:
    request = _httpx().Request(call.method, call.url, headers=_headers(call), content=call.body)
    if request.url.userinfo and secrets.may_be_in(encoding.encode(call.url)):
        secrets.add("basic-auth", f"{request.url.username}:{request.url.password}")
    seconds = 0.0
    for _ in range(_MAX_REDIRECTS + 1):
        if call.cookies:
            _httpx().Cookies(call.cookies).set_cookie_header(request)
        left = max(0.001, call.timeout - seconds)
        if call.app and request.url.netloc == b"localhost":
            response, body, took = _in_process(call.app, request, left)
        else:
            response, body, took = _over_network(request, left)
        seconds += took
        if call.cookies is not None:
            _httpx().Cookies(call.cookies).extract_cookies(response)
        if not (call.follow_redirects and response.next_request):
            return Answer(
                response.status_code, dict(response.headers), _text(response, body), seconds
            )
        request = response.next_request
        request.headers.pop("cookie", None)
        if cookie := request.url.host == response.url.host and _headers(call).get(b"cookie"):
            request.headers["cookie"] = cookie.decode()
    raise Unverified(f"{call.method} {call.url} was redirected more than {_MAX_REDIRECTS} times")


def _over_network(request: "httpx.Request", left: float) -> tuple["httpx.Response", bytes, float]:
    client = _client(secure=request.url.scheme == "https")
    limits = dict.fromkeys(("read", "write", "pool"), left) | {
        "connect": min(left, _CONNECT_TIMEOUT)
    }
    request.extensions = {"timeout": limits, "trace": deadlines.trace}
    started = time.monotonic()
    with deadlines.within(left):
        response = client.send(request, stream=True)
        try:
            return response, _read(response), time.monotonic() - started
        finally:
            response.close()
            client.cookies.clear()  # the next case on this thread must not inherit them


def _in_process(
    app: Callable[[dict[str, Any], float], Exchange], request: "httpx.Request", left: float
) -> tuple["httpx.Response", bytes, float]:
    httpx = _httpx()
    path, _, query = request.url.raw_path.decode().partition("?")
    sent = {
        "method": request.method,
        "scheme": request.url.scheme,
        "path": path,
        "query": query,
        "headers": [[part.decode("latin-1") for part in header] for header in request.headers.raw],
        "body": request.read().decode("latin-1"),
    }
    exchange = app(sent, left)
    headers = [tuple(part.encode("latin-1", "replace") for part in h) for h in exchange.headers]
    canned = httpx.Response(
        exchange.status, headers=headers, content=exchange.body.encode("latin-1")
    )
    # Through a client, which works out where a redirect leads.
    response = httpx.Client(transport=httpx.MockTransport(lambda _: canned)).send(request)
    return response, response.content, exchange.seconds


def _headers(call: Call) -> dict[bytes, bytes]:
    headers = _HEADERS | {name.lower(): value.strip() for name, value in call.headers.items()}
    for name, value in headers.items():
        if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", value):
            raise Unverified(f"the header {name} holds a line break or a control character")
    return {encoding.encode(name): encoding.encode(value) for name, value in headers.items()}


def _read(response: "httpx.Response") -> bytes:
    body = bytearray()
    for chunk in response.iter_bytes():
        body += chunk
        if len(body) > MAX_BODY:
            raise Unverified(f"the response is larger than {MAX_BODY >> 20} MiB")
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
