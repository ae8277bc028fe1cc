"""The one HTTP client. It is httpx, whose exceptions stop here.

Each thread owns its transport. One shared pool collapses under concurrency, because it rescans
every connection for each request, and `httpx.Client` doubles the CPU time of a call. httpx is
slow to import, so that waits until the first request.
"""

import functools
import re
import sys
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from heyllm_core import __version__
from heyllm_core.errors import Unverified
from heyllm_core.model.chat import Arrival, Chunk
from heyllm_core.model.steps import HttpStep
from heyllm_core.runtime import deadlines
from heyllm_core.text import encoding, secrets

if TYPE_CHECKING:
    import ssl
    from http.cookiejar import CookieJar

    import httpx

APP_URL = "http://localhost"
_MAX_BODY = 64 * 1024 * 1024
_MAX_REDIRECTS = 20
_CONNECT_SECONDS = 10.0
_HEADERS = {"user-agent": f"heyllm/{__version__}", "accept": "*/*"}

_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.A)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")

_local = threading.local()
_lock = threading.Lock()


class Unreachable(Unverified):
    """No whole answer came. Asking again may help."""


class TimedOut(Unreachable):
    pass


class AppResponse(NamedTuple):
    """What an app answers when it is called without a server."""

    status: int
    headers: list[list[str]]
    chunks: list[Chunk]
    seconds: float


App = Callable[[dict[str, Any], float], AppResponse]


class Relay(Protocol):
    """Gets an answer as it arrives."""

    def begin(self, status: int, headers: Mapping[str, str]) -> None: ...

    def write(self, data: bytes) -> None: ...


@dataclass
class Call:
    method: str
    url: str
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes | None = None
    timeout: float = 15.0  # for the whole exchange
    follow_redirects: bool = False
    cookies: "CookieJar | None" = None
    app: App | None = None  # answers for APP_URL
    is_stream: bool = False  # a body that breaks off is kept, and is no error here
    relay: Relay | None = None


class Answer(NamedTuple):
    status: int
    headers: dict[str, str]  # names in lower case
    text: str
    seconds: float
    arrival: Arrival = Arrival(())

    def step(self) -> HttpStep:
        latency = round(self.seconds * 1000)
        return HttpStep(type="http", status=self.status, text=self.text, latencyMs=latency)


class _Exchange(NamedTuple):
    response: "httpx.Response"
    chunks: list[Chunk]
    seconds: float
    broken: str = ""


def send(call: Call) -> Answer:
    httpx = _httpx()
    try:
        return _follow(call)
    except httpx.ConnectTimeout as error:
        raise _timed_out(call, "connection", min(call.timeout, _CONNECT_SECONDS)) from error
    except (httpx.TimeoutException, TimeoutError) as error:
        raise _timed_out(call, "answer", call.timeout) from error
    except (
        httpx.InvalidURL,
        httpx.UnsupportedProtocol,
        httpx.LocalProtocolError,
        # These three come from a bad host name, proxy or CA file.
        ValueError,
        ImportError,
        OSError,
    ) as error:
        raise Unverified(f"{_label(call)} cannot be sent: {error}") from error
    except httpx.HTTPError as error:
        cause = str(error).strip() or type(error).__name__
        raise Unreachable(f"{_label(call)} failed: {cause}") from error


def warm_up() -> None:
    """Do the slow imports now, for a tool that would otherwise wait idle for its input."""
    _transport(False, None)


def cookie_jar() -> "CookieJar":
    from http.cookiejar import CookieJar, DefaultCookiePolicy

    # Apps under test are mostly served without TLS, and still mark their cookies Secure.
    return CookieJar(DefaultCookiePolicy(secure_protocols=("https", "http")))


def _timed_out(call: Call, missing: str, seconds: float) -> TimedOut:
    return TimedOut(f"{_label(call)} timed out: no {missing} in {seconds * 1000:.0f} ms")


def _label(call: Call) -> str:
    return f"{call.method} {re.sub(r'//[^/@]*@', '//', call.url, count=1)}"


