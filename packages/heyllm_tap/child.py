"""Runs the user's command, so that neither it nor its children outlive heyllm-tap."""

import contextlib
import os
import signal
import subprocess
import sys

import psutil

from heyllm_core.cli import lifecycle
from heyllm_core.errors import Refusal
from heyllm_core.runtime import processes
from heyllm_core.runtime.guardian import Guardian
from heyllm_core.runtime.sessions import signal_session


def run_command(command: tuple[str, ...], variables: dict[str, str]) -> int:
    """On a terminal it stays in our session, or it could not read what is typed."""
    has_own_session = not os.isatty(0)
    guardian = Guardian("TERM", own_session=has_own_session)
    guardian.start()
    lifecycle.at_exit(guardian.dismiss)

    def name_itself() -> None:
        # The child does this before the command runs, since we may be killed at any moment.
        guardian.watch(lambda: [-os.getpid() if has_own_session else os.getpid()])

    early: list[int] = []
    lifecycle.on_signals(lambda number, _: early.append(number))
    try:
        child = subprocess.Popen(
            command,
            stdout=sys.stderr,
            env=os.environ | variables,
            start_new_session=has_own_session,
            preexec_fn=name_itself,
        )
    except OSError as error:
        raise Refusal(f"cannot start {command[0]}: {error.strerror}") from error

    def pass_on(number: int, _: object = None) -> None:
        if has_own_session:
            signal_session(child.pid, number)
        elif number != signal.SIGINT and child.returncode is None:  # The terminal sends that one.
            _signal_with_descendants(child.pid, number)

    lifecycle.at_exit(lambda: pass_on(signal.SIGTERM))
    lifecycle.on_signals(pass_on)
    for number in early:
        pass_on(number)
    child.wait()
    return processes.exit_code(child)


def _signal_with_descendants(pid: int, number: int) -> None:
    with contextlib.suppress(psutil.Error):
        parent = psutil.Process(pid)
        for process in [parent, *parent.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                process.send_signal(number)
