"""Starts one tool of a pipeline, as a process of its own between two pipes.

Starting Python and importing what all tools share is most of the time of a small run. So on Linux
the launcher does that once, and our own tools carry on from a fork of it.
"""

import contextlib
import importlib
import os
import signal
import sys
from collections.abc import Callable
from typing import NamedTuple

from heyllm_core.cli import entry, lifecycle, programs

_SHARED = (
    "stream.reader",
    "kinds.model_inputs",
    "runtime.environment",
    "store.runs",
    "store.record",
)


class Stage(NamedTuple):
    tool: str
    arguments: list[str]

    def words(self, find: Callable[[str], str]) -> list[str]:
        program, *subcommand = self.tool.split()
        return [find(program), *subcommand, *self.arguments]


class Child:
    def __init__(self, stage: Stage, stdin: int, stdout: int) -> None:
        self.tool = stage.tool
        self.exit_code: int | None = None
        command = stage.words(programs.require)
        package = _own_package(command[0])
        for module in _SHARED if package else ():
            importlib.import_module(f"heyllm_core.{module}")
        self.pid = os.fork()
        if self.pid == 0:
            try:
                os.dup2(stdin, 0)
                os.dup2(stdout, 1)
                _become(command, package)
            except BaseException as error:
                lifecycle.say(f"cannot start {command[0]}: {error}")
            finally:
                os._exit(lifecycle.NOT_VERIFIED)

    def send_signal(self, number: int) -> None:
        if self.exit_code is None:  # After that, the id may be another process's.
            with contextlib.suppress(OSError):
                os.kill(self.pid, number)

    def wait(self) -> int:
        if self.exit_code is None:
            self.exit_code = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return self.exit_code


def _own_package(path: str) -> str | None:
    """The package behind a program, if that is the script that was installed with this one."""
    if sys.platform != "linux" or os.path.dirname(path) != programs.beside_us():
        return None
    package = os.path.basename(path).replace("-", "_")
    with open(path, "rb") as script:
        return package if f"_scripts import {package}".encode() in script.read(1024) else None


def _become(command: list[str], package: str | None) -> None:
    if package is None:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that is inherited.
        os.execv(command[0], command)
    from setproctitle import setproctitle

    # As exec would. One that our caller gave us stays open, since --report-file may name it.
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            if not os.get_inheritable(descriptor):
                os.close(descriptor)
    sys.stdin = os.fdopen(0, closefd=False)
    sys.stdout = os.fdopen(1, "w", encoding=sys.stdout.encoding, closefd=False)
    sys.argv = command
    setproctitle(" ".join([os.path.basename(command[0]), *command[1:]]))
    lifecycle.forget_the_parent()
    entry.enter(f"{package}.cli")
