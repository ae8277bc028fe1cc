"""Keeps busy threads on one core.

Only one of them can run Python at a time. Handing that turn to another core, several times for each
case, costs as much as the case itself.
"""

import contextlib
import functools
import os
from collections.abc import Iterator

_get, _set = (getattr(os, f"sched_{name}affinity", None) for name in ("get", "set"))  # Linux only
_ALL = _get(0) if _get else set()


def settle() -> None:
    """Move this thread to the process's core."""
    with contextlib.suppress(OSError):
        if _set:
            _set(0, {_home()})


@contextlib.contextmanager
def lifted() -> Iterator[None]:
    """For starting a child, which would inherit the limit."""
    if not (_get and _set) or (own := _get(0)) == _ALL:
        yield
        return
    with contextlib.suppress(OSError):
        _set(0, _ALL)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            _set(0, own)


@functools.cache
def _home() -> int:
    """Where the system has put us, which spreads the tools and shards of one machine."""
    with open("/proc/self/stat", "rb") as status:
        return int(status.read().rpartition(b")")[2].split()[36])
