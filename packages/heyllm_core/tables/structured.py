"""JSON Lines, a JSON array and a YAML list. Their values keep their types."""

import json
import re
from typing import Any

from heyllm_core.suite import yaml12
from heyllm_core.tables.rows import NotANumber, Row, Table, TableError
from heyllm_core.text import jsontext

_JSON = jsontext.decoder(NotANumber)
_SPACE = re.compile(r"[ \t\n]*(,[ \t\n]*)?")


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
