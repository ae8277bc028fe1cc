"""Ends our children if we are killed outright, and so cannot do it ourselves.

A shell waits on a pipe that only we hold. Each line names what is alive, and when the pipe closes,
it signals whatever the last line named.
"""

import contextlib
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable

_SCRIPT = """
trap "" INT HUP QUIT
while read -r line; do ids=$line; done
case $ids in
    -*) exec "$1" -m heyllm_core.runtime.sessions "$0" $ids ;;
    ?*) kill -s "$0" $ids ;;
esac
"""


class Guardian:
    def __init__(self, signal_name: str, *, own_session: bool) -> None:
        self._signal_name, self._own_session = signal_name, own_session
        self._shell: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def start(self) -> None:
        """Call before starting a child, so that it can be named at once."""
        with self._lock, contextlib.suppress(OSError):
            self._shell = self._shell or subprocess.Popen(
                ["/bin/sh", "-c", _SCRIPT, self._signal_name, sys.executable],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                bufsize=0,
                cwd="/",
                start_new_session=self._own_session,
            )

    def watch(self, ids: Callable[[], Iterable[int]]) -> None:
        """These replace the earlier ones. They are all processes or, if negative, all sessions."""
        with self._lock, contextlib.suppress(OSError):
            if self._shell and self._shell.stdin:
                os.write(self._shell.stdin.fileno(), f"{' '.join(map(str, ids()))}\n".encode())

    def dismiss(self) -> None:
        if self._shell:
            self._shell.kill()
            self._shell.wait()
