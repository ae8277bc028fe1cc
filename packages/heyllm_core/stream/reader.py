"""Reads stream lines from stdin or from files."""

import io
import sys
from collections.abc import Iterator, Sequence
from typing import IO, NamedTuple, cast

from heyllm_core.errors import Refusal
from heyllm_core.model.earlier_releases import upgrade_result
from heyllm_core.model.records import PROTOCOL, Record, Result
from heyllm_core.stream.batching import batched
from heyllm_core.stream.validation import invalid_field
from heyllm_core.text import encoding, jsontext
from heyllm_core.text.display import show

MAX_LINE = 256 * 1024 * 1024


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
    try:
        record = jsontext.loads(raw)
    except ValueError:
        record = None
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
