"""The one HTTP client. It is httpx, whose exceptions stop here.

Each thread owns its transport. One shared pool collapses under concurrency, because it rescans
every connection for each request, and `httpx.Client` doubles the CPU time of a call. httpx is
slow to import, so that waits until the first request.
"""

import contextlib
import functools
import re
import socket
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from heyllm_core import __version__
from heyllm_core.errors import Unverified
from heyllm_core.model.chat import Arrival, Chunk
from heyllm_core.model.steps import HttpStep
from heyllm_core.runtime import deadlines
from heyllm_core.runtime.network import OUR_NETWORK, Network
from heyllm_core.text import encoding, secrets
from heyllm_core.text.origins import address_of

if TYPE_CHECKING:
    import ssl
    from http.cookiejar import CookieJar

    import httpx

APP_URL = "http://localhost"
STALLED = "it stalled"
_MAX_BODY = 64 * 1024 * 1024
_MAX_REDIRECTS = 20
_CONNECT_SECONDS = 10.0
_HEADERS = {"user-agent": f"heyllm/{__version__}", "accept": "*/*"}

_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.A)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")

_local = threading.local()
_FRESH_SECONDS = 1.0  # A server may close a connection that has rested for longer, as we send.
_handed_on: deque[tuple[float, object]] = deque(maxlen=64)
_lock = threading.Lock()


class Unreachable(Unverified):
    """No whole answer came. Asking again may help."""

    def __init__(self, what: str, cause: str = "") -> None:
        """`what` may name the URL, and `cause` does not."""
        super().__init__(": ".join(filter(None, [what, cause])))
        self.cause = cause


class TimedOut(Unreachable):
    is_a_timeout = True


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
    body: bytes | Iterator[bytes] | None = None
    timeout: float = 15.0  # for the whole exchange
    follow_redirects: bool = False
    cookies: "CookieJar | None" = None
    app: App | None = None  # answers for APP_URL
    is_stream: bool = False  # a body that breaks off is kept, and is no error here
    relay: Relay | None = None
    keeps_body: bool = True  # or only the relay gets it, however large it is
    decodes: bool = True  # a body that is compressed
    network: Network = OUR_NETWORK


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
        raise Unreachable(f"{_label(call)} failed", cause) from error


def connect(origin: str, network: Network, *, is_secure: bool) -> socket.socket:
    """For bytes that are passed on unread. Raises Unreachable."""
    httpx, (host, port) = _httpx(), address_of(origin)
    try:
        if proxy := network.proxy_for(origin):
            opened = _tunnel_through(proxy, f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
        else:
            opened = socket.create_connection((host, port), _CONNECT_SECONDS)
        opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return network.trust().wrap_socket(opened, server_hostname=host) if is_secure else opened
    except (OSError, ValueError, httpx.HTTPError, httpx.InvalidURL) as error:
        raise Unreachable(f"cannot connect to {origin}", str(error)) from error


def _tunnel_through(proxy: str, address: str) -> socket.socket:
    httpx = _httpx()
    url = httpx.URL(proxy)
    if url.scheme != "http":
        raise ValueError(f"a tunnel cannot go through a {url.scheme} proxy; name an http one")
    extensions = {"target": address.encode(), "timeout": httpx.Timeout(_CONNECT_SECONDS).as_dict()}
    request = httpx.Request("CONNECT", url, headers={"host": address}, extensions=extensions)
    if url.userinfo:
        next(httpx.BasicAuth(url.username, url.password).auth_flow(request))
        request.headers["proxy-authorization"] = request.headers.pop("authorization")
    with httpx.HTTPTransport(verify=_no_trust()) as transport:
        response = transport.handle_request(request)
        if not response.is_success:
            raise ValueError(f"your proxy answered HTTP {response.status_code}")
        opened: socket.socket = response.extensions["network_stream"].get_extra_info("socket")
        return opened.dup()


def warm_up() -> None:
    """Do the slow imports now, for a tool that would otherwise wait idle for its input."""
    _transport(False, None, OUR_NETWORK)


def cookie_jar() -> "CookieJar":
    from http.cookiejar import CookieJar, DefaultCookiePolicy

    # Apps under test are mostly served without TLS, and still mark their cookies Secure.
    return CookieJar(DefaultCookiePolicy(secure_protocols=("https", "http")))


def _timed_out(call: Call, missing: str, seconds: float) -> TimedOut:
    return TimedOut(f"{_label(call)} timed out", f"no {missing} in {seconds * 1000:.0f} ms")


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
    proxy = call.network.proxy_for(f"{url.scheme}://{url.netloc.decode()}")
    transport = _transport(url.scheme == "https", proxy, call.network)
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
                _read(response, chunks, started, call)
            finally:
                response.close()
    except (TimeoutError, _httpx().TransportError) as error:
        if not (call.is_stream and response and response.is_success):
            raise
        stalled = f"{STALLED}, or was still going after {left * 1000:.0f} ms (timeoutMs)"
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


def _read(response: "httpx.Response", chunks: list[Chunk], started: float, call: Call) -> None:
    size = 0
    if call.relay:
        headers = dict(response.headers.items())
        if "set-cookie" in headers:  # It is the one header whose values cannot be joined.
            headers["set-cookie"] = "\n".join(response.headers.get_list("set-cookie"))
        if call.decodes and "content-encoding" in headers:
            del headers["content-encoding"]
            headers.pop("content-length", None)
        call.relay.begin(response.status_code, headers)
    for data in response.iter_bytes() if call.decodes else response.iter_raw():
        if call.keeps_body:
            chunks.append(Chunk(time.monotonic() - started, data))
            size += len(data)
        if call.relay:
            call.relay.write(data)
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


@contextlib.contextmanager
def handing_on_connections() -> Iterator[None]:
    """For a short-lived thread. It takes over the connections of one that has just ended."""
    with contextlib.suppress(IndexError):
        left_at, transports = _handed_on.pop()
        if time.monotonic() < left_at + _FRESH_SECONDS:
            _local.transports = transports
    try:
        yield
    finally:
        if hasattr(_local, "transports"):
            _handed_on.append((time.monotonic(), _local.transports))


def _transport(is_secure: bool, proxy: str | None, network: Network) -> "httpx.HTTPTransport":
    own: dict[object, httpx.HTTPTransport] = _local.__dict__.setdefault("transports", {})
    if (key := (is_secure, proxy, network)) not in own:
        with _lock:
            context = network.trust() if is_secure else _no_trust()
        own[key] = _httpx().HTTPTransport(verify=context, proxy=proxy)
    return own[key]


@functools.cache
def _no_trust() -> "ssl.SSLContext":
    """Loading the CA bundle is slow, so plain HTTP gets a context that trusts nobody."""
    import ssl

    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
