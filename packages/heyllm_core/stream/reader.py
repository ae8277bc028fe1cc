"""Reads stream lines from stdin or from files."""

import io
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any, NamedTuple, cast

import msgspec

from heyllm_core.errors import Refusal
from heyllm_core.model.earlier_releases import upgrade_result
from heyllm_core.model.records import PROTOCOL, RECORD_TYPES, Record, Result, is_error
from heyllm_core.model.steps import STEP_TYPES
from heyllm_core.stream import writer
from heyllm_core.text import encoding, jsontext
from heyllm_core.text.display import show

_BATCH_BYTES = 64 * 1024  # what a pipe holds
_BUSY_AFTER_BYTES, _BUSY_BYTES_A_SECOND = 256 * 1024, 200_000
_GATHER_SECONDS = 0.01
MAX_LINE = 256 * 1024 * 1024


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


def invalid_field(record: dict[str, Any]) -> str | None:
    """The path of the first field that is missing, or of the wrong type."""
    if (field := _invalid(record, RECORD_TYPES)) is not None or record["type"] != "result":
        return field
    for attempt in record.get("attempts", ()):
        for step in attempt.get("steps", ()):
            if (field := _invalid(step, STEP_TYPES)) is not None:
                return f"attempts.steps.{field}"
    return None


def _invalid(value: dict[str, Any], types: dict[str, type]) -> str | None:
    try:
        # The converted copy is dropped, since it has lost the fields that we do not know.
        msgspec.convert(value, types.get(value["type"], dict))
    except msgspec.ValidationError as error:
        return _field_in(str(error))
    except UnicodeEncodeError as error:  # A key holds half of a surrogate pair.
        return ascii(error.object)[1:-1]
    return None


def _field_in(message: str) -> str:
    """msgspec names the place only in its message, as in "... - at `$.attempts[0]`"."""
    place = re.search(r" - at `\$\.?(.*)`$", message)
    missing = re.match(r"Object missing required field `(\w+)`", message)
    path = ".".join(found[1] for found in (place, missing) if found)
    return re.sub(r"\[.*?\]", "", path)


class Line(NamedTuple):
    raw: bytes  # without its line ending
    record: Record | None
    problem: str = ""  # why this is not a record, with where it stands


def read_lines(paths: Sequence[str] = ()) -> Iterator[Line]:
    for path in paths or ["-"]:
        if path == "-":
            stdin = cast(io.BufferedIOBase, sys.stdin.buffer) if sys.stdin else io.BytesIO()
            yield from parse(batched(stdin), "stdin")
            continue
        try:
            with open(path, "rb") as source:
                yield from parse(batched(source), path)
        except OSError as error:
            raise Refusal(f"cannot read {path}: {error.strerror}") from error


def parse(source: IO[bytes], name: str) -> Iterator[Line]:
    first = source.readline(MAX_LINE)
    if not encoding.announced(first).startswith("utf-8"):
        # PowerShell saves redirected output as UTF-16.
        source = io.BytesIO(encoding.decode(first + source.read(), strict=False).encode())
        first = source.readline(MAX_LINE)
    raw, number = first.removeprefix(b"\xef\xbb\xbf"), 1
    while raw:
        if len(raw) >= MAX_LINE:
            yield Line(b"", None, f"{name}:{number}: a line is longer than {MAX_LINE >> 20} MiB")
            return
        if text := raw.strip():
            yield _line(text, name, number)
        raw, number = source.readline(MAX_LINE), number + 1


def _line(raw: bytes, name: str, number: int) -> Line:
    record = jsontext.loads_or(raw, None)
    if not isinstance(record, dict) or not isinstance(record.get("type"), str):
        quoted = show(raw.decode(errors="replace"), 60)
        return Line(raw, None, f"{name}:{number}: this line is not a record: {quoted}")
    kind = record["type"]
    if kind == "start" and record.get("protocol") != PROTOCOL:
        found = show(record.get("protocol"))
        return Line(
            raw, None, f"{name}:{number}: protocol {found} is not {PROTOCOL}; upgrade heyllm"
        )
    if (field := invalid_field(record)) is not None:
        return Line(raw, None, f"{name}:{number}: this {kind} record has no valid '{field}'")
    if kind == "result":
        upgrade_result(cast(Result, record))
    return Line(raw, cast(Record, record))


class PassThrough:
    def __init__(self, lines: Iterable[Line]) -> None:
        self._lines = lines
        self.upstream_failed = False

    def __iter__(self) -> Iterator[tuple[Record, bytes]]:
        """Each record with its line. Raises Refusal for damage that no earlier tool has owned."""
        empty, is_open = True, False
        for line in self._lines:
            if line.record is None:
                raise Refusal(line.problem)
            empty, kind = False, line.record["type"]
            is_open = kind == "start" or (is_open and kind != "end")
            self.upstream_failed |= is_error(line.record)
            yield line.record, line.raw
        if empty:
            raise Refusal("the input is empty")
        if is_open and not self.upstream_failed:
            raise Refusal("the input stops without its `end`, so records may have been lost")
