"""Runs jobs on threads, a bounded number at a time."""

import queue
import threading
from collections.abc import Callable

from heyllm_core.cli import lifecycle


class Workers:
    """`submit` blocks while the limit is reached, so a slow reader slows the whole pipe.

    Threads last as long as the process, because each one owns its HTTP connections.
    """

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._changed = threading.Condition()
        self._busy = 0
        self._threads = 0
        self.cancelled = False

    def cancel(self) -> None:
        """Start no more jobs, and wait for none. Safe in a signal handler."""
        self.cancelled = True

    def _wait(self, limit: int) -> None:
        while self._busy >= limit and not self.cancelled:
            self._changed.wait(0.1)

    def submit(self, job: Callable[[], None], limit: int) -> None:
        with self._changed:
            self._wait(limit)
            if self.cancelled:
                return
            self._busy += 1
            short_of_threads = self._busy > self._threads
            self._threads += short_of_threads
        self._jobs.put(job)
        if short_of_threads:
            threading.Thread(target=self._work, daemon=True).start()

    def drain(self) -> None:
        with self._changed:
            self._wait(1)

    def _work(self) -> None:
        while True:
            job = self._jobs.get()
            try:
                job()
            except BaseException as error:
                lifecycle.crash(error)
            with self._changed:
                self._busy -= 1
                self._changed.notify_all()
