"""Turns a file's bytes into text, and reads that as delimited cells, JSON or YAML."""

import contextlib
import json
import os
import re
from collections.abc import Collection
from typing import Any

from heyllm_core.suite import yaml12
from heyllm_core.tables import delimited
from heyllm_core.tables.rows import NotANumber, Row, Table, TableError
from heyllm_core.text import jsontext
from heyllm_core.text.display import show
from heyllm_core.text.encoding import NotText, announced, decode

_JSON = jsontext.decoder(NotANumber)
_SPACE = re.compile(r"[ \t\n]*(,[ \t\n]*)?")
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_ASSUMED = "windows-1252"  # what Excel saves in Western Europe and the Americas
_FIX = "save the file as UTF-8, or name its encoding, as in dataset: {file: ..., encoding: cp1251}"


def read_json(text: str) -> Table:
    """Whatever the file is called, its first character tells an array from lines."""
    is_array = text.lstrip().startswith("[") and not re.match(r"\s*\[.*\] *\n\s*[\[{]", text)
    if not is_array and not re.match(r"\s*\{ *\n", text):
        return _lines(text)
    _parse(text, 1)
    if not is_array:
        raise TableError("this is one object; make the file an array of rows, or one row a line")
    table, line, counted = Table(), 1, 0
    position = text.index("[") + 1
    while text[position := _SPACE.match(text, position).end()] != "]":  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, position), position
        value, position = _JSON.raw_decode(text, position)
        _add(table, line, value)
    return table


def read_yaml(text: str) -> Table:
    try:
        documents = yaml12.documents_of(text.encode())
    except yaml12.YamlError as error:
        raise TableError(error.message, error.at[0]) from error
    table = Table()
    for document in filter(None, documents):
        if not isinstance(document, yaml12.Seq):
            line = yaml12.locate(document, ())[0]
            raise TableError("the file must be a list of rows, each starting with '- '", line)
        for value, (line, _) in zip(document, document.places, strict=True):
            _add(table, line, value)
    return table


def _lines(text: str) -> Table:
    table = Table()
    for line, source in enumerate(text.split("\n"), 1):
        try:
            if source.strip():
                _add(table, line, _parse(source, line))
        except TableError as error:
            table.bad_rows.append(error)
    return table


def _parse(text: str, line: int) -> Any:
    try:
        return _JSON.decode(text.removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        message = f"this is not JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
        raise TableError(message, line + error.lineno - 1) from error
    except RecursionError as error:
        raise TableError("this is not JSON: nested too deeply", line) from error
    except ValueError as error:
        raise TableError(f"this is not JSON: {error}", line) from error


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(yaml12.MAX_DEPTH + 1):
        inner = (
            v.values() if isinstance(v, dict) else v for v in level if isinstance(v, dict | list)
        )
        if not (level := [item for items in inner for item in items]):
            return False
    return True


def _add(table: Table, line: int, value: Any) -> None:
    if _is_too_deep(value):
        table.bad_rows.append(TableError(f"nested more than {yaml12.MAX_DEPTH} levels deep", line))
    elif isinstance(value, dict):
        table.rows.append(Row(line, value))
    else:
        found = jsontext.type_name(value)
        message = f'a row must be an object, as in {{"input": "Hello"}}, not this {found}'
        table.bad_rows.append(TableError(message, line))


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
        return read_yaml(text)
    looks_like_json = suffix not in (".csv", ".tsv") and re.match(
        r'\s*(\{\s*["}]|\[\s*[]["{])', text
    )
    if looks_like_json or suffix in (".json", ".jsonl", ".ndjson"):
        return read_json(text)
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
