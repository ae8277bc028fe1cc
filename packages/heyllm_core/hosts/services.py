"""Long-lived hosts for the user's app, function or checks, shared by the cases of a run."""

import contextlib
import threading
import time
from collections import Counter
from pathlib import Path
from typing import Any

from heyllm_core.cli import lifecycle
from heyllm_core.errors import Failed, Unverified, crash, timed_out
from heyllm_core.hosts.host import (
    LOAD_SECONDS,
    CannotLoad,
    Host,
    HostError,
    NeverBegun,
    TimedOut,
    node_argv,
    python_argv,
)
from heyllm_core.model.chat import Chunk
from heyllm_core.model.values import JsonObject
from heyllm_core.runtime.child_settings import ChildSettings
from heyllm_core.runtime.http import AppResponse
from heyllm_core.runtime.processes import Command
from heyllm_core.text.display import tail

_OTHER_PACKAGES = (
    "if it needs other packages, install heyllm beside them or point settings.python at their "
    "interpreter"
)


class Service:
    def __init__(self, target: str, command: Command, fix: str, *, in_order: bool) -> None:
        """`fix` says what to look at if the code does not load."""
        self._in_order = in_order
        self._fix = fix
        self._target = target
        self._command = command
        self._lock = threading.Lock()
        self._host: Host | None = None
        self._failure = ""
        self._calls: Counter[Host] = Counter()

    def call(self, message: dict[str, Any], timeout: float) -> tuple[Any, float]:
        """The answer and the seconds that it took.

        Raises Unverified if the code does not load, and a HostError if the call goes wrong.
        """
        while True:
            with contextlib.suppress(NeverBegun):
                return self._call_once(message, timeout)

    def _call_once(self, message: dict[str, Any], timeout: float) -> tuple[Any, float]:
        host = self._enter()
        stuck, started = False, time.monotonic()
        try:
            return host.call(message, timeout), time.monotonic() - started
        except (TimedOut, NeverBegun):
            stuck = True
            raise
        finally:
            self._leave(host, retire=stuck or not host.alive)

    @property
    def is_running(self) -> bool:
        return self._host is not None and self._host.alive

    def start(self) -> None:
        """Load the code now, so that what it does as it loads is told apart from a call."""
        if self._host and not self._host.alive:
            self._leave(self._enter(), retire=True)
        self._leave(self._enter(), retire=False)

    def settle(self, seconds: float) -> None:
        """Wait for the threads and tasks that the last call left running."""
        if self.is_running:
            with contextlib.suppress(HostError, Unverified):
                self.call({"settle": seconds}, 2 * seconds)

    def show_output(self) -> None:
        """Pass on what the code printed. It goes to stderr, never to the stream."""
        if self._host:
            self._host.chatter.show(self._target)

    def close(self) -> None:
        if self._host and not self._host.close():
            self._host.chatter.show(self._target)

    def _enter(self) -> Host:
        with self._lock:
            if self._host is None and not self._failure:
                try:
                    self._host = Host(self._command, in_order=self._in_order)
                except CannotLoad as error:
                    lifecycle.say(
                        f"{self._target} did not load:\n{tail(error.trace, 2000)}".strip()
                    )
                    program = self._command.argv[0]
                    self._failure = f"{program} cannot load {self._target}: {error}. {self._fix}"
            if self._host is None:
                raise crash(Unverified(self._failure))
            self._calls[self._host] += 1
            return self._host

    def _leave(self, host: Host, *, retire: bool) -> None:
        """A stuck or dead host gets no more calls, and ends once those in flight are over."""
        with self._lock:
            self._calls[host] -= 1
            if retire and self._host is host:
                self._host = None
            finished = self._host is not host and not self._calls[host]
        if finished:
            host.kill()
            host.chatter.show(self._target)


_services: dict[tuple[Any, ...], Service] = {}


def service(role: str, target: str, child: ChildSettings) -> Service:
    """`role` is "app" or "function"."""
    argv = python_argv(child.interpreter, role, target, str(child.root))
    fix = f"Check the name, which is imported from the project root; {_OTHER_PACKAGES}"
    return _shared(target, Command(argv, child.root, child.env, LOAD_SECONDS), fix)


def checks_in(file: Path, child: ChildSettings) -> Service:
    """The host of a Python or JavaScript file that `$check` names."""
    argv, fix = node_argv("checks", str(file), ""), "Check the file with node"
    if file.suffix == ".py":
        argv = python_argv(child.interpreter, "checks", str(file), str(child.root))
        fix = f"Check the file; {_OTHER_PACKAGES}"
    env = {**child.env, "PYTHONOPTIMIZE": ""}  # It would strip every assertion.
    return _shared(file.name, Command(argv, child.root, env, LOAD_SECONDS), fix, in_order=True)


def _shared(target: str, command: Command, fix: str, *, in_order: bool = False) -> Service:
    key = (*command.argv, *sorted(command.env.items()))
    return _services.get(key) or _services.setdefault(
        key, Service(target, command, fix, in_order=in_order)
    )


def close(ended: Service) -> None:
    for key in [key for key, each in _services.items() if each is ended]:
        _services.pop(key).close()


def close_all() -> None:
    while _services:
        _services.popitem()[1].close()


class App:
    def __init__(self, target: str, child: ChildSettings) -> None:
        self._target = target
        self._service = service("app", target, child)
        self._alone = child.alone
        self.show_output = self._service.show_output
        self.raised = ""  # the exception behind the last 5xx

    def __call__(self, request: JsonObject, timeout: float) -> AppResponse:
        try:
            response, seconds = self._service.call(
                {**request, "alone": self._alone, "timeout": timeout}, timeout
            )
        except TimedOut as error:
            message = f"{self._target} {error}; it restarts for the next case"
            raise timed_out(Unverified(message)) from error
        except HostError as error:
            raise Failed(f"{self._target} crashed: {error}\n{error.trace}".rstrip()) from error
        raised = response["raised"]
        self.raised = (
            f"{self._target} raised {raised['error']}\n{raised['trace']}" if raised else ""
        )
        if raised and response["status"] < 500:
            raise Failed(self.raised)  # too late for an error page, but no success either
        chunks = [Chunk(at, text.encode("latin-1")) for at, text in response["chunks"]]
        return AppResponse(response["status"], response["headers"], chunks, seconds)
