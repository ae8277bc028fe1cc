"""Keeps busy threads on one core, and stops them from interrupting each other. Linux only.

Only one of them can run Python at a time. Handing that turn to another core, or to each thread as
soon as it wakes, costs as much as the case itself.
"""

import contextlib
import functools
import os
import sys
from collections.abc import Iterator

_IS_LINUX = sys.platform == "linux"
_ALL = os.sched_getaffinity(0) if _IS_LINUX else set()
_POLICY = os.sched_getscheduler(0) if _IS_LINUX else 0
_has_settled = False


def settle() -> None:
    """Move this thread to the process's core."""
    global _has_settled
    if _IS_LINUX:
        _has_settled = True
        with contextlib.suppress(OSError):
            _schedule({_home()}, os.SCHED_BATCH)


@contextlib.contextmanager
def lifted() -> Iterator[None]:
    """For starting a child, which would inherit both."""
    if not _has_settled:
        yield
        return
    with contextlib.suppress(OSError):
        _schedule(_ALL, _POLICY)
    try:
        yield
    finally:
        settle()


def _schedule(cores: set[int], policy: int) -> None:
    os.sched_setaffinity(0, cores)
    if _POLICY == os.SCHED_OTHER:  # Any other was the user's choice.
        os.sched_setscheduler(0, policy, os.sched_param(0))


@functools.cache
def _home() -> int:
    """Where the system has put us, which spreads the tools and shards of one machine."""
    with open("/proc/self/stat", "rb") as status:
        return int(status.read().rpartition(b")")[2].split()[36])
