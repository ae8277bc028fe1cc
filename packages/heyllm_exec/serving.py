"""`serve`: the user's server as a child of ours, on a free port."""

import copy
import signal
import socket
import threading
import time

from heyllm_core.errors import Unverified, crash
from heyllm_core.model.values import JsonObject
from heyllm_core.runtime import http, processes
from heyllm_core.runtime.child_settings import ChildSettings
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_core.runtime.sessions import signal_session
from heyllm_core.text.display import tail
from heyllm_core.text.jsontext import as_text

_HOST = "127.0.0.1"
_READY_MS = 60_000
_POLL_SECONDS = 0.03
_SHUTDOWN_SECONDS = 2

_given_out: set[int] = set()
_lock = threading.Lock()


class Server:
    def __init__(self, settings: JsonObject, child: ChildSettings) -> None:
        """Starts it and waits until it is ready. Raises Unverified if it never is."""
        self._command, self._port = settings["command"], _free_port()
        self.url = f"http://{_HOST}:{self._port}"
        env = child.env_with(settings.get("env", {}))
        env = {"PYTHONUNBUFFERED": "1", **env, "PORT": str(self._port)}
        argv = processes.Command.shell(f"exec 2>&1\n{self._command}")
        try:
            self._child = processes.spawn(
                processes.Command(argv, child.root / settings.get("cwd", "."), env)
            )
        except processes.CannotStart as error:
            raise Unverified(str(error), "serve") from error
        self._chatter = processes.Chatter(self._child)
        if why := self._wait(settings.get("ready"), settings.get("timeoutMs", _READY_MS)):
            self.stop()
            said = tail(self._chatter.take(), 2000) or "(nothing)"
            raise crash(Unverified(f"`{self._command}` {why}. Its last output:\n{said}", "serve"))

    @property
    def is_alive(self) -> bool:
        return self._child.poll() is None

    def show_output(self) -> None:
        self._chatter.show("serve")

    def stop(self) -> None:
        if self.is_alive:
            signal_session(self._child.pid, signal.SIGTERM)
        # Its children hold the output open until they end.
        self._chatter.listener.join(_SHUTDOWN_SECONDS)
        processes.end(self._child)
        with _lock:
            _given_out.discard(self._port)

    def _wait(self, path: str | None, limit_ms: int) -> str | None:
        """Why it is not ready, if it is not."""
        deadline = time.monotonic() + limit_ms / 1000
        while (why := self._why_not_ready(path)) and self.is_alive:
            if time.monotonic() > deadline:
                return f"was not ready after {limit_ms} ms (serve.timeoutMs): {why}"
            time.sleep(_POLL_SECONDS)
        if self.is_alive:
            return None
        return f"exited with {processes.exit_code(self._child)}, but must stay in the foreground"

    def _why_not_ready(self, path: str | None) -> str | None:
        try:
            socket.create_connection((_HOST, self._port), timeout=1).close()
        except OSError:
            return f"nothing listens on {_HOST} at the port in $PORT"
        if path is None:
            return None
        try:
            status = http.send(http.Call("GET", f"{self.url}/{path.lstrip('/')}", timeout=5)).status
        except Unverified as error:
            return error.message
        return f"{path} answers HTTP {status}" if status >= 400 else None


def _free_port() -> int:
    """The system may offer a port again before the server that was given it has bound it."""
    with _lock:
        while True:
            with socket.create_server((_HOST, 0)) as probe:
                port: int = probe.getsockname()[1]
            if port not in _given_out:
                _given_out.add(port)
                return port


def start_server(
    dead: Server | None,
    environment: CaseEnvironment,
    child: ChildSettings,
    failures: dict[str, Unverified],
) -> Server:
    """In place of one that has died, if one has. A command that failed is not tried again."""
    if dead:
        dead.show_output()
        dead.stop()
    settings = environment.filled(environment.restore(environment.case["layer"]["serve"]))
    key = as_text([settings, str(environment.root)])
    if failure := failures.get(key):
        raise copy.copy(failure)
    try:
        return Server(settings, child)
    except Unverified as error:
        failures[key] = error
        raise
