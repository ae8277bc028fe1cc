"""Watches the threads and tasks that the user's code leaves running after a call.

They may call a model later, when the tap would take that for the next case's doing. This file runs
under the user's interpreter, as python_host.py does.
"""

from __future__ import annotations

import sys
import threading
import time
from typing import Any

_POLL_SECONDS = 0.002


class Background:
    def __init__(self, loop: Any) -> None:
        self._loop = loop
        self._lasting = self._busy()

    def wait(self, seconds: float) -> None:
        """What outlives the wait is taken to be there for good, and is not waited for again."""
        deadline = time.monotonic() + seconds
        while self._busy() - self._lasting and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        self._lasting = self._busy()

    def _busy(self) -> set[Any]:
        frames = sys._current_frames()
        busy: set[Any] = set()
        for thread in threading.enumerate():
            frame = frames.get(thread.ident or 0)
            is_idle_in_a_pool = frame is not None and frame.f_code.co_name == "_worker"
            if not is_idle_in_a_pool and not thread.name.startswith("AnyIO worker"):
                busy.add(thread)
        if self._loop:
            busy.update(sys.modules["asyncio"].all_tasks(self._loop))
        return busy