def _follow(call: Call) -> Answer:
    httpx, headers = _httpx(), _checked_headers(*call.headers.items())
    request = httpx.Request(call.method, _parsed(call.url), headers=headers, content=call.body)
    if request.url.userinfo and secrets.may_be_in(encoding.encode(call.url)):
        secrets.add("basic-auth", f"{request.url.username}:{request.url.password}")
    seconds = 0.0
    for _ in range(_MAX_REDIRECTS + 1):
        if request.url.userinfo:
            request = next(
                httpx.BasicAuth(request.url.username, request.url.password).auth_flow(request)
            )
        if call.cookies:
            httpx.Cookies(call.cookies).set_cookie_header(request)
        left = max(0.001, call.timeout - seconds)
        if call.app and request.url.netloc == b"localhost":
            exchange = _in_process(call.app, request, left)
        else:
            exchange = _over_network(request, left, call)
        response = exchange.response
        response.request = request
        if call.cookies is not None:
            httpx.Cookies(call.cookies).extract_cookies(response)
        if not (call.follow_redirects and response.has_redirect_location):
            return _answer(exchange, seconds)
        seconds += exchange.seconds
        request = _redirected(response)
        request.headers.pop("cookie", None)
        if request.url.host == response.url.host and "cookie" in headers:
            request.headers["cookie"] = headers["cookie"]
    raise Unverified(f"{call.method} {call.url} was redirected more than {_MAX_REDIRECTS} times")


def _answer(exchange: _Exchange, earlier: float) -> Answer:
    """`earlier` is the time that redirects took."""
    headers = dict(exchange.response.headers.items())
    content_type = headers.get("content-type", "")
    charset = charset_in(content_type)
    chunks = [Chunk(earlier + seconds, data) for seconds, data in exchange.chunks]
    is_framed = "content-length" in headers or "transfer-encoding" in headers
    arrival = Arrival(chunks, content_type, charset, exchange.broken, is_framed)
    text = text_of(b"".join(chunk.data for chunk in chunks), charset)
    return Answer(exchange.response.status_code, headers, text, earlier + exchange.seconds, arrival)


def _redirected(response: "httpx.Response") -> "httpx.Request":
    """The request that a redirect asks for. Only a client can work that out."""
    import httpx

    location = {"location": response.headers["location"]}
    redirect = httpx.Response(response.status_code, headers=location)
    client = httpx.Client(transport=httpx.MockTransport(lambda _: redirect))
    request = client.send(response.request).next_request
    assert request
    return request


def _over_network(request: "httpx.Request", left: float, call: Call) -> _Exchange:
    url = request.url
    transport = _transport(url.scheme == "https", _proxy_for(url.scheme, url.host, url.netloc))
    # Reads and writes need no limit of their own, since the deadline cuts the socket.
    request.extensions = {
        "timeout": {"connect": min(left, _CONNECT_SECONDS)},
        "trace": deadlines.trace,
    }
    started, response, broken = time.monotonic(), None, ""
    chunks: list[Chunk] = []
    try:
        with deadlines.within(left):
            response = transport.handle_request(request)
            try:
                _read(response, chunks, started, call.relay)
            finally:
                response.close()
    except (TimeoutError, _httpx().TransportError) as error:
        if not (call.is_stream and response and response.is_success):
            raise
        stalled = f"it stalled, or was still going after {left * 1000:.0f} ms (timeoutMs)"
        broken = stalled if isinstance(error, TimeoutError) else "the connection broke off"
    return _Exchange(response, chunks, time.monotonic() - started, broken)


