"""Reads stream lines from stdin or from files."""

import io
import sys
from collections.abc import Iterator, Sequence
from typing import IO, Any, NamedTuple

from heyllm_core.errors import Refusal
from heyllm_core.stream.records import PROTOCOL, Record, Status
from heyllm_core.text import encoding, jsontext
from heyllm_core.text.display import show

MAX_LINE = 256 * 1024 * 1024

_LAYER = {"name": str, "position": int, "gate": bool}
_CASE = {
    "id": str,
    "name": str,
    "source?": {"file": str, "line": int},
    "layer?": _LAYER,
    "row?": {"file": str, "line": int, "vars": dict},
    "variant?": {"of": str, "provider": str, "among": [str]},
    "root?": str,
    "secrets?": [str],
    **dict.fromkeys(("spec?", "providers?", "needs?", "suite?"), dict),
    "settings?": {"envFile?": [str]},
}
_TRIAL = {"status": str, "why?": str}
_CHAIN = {"trace?": [{"stage": str}], "rerun?": _TRIAL, "counterfactuals?": [_TRIAL]}
_JUDGMENT = {"name": str, "reasoning": str, "items": [{"id": str, "question": str, "votes": list}]}
_EDIT = {"part": str, "removed": [str], "added": [str]}
_CULPRIT = {"status": str, "reason": str, "of": int, "edits": [_EDIT]}
_TURN = {"toolCalls?": [{"name": str}]}
# What the tools rely on, checked by hand because jsonschema is too slow for every line.
# A mapping is an object's fields, "?" marks an optional one, and a list is an array's items.
_SHAPES: dict[str, Any] = {
    "start": {
        "protocol": int,
        "run": str,
        "cases?": int,
        "total?": int,
        "layers?": [_LAYER],
        "pairs?": int,
        "budget?": {"id": str, "limit": int},
    },
    "case": _CASE,
    "result": {
        "id": str,
        "status": str,
        "cached?": bool,
        "metrics?": dict,
        "triage?": {
            "verdict": str,
            "confidence": str,
            "reason": str,
            "evidence": dict,
            "culprit?": _CULPRIT,
        },
        "case?": _CASE,
        "failures?": [{"path": str, "message": str}],
        "attempts?": [{**_TURN, "turns?": [_TURN], **_CHAIN, "judgments?": [_JUDGMENT]}],
        "usage?": {"inputTokens": int, "outputTokens": int, "calls": int, "unmetered": int},
    },
    "calibration": {
        "n": int,
        "rows": int,
        "disagreements": [{"line": int}],
        "unscored": [{"line": int}],
        "file": str,
        "confusion": dict,
    },
    "mutant": {"source": str, "lines": [int], "text": str, "status": str, "prompt": str},
    "prompt": {"prompt": str, "source": str, "text": str, "passWithout": [str]},
    "notice": {"level": str, "message": str},
    "end": {"run": str, "cases?": int, "results?": int, "mutants?": int},
}
_STATUSES = frozenset(Status)


class Line(NamedTuple):
    raw: bytes  # without its line ending
    record: Record | None
    problem: str = ""  # why this is not a record, with where it stands


def read_lines(paths: Sequence[str] = ()) -> Iterator[Line]:
    for path in paths or ["-"]:
        if path == "-":
            yield from parse(sys.stdin.buffer if sys.stdin else io.BytesIO(), "stdin")
            continue
        try:
            with open(path, "rb") as source:
                yield from parse(source, path)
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
            yield _line(text, f"{name}:{number}")
        raw, number = source.readline(MAX_LINE), number + 1


def _line(raw: bytes, where: str) -> Line:
    try:
        record = jsontext.loads(raw)
    except ValueError:
        record = None
    if not isinstance(record, dict) or not isinstance(record.get("type"), str):
        quoted = show(raw.decode(errors="replace"), 60)
        return Line(raw, None, f"{where}: this line is not a record: {quoted}")
    kind = record["type"]
    if kind == "start" and record.get("protocol") != PROTOCOL:
        found = show(record.get("protocol"))
        return Line(raw, None, f"{where}: protocol {found} is not {PROTOCOL}; upgrade heyllm")
    field = _misfit(record, _SHAPES.get(kind, {}))
    if field is None and kind == "result" and record["status"] not in _STATUSES:
        field = "status"
    if field is not None:
        return Line(raw, None, f"{where}: this {kind} record has no valid '{field}'")
    return Line(raw, record)


def _misfit(value: Any, shape: Any) -> str | None:
    """The path of the first part of `value` that is not as `shape` says."""
    if isinstance(shape, type):
        return None if type(value) is shape else ""
    if type(value) is not type(shape):
        return ""
    if isinstance(shape, list):
        return next((m for item in value if (m := _misfit(item, shape[0])) is not None), None)
    for key, inner in shape.items():
        name = key.removesuffix("?")
        if (name == key or name in value) and (m := _misfit(value.get(name), inner)) is not None:
            return f"{name}.{m}".rstrip(".")
    return None
