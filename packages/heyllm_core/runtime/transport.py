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
CONNECT_TIMEOUT = 10.0
_HEADERS = {"user-agent": f"heyllm/{__version__}", "accept": "*/*"}

_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.A)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")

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


@dataclass
class Call:
    method: str
    url: str
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes | None = None
    timeout: float = 15.0  # for the whole exchange
    follow_redirects: bool = False
    cookies: "CookieJar | None" = None
    app: "Callable[[dict[str, Any], float], Exchange] | None" = None  # answers for APP_URL


@dataclass
class Answer:
    status: int
    headers: dict[str, str]  # names in lower case
    text: str
    seconds: float


def send(call: Call) -> Answer:
    httpx = _httpx()
    try:
        return _follow(call)
    except (httpx.TimeoutException, TimeoutError) as error:
        raise timed_out(call, connected=not isinstance(error, httpx.ConnectTimeout)) from error
    except (httpx.InvalidURL, httpx.UnsupportedProtocol, httpx.LocalProtocolError) as error:
        raise failed(call, error, for_good=True) from error
    except httpx.HTTPError as error:
        raise failed(call, error, for_good=False) from error
    except (ValueError, ImportError, OSError) as error:  # a bad host name, proxy or CA file
        raise failed(call, error, for_good=True) from error


def timed_out(call: Call, *, connected: bool) -> Unreachable:
    limit = call.timeout if connected else min(call.timeout, CONNECT_TIMEOUT)
    missing = "answer" if connected else "connection"
    return Unreachable(f"{_label(call)} timed out: no {missing} in {limit * 1000:.0f} ms")


def failed(call: Call, error: Exception, *, for_good: bool) -> Unverified:
    if for_good:
        return Unverified(f"{_label(call)} cannot be sent: {error}")
    return Unreachable(f"{_label(call)} failed: {str(error).strip() or type(error).__name__}")


def cookie_jar() -> "CookieJar":
    from http.cookiejar import CookieJar, DefaultCookiePolicy

    # Apps under test are mostly served without TLS, and still mark their cookies Secure.
    return CookieJar(DefaultCookiePolicy(secure_protocols=("https", "http")))


def _follow(call: Call) -> Answer:
    request = _httpx().Request(call.method, call.url, headers=headers_of(call), content=call.body)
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
                response.status_code,
                dict(response.headers),
                text_of(body, response.charset_encoding),
                seconds,
            )
        request = response.next_request
        request.headers.pop("cookie", None)
        if cookie := request.url.host == response.url.host and headers_of(call).get(b"cookie"):
            request.headers["cookie"] = cookie.decode()
    raise Unverified(f"{call.method} {call.url} was redirected more than {_MAX_REDIRECTS} times")


def _over_network(request: "httpx.Request", left: float) -> tuple["httpx.Response", bytes, float]:
    client = _client(secure=request.url.scheme == "https")
    limits = dict.fromkeys(("read", "write", "pool"), left) | {
        "connect": min(left, CONNECT_TIMEOUT)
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


def headers_of(call: Call) -> Mapping[bytes, bytes]:
    return _encoded(*call.headers.items())


@functools.lru_cache(maxsize=64)
def _encoded(*given: tuple[str, str]) -> Mapping[bytes, bytes]:
    headers = _HEADERS | {name.lower(): value.strip() for name, value in given}
    for name, value in headers.items():
        if not _NAME.fullmatch(name):
            raise Unverified(f"{name!r} cannot be the name of a header")
        if _CONTROL.search(value):
            raise Unverified(f"the header {name} holds a line break or a control character")
    return {encoding.encode(name): encoding.encode(value) for name, value in headers.items()}


def _read(response: "httpx.Response") -> bytes:
    body = bytearray()
    for chunk in response.iter_bytes():
        body += chunk
        check_size(len(body))
    return bytes(body)


def check_size(size: int) -> None:
    if size > MAX_BODY:
        raise Unverified(f"the response is larger than {MAX_BODY >> 20} MiB")


def text_of(body: bytes, charset: str | None) -> str:
    try:
        return body.decode(charset or encoding.announced(body), "replace")
    except (LookupError, ValueError):
        return body.decode(errors="replace")


def _label(call: Call) -> str:
    return f"{call.method} {re.sub(r'//[^/@]*@', '//', call.url, count=1)}"


@functools.cache
def _httpx() -> Any:
    # httpx would also load its own command line, and rich with it, wherever those are installed.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    import httpx

    return httpx


def _client(*, secure: bool) -> "httpx.Client":
    clients: dict[bool, httpx.Client] = _local.__dict__.setdefault("clients", {})
    if secure not in clients:
        clients[secure] = _httpx().Client(verify=ssl_context(secure=secure))
    return clients[secure]


def ssl_context(*, secure: bool) -> "ssl.SSLContext":
    try:
        with _lock:
            return _ssl_context(secure)
    except OSError as error:
        raise Unverified(f"cannot load the CA bundle ({error}); check SSL_CERT_FILE") from error


@functools.cache
def _ssl_context(secure: bool) -> "ssl.SSLContext":
    """Loading the CA bundle is slow, so plain HTTP gets a context that trusts nobody."""
    import ssl

    context: ssl.SSLContext
    context = _httpx().create_ssl_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return context
