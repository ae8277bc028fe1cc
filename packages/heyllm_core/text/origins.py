"""The origin of a URL: its scheme, host and port."""

import ipaddress
from urllib.parse import unquote, urlsplit

_USUAL_PORTS = {"http": 80, "https": 443}


def origin_of(url: str) -> str:
    """In one spelling, without a login or the scheme's usual port. May raise ValueError."""
    parts = urlsplit(url)
    if parts.scheme not in _USUAL_PORTS or not parts.hostname:
        raise ValueError("it must start with http:// or https:// and a host")
    host = parts.hostname.encode("idna").decode()
    port = "" if parts.port in (None, _USUAL_PORTS[parts.scheme]) else f":{parts.port}"
    return f"{parts.scheme}://[{host}]{port}" if ":" in host else f"{parts.scheme}://{host}{port}"


def address_of(origin: str) -> tuple[str, int]:
    parts = urlsplit(origin)
    return parts.hostname or "", parts.port or _USUAL_PORTS[parts.scheme]


def with_plain_http(origin: str) -> str:
    """At the same port."""
    host, port = address_of(origin)
    return origin_of(f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}")


def is_loopback(origin: str) -> bool:
    host = address_of(origin)[0]
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def are_the_same(one: str, other: str) -> bool:
    """An app may write 127.0.0.1 where its suite says localhost."""
    return one.replace("//localhost", "//127.0.0.1") == other.replace("//localhost", "//127.0.0.1")


def prefix_of(url: str) -> str:
    """Its path, without a slash at the end."""
    return unquote(urlsplit(url).path).rstrip("/")


def is_under(prefix: str, target: str) -> bool:
    return f"{unquote(target.partition('?')[0])}/".startswith(f"{prefix}/")
