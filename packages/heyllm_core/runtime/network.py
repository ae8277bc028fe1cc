"""How a program reaches the outside: the proxy that its variables name, and the CAs it trusts."""

import functools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, Self
from urllib.parse import urlsplit

from heyllm_core.errors import Unverified

if TYPE_CHECKING:
    import ssl

# Each names a file of CAs for some clients. Node's adds to the usual ones, and the others replace
# them.
NODES_CA_VARIABLE = "NODE_EXTRA_CA_CERTS"
CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE")


class Network(NamedTuple):
    """What an app's variables add to ours."""

    proxies: tuple[tuple[str, str], ...] = ()  # by scheme, as urllib has them
    ca_files: tuple[tuple[str, str], ...] = ()  # by variable

    @classmethod
    def of_an_app(cls, own: Callable[[str], str | None]) -> Self:
        """`own` looks up a variable that the app would have without the tap."""
        schemes = ("http", "https", "all", "no")
        proxies = ((s, own(f"{s}_proxy") or own(f"{s}_proxy".upper())) for s in schemes)
        files = ((name, own(name)) for name in (*CA_VARIABLES, NODES_CA_VARIABLE))
        return cls(
            tuple((scheme, url) for scheme, url in proxies if url),
            tuple((name, path) for name, path in files if path and os.path.isfile(path)),
        )

    def proxy_for(self, origin: str) -> str | None:
        """None if there is none, or NO_PROXY exempts this server."""
        return _proxy_for(origin, self.proxies)

    def trust(self) -> "ssl.SSLContext":
        """Nothing says which client made a request, so the CAs of each of them count."""
        try:
            return _trust(frozenset(path for _, path in self.ca_files))
        except OSError as error:
            names = " and ".join(dict(self.ca_files)) or CA_VARIABLES[0]
            raise Unverified(f"cannot load the CA bundle ({error}); check {names}") from error


OUR_NETWORK = Network()


@functools.lru_cache(maxsize=256)
def _proxy_for(origin: str, own: tuple[tuple[str, str], ...]) -> str | None:
    import urllib.request

    proxies, parts = urllib.request.getproxies() | dict(own), urlsplit(origin)
    exempt = [entry.strip().rpartition("://")[2] for entry in proxies.get("no", "").split(",")]
    is_exempt = urllib.request.proxy_bypass_environment  # type: ignore[attr-defined]
    if "*" in exempt or any(
        is_exempt(name, {"no": ",".join(exempt)})
        for name in (parts.hostname or "", f"[{parts.hostname}]", parts.netloc)
    ):
        return None
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


@functools.cache
def _trust(files: frozenset[str]) -> "ssl.SSLContext":
    import httpx

    context = httpx.create_ssl_context()
    for file in files - {os.environ.get("SSL_CERT_FILE")}:  # httpx has loaded that one.
        context.load_verify_locations(file)
    return context