def _in_process(app: App, request: "httpx.Request", left: float) -> _Exchange:
    path, _, query = request.url.raw_path.decode().partition("?")
    sent = {
        "method": request.method,
        "scheme": request.url.scheme,
        "path": path,
        "query": query,
        "headers": [[part.decode("latin-1") for part in header] for header in request.headers.raw],
        "body": request.read().decode("latin-1"),
    }
    answer = app(sent, left)
    headers = [tuple(part.encode("latin-1", "replace") for part in h) for h in answer.headers]
    sent_chunks = (chunk.data for chunk in answer.chunks)
    # httpx marks such a body as chunked unless the app gave its length, as a server would.
    response = _httpx().Response(answer.status, headers=headers, content=sent_chunks)
    if "content-encoding" in response.headers:
        return _Exchange(response, [Chunk(answer.seconds, response.read())], answer.seconds)
    return _Exchange(response, answer.chunks, answer.seconds)


@functools.lru_cache(maxsize=64)
def _parsed(url: str) -> "httpx.URL":
    parsed: httpx.URL = _httpx().URL(url)
    return parsed


@functools.lru_cache(maxsize=64)
def _checked_headers(*given: tuple[str, str]) -> "httpx.Headers":
    headers = _HEADERS | {name.lower(): value.strip() for name, value in given}
    for name, value in headers.items():
        if not _NAME.fullmatch(name):
            raise Unverified(f"{name!r} cannot be the name of a header")
        if _CONTROL.search(value):
            raise Unverified(f"the header {name} holds a line break or a control character")
    checked: httpx.Headers = _httpx().Headers(
        {encoding.encode(name): encoding.encode(value) for name, value in headers.items()}
    )
    return checked


def _read(
    response: "httpx.Response", chunks: list[Chunk], started: float, relay: Relay | None
) -> None:
    size = 0
    if relay:
        relay.begin(response.status_code, response.headers)
    for data in response.iter_bytes():
        chunks.append(Chunk(time.monotonic() - started, data))
        if relay:
            relay.write(data)
        size += len(data)
        if size > _MAX_BODY:
            raise Unverified(f"the response is larger than {_MAX_BODY >> 20} MiB")


@functools.lru_cache(maxsize=64)
def charset_in(content_type: str) -> str | None:
    """A server sends the same type every time, and parsing it is slow."""
    headers = {b"content-type": encoding.encode(content_type)}
    charset: str | None = _httpx().Response(200, headers=headers).charset_encoding
    return charset


def text_of(body: bytes, charset: str | None) -> str:
    try:
        return body.decode(charset or encoding.announced(body), "replace")
    except (LookupError, ValueError):
        return body.decode(errors="replace")


@functools.cache
def _httpx() -> Any:
    # httpx would also load its own command line, and rich with it, wherever those are installed.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    import httpx

    return httpx


@functools.lru_cache(maxsize=256)
def _proxy_for(scheme: str, host: str, host_and_port: bytes) -> str | None:
    """The proxy that the usual variables name for this server, unless NO_PROXY exempts it."""
    import urllib.request

    proxies = urllib.request.getproxies()
    exempt = [entry.strip().rpartition("://")[2] for entry in proxies.get("no", "").split(",")]
    is_exempt = urllib.request.proxy_bypass_environment  # type: ignore[attr-defined]
    if "*" in exempt or any(
        is_exempt(name, {"no": ",".join(exempt)})
        for name in (host, f"[{host}]", host_and_port.decode())
    ):
        return None
    proxy = proxies.get(scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def _transport(is_secure: bool, proxy: str | None) -> "httpx.HTTPTransport":
    own: dict[object, httpx.HTTPTransport] = _local.__dict__.setdefault("transports", {})
    if (is_secure, proxy) not in own:
        try:
            with _lock:
                context = _ssl_context(is_secure)
        except OSError as error:
            raise Unverified(f"cannot load the CA bundle ({error}); check SSL_CERT_FILE") from error
        own[is_secure, proxy] = _httpx().HTTPTransport(verify=context, proxy=proxy)
    return own[is_secure, proxy]


@functools.cache
def _ssl_context(is_secure: bool) -> "ssl.SSLContext":
    """Loading the CA bundle is slow, so plain HTTP gets a context that trusts nobody."""
    import ssl

    if not is_secure:
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context: ssl.SSLContext = _httpx().create_ssl_context()
    return context
