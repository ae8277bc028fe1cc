"""Reads the rows of an export as complaints."""

import hashlib
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

from heyllm_core.cli import lifecycle
from heyllm_core.errors import Refusal, suggest
from heyllm_core.matchers.paths import MISSING
from heyllm_core.tables import formats
from heyllm_core.tables.rows import NotANumber, Row, TableError
from heyllm_core.text import encoding, jsontext

_FIELDS = ("input", "expected", "id", "url")


@dataclass(frozen=True)
class Complaint:
    where: str
    text: str
    facts: dict[str, str]  # whichever of id, url and expected its row has


def digest(text: str) -> str:
    """Equal for texts that differ only in line endings, accents' encoding or outer space."""
    plain = normalize("NFC", text.replace("\r\n", "\n").strip())
    return hashlib.sha256(encoding.encode(plain)).hexdigest()[:16]


def read(file: str, maps: Sequence[str], limit: int | None) -> tuple[list[Complaint], list[str]]:
    """The sound rows, and what is wrong with each of the others."""
    given, name = _paths(maps), "stdin" if file == "-" else file
    paths = {field: field for field in _FIELDS} | given
    data = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
    try:
        table = formats.read(data, name, paths.values())
    except TableError as error:
        raise Refusal(f"{name}:{error.line}: {error}") from error
    for field in ("input", *given) if table.rows else ():
        if not table.has(paths[field]):
            fix = f"for --map {field}=PATH, {table.lacking(paths[field], list(paths.values()))}"
            raise Refusal(f"{name}:{table.rows[0].line}: no row has '{paths[field]}'; {fix}")
    for doubt in table.doubts:
        lifecycle.say(f"warning: {name}:{doubt.line}: {doubt}")
    rows: list[Row | TableError] = [*filter(_is_a_message, table.rows), *table.bad_rows]
    if not rows:
        raise Refusal(f"{name} has no rows")
    complaints, problems = [], []
    for row in sorted(rows, key=lambda row: row.line)[:limit]:
        try:
            if isinstance(row, TableError):
                raise row
            complaints.append(_complaint(row, name, paths))
        except TableError as error:
            problems.append(f"{name}:{error.line}: {error}")
    return complaints, problems


def _is_a_message(row: Row) -> bool:
    """heyllm-tap also prints requests in which no user speaks, such as those for embeddings."""
    is_from_the_tap = row.fields.get("type") in ("call", "relay") and "provider" in row.fields
    return not is_from_the_tap or bool(row.fields.get("input"))


def _paths(maps: Sequence[str]) -> dict[str, str]:
    paths = {}
    for pair in (pair for value in maps for pair in re.split(r",(?= *\w+=)", value)):
        field, _, path = (part.strip() for part in pair.partition("="))
        if field not in _FIELDS or not path:
            fix = "write it as FIELD=PATH" if not path else suggest(field, _FIELDS)
            raise Refusal(f"--map {pair}: {fix}")
        paths[field] = path
    return paths


def _complaint(row: Row, file: str, paths: dict[str, str]) -> Complaint:
    found = {field: row.get(path) for field, path in paths.items()}
    if isinstance(found["input"], dict | list):
        kind = jsontext.type_name(found["input"])
        raise TableError(f"'{paths['input']}' is an {kind}; --map the path of its text", row.line)
    texts = {
        k: jsontext.as_text(v)
        for k, v in found.items()
        if v not in (MISSING, None) and not isinstance(v, NotANumber)
    }
    if not (text := texts.pop("input", "")).strip():
        raise TableError(f"the row has no text at '{paths['input']}'", row.line)
    facts = {key: value.strip() for key, value in texts.items() if value.strip()}
    return Complaint(f"{file}:{row.line}", text, facts)
