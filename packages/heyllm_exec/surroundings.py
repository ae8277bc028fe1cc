"""What runs around a layer's attempts: its `serve`, and its tap."""

import contextlib
import threading
from collections.abc import Iterator

from heyllm_core.cli.flags import EXEC
from heyllm_core.errors import Unverified
from heyllm_core.model.cases import subject_of
from heyllm_core.model.records import Notice, notice
from heyllm_core.model.values import Spec
from heyllm_exec.context import Context
from heyllm_exec.serving import Server, start_server
from heyllm_exec.tapping.attempt import LATE, NOT_ABOUT_CALLS, TappedAttempt
from heyllm_exec.tapping.lanes import Lanes


class Surroundings:
    """Probes of several layers, and of two checkouts, may run at once."""

    def __init__(self) -> None:
        self._lanes: dict[object, Lanes] = {}
        self._servers: dict[object, Server] = {}  # Without a tap, one serves a whole layer.
        self._failures: dict[str, Unverified] = {}
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def around(self, spec: Spec, context: Context) -> Iterator[TappedAttempt | None]:
        layer = context.case["layer"]
        key = context.root, layer["name"]
        if not context.is_tapped:
            subject = subject_of(context.case)
            if context.kind.calls_server or (subject and "serve" in subject):
                context.server = self._server(key, context)
            yield None
            return
        port = layer["tap"].get("port", 0)
        with self._lock:
            lanes = self._lanes.setdefault(port or key, Lanes(port))
        with lanes.hold(spec, context) as attempt:
            yield attempt

    def _server(self, key: object, context: Context) -> Server:
        with self._lock:
            server = self._servers.get(key)
            if server is None or not server.is_alive:
                self._servers.pop(key, None)
                server = self._servers[key] = start_server(
                    server, context.environment, context.app_settings, self._failures
                )
            return server

    def close(self) -> list[Notice]:
        """Tells of the calls that came after their case had got its result."""
        for server in self._servers.values():
            server.stop()
        for lanes in self._lanes.values():
            lanes.close()
        late = {case.id: case for lanes in self._lanes.values() for case in lanes.late.values()}
        return [
            notice("error", f"{NOT_ABOUT_CALLS}: {LATE}", EXEC, case_id)
            if late[case_id].rests_on_calls
            else notice("warning", LATE, EXEC, case_id)
            for case_id in sorted(late)
        ]
