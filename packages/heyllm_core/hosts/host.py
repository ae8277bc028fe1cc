"""Our end of a host: a child that has loaded the user's code and answers JSON lines.

The lines travel on a socket of their own, so the child's stdout and stderr are only chatter. The
first line from the child says whether the code loaded. Each later one answers the message with
the same `id`, as `{id, value}` or `{id, error, trace}`.
"""

import contextlib
import itertools
import queue
import socket
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from heyllm_core.runtime import processes
from heyllm_core.text import jsontext

LOAD_SECONDS = 120.0
_CLOSE_SECONDS = 10.0


class HostError(Exception):
    def __init__(self, message: str, trace: str = "") -> None:
        super().__init__(message)
        self.trace = trace


class CannotLoad(HostError):
    pass


class Raised(HostError):
    """The user's code threw."""


class Died(HostError):
    pass


class TimedOut(HostError):
    pass


class NeverBegun(HostError):
    """The host ended over an earlier call, so this one may be sent again."""


def python_argv(interpreter: str | None, *arguments: str) -> list[str]:
    script = Path(__file__).with_name("python_host.py")
    # -B: cached bytecode can miss an edit made within the same second.
    return [interpreter or sys.executable, "-uB", str(script), *arguments]


def node_argv(*arguments: str) -> list[str]:
    return ["node", str(Path(__file__).with_name("node_host.mjs")), *arguments]


class Host:
    def __init__(self, command: processes.Command, *, in_order: bool = False) -> None:
        """Start the child and wait, for `command.timeout`, until it has loaded the code.

        A child that works `in_order` lets calls queue, and the wait is not held against them.
        """
        self._in_order = in_order
        self._answered, self._answered_at = -1, 0.0  # the id of the last answer, and its time
        self._socket, theirs = socket.socketpair()
        self._waiting: dict[int, queue.SimpleQueue[Any]] = {0: queue.SimpleQueue()}
        self._ids = itertools.count(1)
        self._sending = threading.Lock()
        self._death: str | None = None
        with theirs:
            try:
                argv = [*command.argv, str(theirs.fileno())]
                self._child = processes.spawn(replace(command, argv=argv), theirs.fileno())
            except processes.CannotStart as error:
                self._socket.close()
                raise CannotLoad(str(error)) from error
        assert self._child.stdin
        self._child.stdin.close()
        self.chatter = processes.Chatter(self._child)
        threading.Thread(target=self._receive, daemon=True).start()
        threading.Thread(target=self._watch, daemon=True).start()
        try:
            self._await(0, command.timeout)
        except HostError as error:
            self.kill()
            raise CannotLoad(str(error), error.trace or self.chatter.take()) from error

    @property
    def alive(self) -> bool:
        return self._death is None

    def call(self, message: dict[str, Any], timeout: float) -> Any:
        with self._sending:
            number = next(self._ids)
            self._waiting[number] = queue.SimpleQueue()
            if self._death:
                raise self._blame(number, self._death)
            try:
                self._socket.sendall(jsontext.dumps({"id": number, **message}) + b"\n")
            except OSError as error:
                raise self._blame(number, self._death or "its process has ended") from error
        return self._await(number, timeout)

    def close(self) -> bool:
        """Let the code shut down. False if it did not do so promptly and in good order."""
        self._shut(socket.SHUT_WR)
        processes.wait(self._child, _CLOSE_SECONDS)
        self.kill()
        return self._child.returncode == 0

    def kill(self) -> None:
        processes.end(self._child)
        self.chatter.listener.join(1)

    def _await(self, number: int, timeout: float) -> Any:
        try:
            answer = self._answer_to(number, timeout)
        finally:
            del self._waiting[number]
        if answer is None:
            raise self._blame(number, self._death or "")
        if "error" in answer:
            raise Raised(answer["error"], answer.get("trace", ""))
        return answer.get("value")

    def _answer_to(self, number: int, timeout: float) -> Any:
        left = timeout
        while left > 0:
            with contextlib.suppress(queue.Empty):
                return self._waiting[number].get(timeout=left)
            if not self._in_order:
                break
            is_queued = number > self._answered + 1
            left = timeout if is_queued else self._answered_at + timeout - time.monotonic()
        if self._in_order:
            self.kill()  # The calls behind this one need not wait any longer.
        raise TimedOut(f"timed out after {timeout * 1000:.0f} ms")

    def _blame(self, number: int, death: str) -> HostError:
        is_queued = self._in_order and number > self._answered + 1
        return NeverBegun(death) if is_queued else Died(death)

    def _receive(self) -> None:
        cause = None
        with self._socket, self._socket.makefile("rb") as lines:
            try:
                while line := lines.readline(2 * processes.MAX_OUTPUT):
                    answer = jsontext.loads(line)
                    self._answered_at, self._answered = time.monotonic(), answer["id"]
                    if waiting := self._waiting.get(answer["id"]):
                        waiting.put(answer)
            except ValueError:
                cause = "its answer was too large or cut short"
            except OSError:
                pass
        processes.wait(self._child, 1)
        self.chatter.listener.join(0.2)
        self._death = cause or f"its process exited with {processes.exit_code(self._child)}"
        for waiting in self._waiting.copy().values():
            waiting.put(None)

    def _watch(self) -> None:
        self._child.wait()
        self._shut(socket.SHUT_RD)  # a process that it forked may hold the socket open

    def _shut(self, how: int) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(how)
