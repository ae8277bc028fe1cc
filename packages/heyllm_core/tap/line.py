"""One address of the tap. Each call to it belongs to whoever holds the line at that time."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Protocol

from heyllm_core.cli import lifecycle
from heyllm_core.errors import Unverified
from heyllm_core.runtime import http
from heyllm_core.runtime.listener import TOO_LARGE, Incoming, Outgoing, Peer
from heyllm_core.tap import passages
from heyllm_core.tap.carrier import Call, Carrier
from heyllm_core.tap.faults import Carry
from heyllm_core.tap.passages import Passage
from heyllm_core.tap.proxy import Proxy
from heyllm_core.tap.services import Service, ServiceCarrier, service_at
from heyllm_core.tap.upstreams import Refused, Upstreams
from heyllm_core.text.origins import are_the_same, origin_of, with_plain_http

_TLS_BEGINS = b"\x16"


class Holder(Protocol):
    carrier: Carrier
    services: ServiceCarrier

    def admit(self, call: Call) -> str | None:
        """Why the call is not its own, if it is not."""

    def finish(self, call: Call) -> None: ...


class Line:
    def __init__(self, port: int, on_stray: Callable[[], str] = str) -> None:
        """`on_stray` is told of a call while nobody holds the line, and words the refusal."""
        self.holder: Holder | None = None
        self.app_url = ""  # An app may call itself, and that is no call to the outside.
        self.proxy_variables: frozenset[str] = frozenset()  # those that lead all else to it
        self._on_stray = on_stray
        self._upstreams = Upstreams([], adds_keys=False)
        self._last = ServiceCarrier()  # Its rules go on holding between two holders.
        try:
            self._proxy = Proxy(port, self)
        except OSError as error:
            cause = f"the tap cannot listen on port {port}: {error.strerror}"
            raise Unverified(f"{cause}; free it, or name another", "tap") from error
        self.url = self._proxy.url

    def prepare_for(self, holder: Holder, own: Callable[[str], str | None]) -> dict[str, str]:
        """Returns what points its app at the line. `own` looks up what that would else be given."""
        self._upstreams, self._last = holder.carrier.upstreams, holder.services
        found = {}
        for service in (each for each in self._last.listed if "urlEnv" in each.settings):
            address = self._proxy.address_for(service.origin)
            found[service.settings["urlEnv"]] = service.url_at(address)
        if any(origin.startswith("https:") for origin in self.listed()):
            from heyllm_core.tap import certificates  # It is slow to import.

            found |= certificates.variables(self._last.network)
        found |= self._proxy.variables()
        self.proxy_variables = frozenset(found)
        return self._upstreams.variables(self.url, own) | found

    def close(self) -> None:
        self._proxy.close()

    # What the proxy asks.

    def listed(self) -> list[str]:
        return [*self._upstreams.origins, *(each.origin for each in self._last.listed)]

    def route(self, incoming: Incoming, peer: Peer, out: Outgoing) -> None:
        holder, origin = self.holder, incoming.origin
        service = service_at(origin, incoming.target, self._last.listed)
        prefix = service.prefix if service else None
        is_a_providers = not origin or self._upstreams.claims(incoming, prefix)
        if not service and not is_a_providers:
            self._pass_unread(incoming, peer, out)
        elif holder is None:
            peer.skip_body()
            out.refuse(410, self._on_stray())
        elif (whole := peer.with_body(incoming)) is None:
            call = Call(incoming.method, incoming.target.partition("?")[0], None)
            self._refuse(call, holder, out, Refused(413, TOO_LARGE))
        elif service and not is_a_providers:
            self._to_a_service(service, whole, holder, peer, out)
        else:
            self._to_a_provider(whole, holder, peer, out)

    def tunnel(self, origin: str, peer: Peer, out: Outgoing) -> None:
        watch = self._watch_on(origin)
        is_first = True

        def may_send(data: bytes) -> bool:
            nonlocal is_first
            if is_first and not data.startswith(_TLS_BEGINS):
                watch.rename(with_plain_http(origin))
            is_first = False
            return watch.allows()

        if watch.allows(out):
            passages.tunnel(origin, peer, out, self._last.network, may_send)

    @contextlib.contextmanager
    def greeting(self, origin: str) -> Iterator[Callable[[], None]]:
        holder, greeting = self.holder, Passage("CONNECT", origin, None, is_a_greeting=True)

        def end(error: Unverified | None = None) -> None:
            nonlocal holder
            if holder:
                greeting.error = error
                holder.finish(greeting)
                holder = None

        if holder:
            holder.admit(greeting)
        try:
            yield end
        finally:
            end(Unverified(passages.UNTRUSTED))

    # Where a request goes.

    def _to_a_provider(self, incoming: Incoming, holder: Holder, peer: Peer, out: Outgoing) -> None:
        call, upstreams = Call.from_client(*incoming[:4]), holder.carrier.upstreams
        try:
            provider = upstreams.provider_for(incoming, call.model)
            if _asks_for_a_websocket(incoming):
                sending = upstreams.call_to(provider, incoming, b"")
                opening = partial(passages.websocket_to, origin_of(sending.url), provider.settings)
                self._upgrade(sending, _Watch(self, opening), peer, out)
                return
        except Refused as refusal:
            if refusal.status == 401:  # The others are not an app's.
                self._refuse(call, holder, out, refusal)
            else:
                out.refuse(refusal.status, str(refusal))
        except Unverified as error:
            self._refuse(call, holder, out, Refused(400, error.message))
        else:
            call.provider = provider.settings
            carry = partial(holder.carrier.carry, call, incoming, provider)
            _as_the_holders(call, holder, out, carry)

    def _to_a_service(
        self, service: Service, incoming: Incoming, holder: Holder, peer: Peer, out: Outgoing
    ) -> None:
        if _asks_for_a_websocket(incoming):
            watch = _Watch(self, partial(passages.websocket_to, service.origin, service))
            self._upgrade(passages.as_sent(incoming), watch, peer, out)
            return
        call = holder.services.call_to(service, incoming)
        carry = partial(holder.services.carry, call, incoming, service)
        _as_the_holders(call, holder, out, carry)

    def _pass_unread(self, incoming: Incoming, peer: Peer, out: Outgoing) -> None:
        watch = self._watch_on(incoming.origin)
        if _asks_for_a_websocket(incoming):
            self._upgrade(passages.as_sent(incoming), watch, peer, out)
        elif watch.allows(out):
            passages.pass_on(incoming, peer.body(), out, self._last.network)

    def _upgrade(self, call: http.Call, watch: "_Watch", peer: Peer, out: Outgoing) -> None:
        if watch.allows(out):
            passages.upgrade(call, peer, out, self._last.network, lambda _: watch.allows())

    def _watch_on(self, origin: str) -> "_Watch":
        if self.app_url and are_the_same(with_plain_http(origin), self.app_url):
            return _Watch(self, None)
        return _Watch(self, partial(passages.to_an_unlisted_host, origin))

    def _refuse(self, call: Call, holder: Holder, out: Outgoing, refusal: Refused) -> None:
        if not holder.admit(call):
            call.error = Unverified(str(refusal))
            holder.finish(call)
        out.refuse(refusal.status, str(refusal))

    @property
    def rules(self) -> ServiceCarrier:
        return holder.services if (holder := self.holder) else self._last


class _Watch:
    """Tells each holder of a connection that passes unread. One may outlast several of them."""

    def __init__(self, line: Line, opening: Callable[[ServiceCarrier], Passage] | None) -> None:
        self._line, self._opening = line, opening
        self._holder: Holder | None = None
        self._passage: Passage | None = None
        self._origin = ""

    def rename(self, origin: str) -> None:
        self._origin = origin
        if self._passage:
            self._passage.path = origin

    def allows(self, out: Outgoing | None = None) -> bool:
        """If it does not, `out` is told why."""
        if self._opening is None:
            return True
        holder = self._line.holder
        if self._passage is None or holder is not self._holder:
            self._holder, self._passage = holder, self._opening(self._line.rules)
            self._passage.path = self._origin or self._passage.path
            if holder:
                holder.admit(self._passage)
                holder.finish(self._passage)
        why = self._passage.step().get("error")
        if why and out:
            out.refuse(403, why)
        return not why


def _asks_for_a_websocket(incoming: Incoming) -> bool:
    return incoming.headers.get("upgrade", "").lower() == "websocket"


def _as_the_holders(call: Call, holder: Holder, out: Outgoing, carry: Carry) -> None:
    if why := holder.admit(call):
        out.refuse(410, why)
        return
    try:
        holder.carrier.faults.carry(call, out, carry)
    except Exception as error:
        call.error, call.fault = Unverified(lifecycle.describe_bug(error)), None
    finally:
        call.sink = None  # It points back at the call, and a cycle would keep a large body alive.
        holder.finish(call)
