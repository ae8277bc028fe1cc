"""Writes whole records to stdout, from any thread, with secrets masked."""

import os
import select
import threading
from collections.abc import Iterable
from typing import TYPE_CHECKING

from heyllm_core.text import jsontext, secrets

if TYPE_CHECKING:  # The launcher starts sooner without the model.
    from heyllm_core.model.records import Record

# Tools match on these, so a dummy key such as "pass" must not rewrite them. A result's `case`
# was masked when it was first written.
_UNMASKED = frozenset(
    {"type", "id", "name", "tags", "status", "level", "run", "suite", "source", "root", "case"}
    | {"usage", "durationMs", "shard", "selection"}
)
_BATCH_BYTES = 32 * 1024  # half of what a pipe holds


class Writer:
    def __init__(self, descriptor: int = 1) -> None:
        self._descriptor = descriptor
        self._lock = threading.RLock()
        self._held: list[bytes] = []
        self._held_bytes = 0
        self.is_sealed = False

    def write(self, record: "Record") -> None:
        """Write a record made here."""
        self.forward(encode(record))

    def write_all(self, records: Iterable["Record"]) -> None:
        """For records that are all ready, and so need not each be flushed."""
        for record in records:
            self.hold(encode(record))
        self.flush()

    def forward(self, line: bytes) -> None:
        """Pass on a line whose secrets are masked already."""
        with self._lock:
            self._held.append(line)
            self.flush()

    def hold(self, line: bytes) -> None:
        """Like `forward`, but the line may go out with later ones. Call `flush` before waiting."""
        with self._lock:
            self._held.append(line)
            self._held_bytes += len(line)
            if self._held_bytes >= _BATCH_BYTES:
                self.flush()

    def flush(self) -> None:
        if not self._held:
            return
        with self._lock:
            lines, self._held, self._held_bytes = self._held, [], 0
            self._write(b"\n".join([*lines, b""]))

    def _write(self, lines: bytes) -> None:
        data = memoryview(lines)
        while data and not self.is_sealed:
            try:
                data = data[os.write(self._descriptor, data) :]
            except BlockingIOError:
                select.select([], [self._descriptor], [])

    def seal(self, last: "Record | None") -> None:
        """Write `last` and nothing after it, without waiting long for a reader that is stuck."""
        if self._lock.acquire(timeout=1):
            try:
                self._held += [encode(last)] if last else []
                while self._held and select.select([], [self._descriptor], [], 1)[1]:
                    self._write(self._held.pop(0) + b"\n")
            except OSError:
                pass
            finally:
                self.is_sealed = True
                self._lock.release()
        self.is_sealed = True


def encode(record: "Record") -> bytes:
    data = jsontext.dumps(record)
    if not secrets.may_be_in(data):
        return data
    if record["type"] == "case":  # All of it is written in the suite.
        secrets.allow_as_written(record)
    # They are masked together, since one field may show a value to be a secret in another.
    keys = [key for key in record if key not in _UNMASKED]
    masked = secrets.mask([value for key, value in record.items() if key not in _UNMASKED])
    return jsontext.dumps({**record, **dict(zip(keys, masked, strict=True))})


stdout = Writer()
