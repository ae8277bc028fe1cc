"""Turns a file's bytes into text, and hands that to the reader of its format."""

import contextlib
import os
import re
from collections.abc import Collection

from heyllm_core.tables import delimited, structured
from heyllm_core.tables.rows import Table, TableError
from heyllm_core.text.display import show
from heyllm_core.text.encoding import NotText, announced, decode

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_ASSUMED = "windows-1252"  # what Excel saves in Western Europe and the Americas
_FIX = "save the file as UTF-8, or name its encoding, as in dataset: {file: ..., encoding: cp1251}"


def read(
    data: bytes,
    name: str,
    wanted: Collection[str],
    *,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Table:
    """`wanted` names the columns that the caller hopes for. Raises TableError."""
    if data.startswith(_WORKBOOKS):
        from heyllm_core.tables import workbooks

        return workbooks.read(data, wanted, sheet)
    text, doubts = (_decoded_as(encoding, data), []) if encoding else _decoded(data)
    table = _parsed(_cleaned(text), os.path.splitext(name)[1].lower(), wanted)
    table.doubts[:0] = doubts
    return table


def _parsed(text: str, suffix: str, wanted: Collection[str]) -> Table:
    if suffix in (".yaml", ".yml"):
        return structured.read_yaml(text)
    looks_like_json = suffix not in (".csv", ".tsv") and re.match(
        r'\s*(\{\s*["}]|\[\s*[]["{])', text
    )
    if looks_like_json or suffix in (".json", ".jsonl", ".ndjson"):
        return structured.read_json(text)
    return delimited.read(text, wanted)


def _decoded_as(encoding: str, data: bytes) -> str:
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except LookupError as error:
        raise TableError(f"'{encoding}' is no known encoding; try cp1251 or shift_jis") from error
    except UnicodeDecodeError as error:
        message = f"byte 0x{data[error.start]:02x} is not {encoding}; check `encoding`"
        raise TableError(message, data.count(b"\n", 0, error.start) + 1) from error


def _decoded(data: bytes) -> tuple[str, list[TableError]]:
    """The text, and what a reader must know if its encoding had to be assumed."""
    try:
        return decode(data), []
    except NotText as error:
        line = error.line
    # A file that has some UTF-8 in it is a damaged one, and not one in another encoding.
    if data.decode(errors="ignore").isascii() and announced(data) == "utf-8-sig":
        with contextlib.suppress(UnicodeDecodeError):
            text = data.decode(_ASSUMED)
            sample = show(re.findall(r"\w*[^\x00-\x7f]\S*", text)[0], 40)
            assumed = f"it is not UTF-8, so cp1252 was assumed, which gives {sample}"
            return text, [TableError(f"{assumed}. If that is wrong, {_FIX}", line)]
    raise TableError(f"this line is not UTF-8; {_FIX}", line)


def _cleaned(text: str) -> str:
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise TableError("it holds NUL bytes, as UTF-16 does; save the file as UTF-8", line)
    text = text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    fenced = re.fullmatch(r"```\w* *(\n.*\n)```\s*", text, re.DOTALL)  # as a model hands rows over
    return fenced[1] if fenced else text
