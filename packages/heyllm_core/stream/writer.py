"""Writes whole records to stdout, from any thread, with secrets masked."""

import itertools
import os
import select
import threading
from collections.abc import Iterable

from heyllm_core.model.records import Record
from heyllm_core.text import jsontext, secrets

# Tools match on these, so a dummy key such as "pass" must not rewrite them. A result's `case`
# was masked when it was first written.
_UNMASKED = frozenset(
    {"type", "id", "name", "tags", "status", "level", "run", "suite", "source", "root", "case"}
    | {"usage", "durationMs", "shard", "selection"}
)
_BATCH = 64


class Writer:
    def __init__(self, descriptor: int = 1) -> None:
        self._descriptor = descriptor
        self._lock = threading.RLock()
        self.is_sealed = False

    def write(self, record: Record) -> None:
        """Write a record made here."""
        self.forward(encode(record))

    def write_all(self, records: Iterable[Record]) -> None:
        """For records that are all ready, and so need not each be flushed."""
        lines = map(encode, records)
        while batch := list(itertools.islice(lines, _BATCH)):
            self.forward(b"\n".join(batch))

    def forward(self, line: bytes) -> None:
        """Pass on a line whose secrets are masked already."""
        data = memoryview(line + b"\n")
        with self._lock:
            while data and not self.is_sealed:
                try:
                    data = data[os.write(self._descriptor, data) :]
                except BlockingIOError:
                    select.select([], [self._descriptor], [])

    def seal(self, last: Record | None) -> None:
        """Write `last` and nothing after it, without waiting long for a reader that is stuck."""
        if self._lock.acquire(timeout=1):
            try:
                if last and select.select([], [self._descriptor], [], 1)[1]:
                    self.write(last)
            except OSError:
                pass
            finally:
                self.is_sealed = True
                self._lock.release()
        self.is_sealed = True


def encode(record: Record) -> bytes:
    data = jsontext.dumps(record)
    if not secrets.may_be_in(data):
        return data
    return jsontext.dumps({k: v if k in _UNMASKED else secrets.mask(v) for k, v in record.items()})


stdout = Writer()
