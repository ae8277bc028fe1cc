"""Turns a file's bytes into text, and hands that to the reader of its format."""

import os
import re
from collections.abc import Collection

from heyllm_core.tables import delimited, structured
from heyllm_core.tables.rows import Table, TableError
from heyllm_core.text import encoding

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read(data: bytes, name: str, wanted: Collection[str]) -> Table:
    """`wanted` names the columns that the caller hopes for. Raises TableError."""
    text, suffix = _text(data), os.path.splitext(name)[1].lower()
    if suffix in (".yaml", ".yml"):
        return structured.read_yaml(text)
    looks_like_json = suffix not in (".csv", ".tsv") and re.match(
        r'\s*(\{\s*["}]|\[\s*[]["{])', text
    )
    if looks_like_json or suffix in (".json", ".jsonl", ".ndjson"):
        return structured.read_json(text)
    return delimited.read(text, wanted)


def _text(data: bytes) -> str:
    if data.startswith(_WORKBOOKS):
        raise TableError("this is a workbook, not text; save the sheet as CSV")
    try:
        text = encoding.decode(data)
    except encoding.NotText as error:
        # What Windows saves, unless a byte order mark or other lines say that it is Unicode.
        if encoding.announced(data) != "utf-8-sig" or not data.decode(errors="ignore").isascii():
            raise TableError(str(error), error.line) from error
        try:
            text = data.decode("cp1252").replace("\r\n", "\n")
        except UnicodeDecodeError:
            raise TableError(str(error), error.line) from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise TableError("it holds NUL bytes, as UTF-16 does; save the file as UTF-8", line)
    text = text.replace("\r", "\n").rstrip("\x1a")
    fenced = re.fullmatch(r"```\w* *(\n.*\n)```\s*", text, re.DOTALL)  # as a model hands rows over
    return fenced[1] if fenced else text
