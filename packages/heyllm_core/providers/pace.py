"""Holds a provider to `requestsPerMinute`, across all the tools and runs of a project."""

import contextlib
import threading
import time
from pathlib import Path

from heyllm_core.store.local import StoreError, store_at
from heyllm_core.store.pace import claim_turn


class Pace:
    def __init__(self, provider: str, per_minute: float, root: Path) -> None:
        self._provider = provider
        self._gap = 60 / per_minute
        self._store = store_at(root)
        self.turn = threading.Lock()  # to be held for `wait`
        self._last = 0.0  # enough for this process, if the store cannot be used

    def wait(self) -> None:
        while (left := self._claim()) > 0:
            time.sleep(left)

    def _claim(self) -> float:
        """The time still to wait. With none, the turn is ours."""
        with contextlib.suppress(StoreError):
            return claim_turn(self._store, self._provider, self._left)
        return self._left(self._last)

    def _left(self, last: float) -> float:
        now = time.time()
        if last <= now < last + self._gap:  # a clock that was set back must not stall the run
            return last + self._gap - now
        self._last = now
        return 0
