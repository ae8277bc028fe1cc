"""A line on the terminal that shows that the run is alive."""

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from typing import TextIO

_ERASE = "\r\x1b[K"


class Progress:
    def __init__(self, terminal: TextIO) -> None:
        self.done = self.red = self.total = self.mutants = 0
        self._terminal = terminal
        self._started = time.monotonic()
        self._lock = threading.RLock()
        self._shown = self._stopped = False
        threading.Thread(target=self._tick, daemon=True).start()

    @contextlib.contextmanager
    def hidden(self) -> Iterator[None]:
        with self._lock:
            if self._shown:
                self._write(_ERASE)
            self._shown = False
            yield

    def stop(self) -> None:
        with self.hidden():
            self._stopped = True

    def _tick(self) -> None:
        with contextlib.suppress(OSError):
            while not self._stopped:
                time.sleep(0.2)
                with self._lock:
                    # Before the first record, the terminal belongs to lint's messages.
                    if not self._stopped and (self.total or self.done):
                        self._write(_ERASE + self._line())
                        self._shown = True

    def _line(self) -> str:
        line = f"{self.done:,}" + (f" of {self.total:,}" if self.total else "") + " done"
        line += f", {self.mutants:,} mutants tried" * bool(self.mutants)
        line += (
            f", {self.red:,} red" * bool(self.red) + f", {time.monotonic() - self._started:.0f} s"
        )
        return line[: (os.get_terminal_size(self._terminal.fileno()).columns or 80) - 1]

    def _write(self, text: str) -> None:
        self._terminal.write(text)
        self._terminal.flush()
