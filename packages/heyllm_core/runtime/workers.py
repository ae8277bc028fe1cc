"""Runs jobs on threads, a bounded number at a time."""

import queue
import threading
from collections.abc import Callable, Iterable

from heyllm_core.cli import lifecycle
from heyllm_core.errors import Interrupted
from heyllm_core.runtime import affinity
from heyllm_core.stream import writer

_MANY = 300  # jobs; a smaller run has nothing to gain from one core


class Workers:
    """`submit` blocks while the limit is reached, so a slow reader slows the whole pipe.

    Call it from one thread. Threads last as long as the process, since each owns its connections.
    """

    def __init__(self, *, on_one_core: bool = False) -> None:
        """`on_one_core` suits jobs that start children only through `processes.spawn`."""
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._done: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._on_one_core = on_one_core
        self._busy = self._threads = self._started = 0
        self.cancelled = False
        lifecycle.at_exit(self._dismiss)

    def cancel(self) -> None:
        """Start no more jobs, and wait for none. Safe in a signal handler."""
        self.cancelled = True
        self._done.put(None)

    def submit(self, job: Callable[[], None], limit: int) -> None:
        self._wait(limit)
        if self.cancelled:
            return
        self._busy += 1
        self._started += self._on_one_core
        if self._started == _MANY:
            affinity.settle()
        self._jobs.put(job)
        if self._busy > self._threads:
            self._threads += 1
            threading.Thread(target=self._work, daemon=True).start()

    def run_all(self, jobs: Iterable[Callable[[], None]], limit: int) -> None:
        for job in jobs:
            self.submit(job, limit)
        self.drain()
        if self.cancelled:
            raise Interrupted("interrupted")

    def is_idle(self) -> bool:
        return self._busy == self._done.qsize()

    def drain(self) -> None:
        self._wait(1)

    def _wait(self, limit: int) -> None:
        while (self._busy >= limit or not self._done.empty()) and not self.cancelled:
            writer.stdout.flush()
            try:
                self._done.get(timeout=0.1)  # a signal that another thread took would not wake us
            except queue.Empty:
                continue
            self._busy -= 1

    def _dismiss(self) -> None:
        for _ in range(self._threads):
            self._jobs.put(None)

    def _work(self) -> None:
        is_settled = False
        while job := self._jobs.get():
            if self._started > _MANY and not is_settled:
                affinity.settle()
                is_settled = True
            try:
                job()
            except BaseException as error:
                lifecycle.crash(error)
            self._done.put(None)
