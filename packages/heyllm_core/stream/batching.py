"""Moves a busy stream in batches. Waking the next tool for each line costs more than the line."""

import io
import time
from typing import IO, Any

from heyllm_core.stream import writer

_BATCH_BYTES = 64 * 1024  # what a pipe holds
_BUSY_AFTER_BYTES, _BUSY_BYTES_A_SECOND = 256 * 1024, 200_000
_GATHER_SECONDS = 0.01


def batched(source: io.BufferedIOBase) -> IO[bytes]:
    return io.BufferedReader(_Input(source), _BATCH_BYTES)


class _Input(io.RawIOBase):
    def __init__(self, source: io.BufferedIOBase) -> None:
        self._source = source
        self._total = 0
        self._last_read = time.monotonic()
        self._small_reads = 0  # in a row, while much is coming

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        writer.stdout.flush()  # Nothing may be held back while we wait for more.
        if self._small_reads > 3:
            time.sleep(_GATHER_SECONDS)
        size = self._source.readinto1(buffer)
        now = time.monotonic()
        self._total += size
        is_fast = size > _BUSY_BYTES_A_SECOND * (now - self._last_read)
        is_small = is_fast and self._total > _BUSY_AFTER_BYTES and size < _BATCH_BYTES / 2
        self._small_reads = self._small_reads + 1 if is_small else 0
        self._last_read = now
        return size
