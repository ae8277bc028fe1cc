"""One address of the tap. Each call to it belongs to whoever holds the line at that time."""

from collections.abc import Callable
from typing import Protocol

from heyllm_core.cli import lifecycle
from heyllm_core.errors import Unverified
from heyllm_core.runtime.listener import Incoming, Listener, Outgoing
from heyllm_core.tap.carrier import Call, Carrier
from heyllm_core.tap.upstreams import Refused


class Holder(Protocol):
    carrier: Carrier

    def admit(self, call: Call) -> str | None:
        """Why the call is not its own, if it is not."""

    def finish(self, call: Call) -> None: ...


class Line:
    def __init__(self, port: int, on_stray: Callable[[], str] = str) -> None:
        """`on_stray` is told of a call while nobody holds the line, and words the refusal."""
        self.holder: Holder | None = None
        self._on_stray = on_stray
        try:
            self._listener = Listener(port, self._handle)
        except OSError as error:
            cause = f"the tap cannot listen on port {port}: {error.strerror}"
            raise Unverified(f"{cause}; free it, or name another", "tap") from error
        self.url = self._listener.url

    def close(self) -> None:
        self._listener.close()

    def _handle(self, incoming: Incoming, out: Outgoing) -> None:
        holder, call = self.holder, Call.from_client(*incoming)
        if holder is None:
            out.refuse(410, self._on_stray())
            return
        try:
            provider = holder.carrier.upstreams.provider_for(incoming, call.model)
        except Refused as refusal:
            if refusal.status == 401 and not holder.admit(call):  # The others are not an app's.
                call.error = Unverified(str(refusal))
                holder.finish(call)
            out.refuse(refusal.status, str(refusal))
            return
        if why := holder.admit(call):
            out.refuse(410, why)
            return
        try:
            holder.carrier.carry(call, incoming, provider, out)
        except Exception as error:
            call.error = Unverified(lifecycle.describe_bug(error))
        finally:
            holder.finish(call)
