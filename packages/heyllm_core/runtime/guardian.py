"""Ends our children if we are killed outright, and so cannot do it ourselves.

A shell waits on a pipe that only we hold. Each line names what is alive, and when the pipe closes,
it signals whatever the last line named.
"""

import contextlib
import subprocess
import threading
from collections.abc import Callable, Iterable

_SCRIPT = 'trap "" INT HUP QUIT; while read -r line; do ids=$line; done; kill -s "$0" -- $ids'


class Guardian:
    def __init__(self, signal_name: str, *, own_session: bool) -> None:
        self._settings = signal_name, own_session
        self._shell: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def watch(self, ids: Callable[[], Iterable[int]]) -> None:
        """These replace the earlier ones. A negative id is a process group."""
        with self._lock, contextlib.suppress(OSError):
            line = " ".join(map(str, ids()))
            if self._shell is None and line:
                self._shell = subprocess.Popen(
                    ["/bin/sh", "-c", _SCRIPT, self._settings[0]],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    bufsize=0,
                    cwd="/",
                    start_new_session=self._settings[1],
                )
            if self._shell and self._shell.stdin:
                self._shell.stdin.write(f"{line}\n".encode())

    def dismiss(self) -> None:
        if self._shell:
            self._shell.kill()
            self._shell.wait()
