"""Signals every process in a child's session.

A process group is not enough, since `timeout` and shells with job control start groups of their
own. Run as a program, it takes the name of a signal and the sessions' ids.
"""

import contextlib
import os
import signal
import sys


def signal_session(session: int, number: int) -> bool:
    """Whether any process was there to get the signal."""
    import psutil

    groups = {session}
    for pid in psutil.pids():
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if pid and os.getsid(pid) == session:
                groups.add(os.getpgid(pid))
    was_reached = False
    for group in groups:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(group, number)
            was_reached = True
    return was_reached


if __name__ == "__main__":
    for word in sys.argv[2:]:
        signal_session(abs(int(word)), signal.Signals[f"SIG{sys.argv[1]}"])
