"""Reads a file of labelled rows, in any form that a dataset may have."""

import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from unicodedata import normalize

from heyllm_core.cli import lifecycle
from heyllm_core.errors import Refusal, nearest
from heyllm_core.tables import formats
from heyllm_core.tables.rows import NotANumber, TableError, column_key
from heyllm_core.text import jsontext

PASS, FAIL = "pass", "fail"
_SYNONYMS = dict.fromkeys(("true", "yes"), PASS) | dict.fromkeys(("false", "no"), FAIL)
_COLUMNS = ("human", "judge", "output", "criterion", "input", "context", "id")
_ORIGIN = "case replyHash criterion rubric setting judgeModel servedModel sample".split()
_FLAGS = ("random", "picked")
_MOST_PROBLEMS = 20


@dataclass(frozen=True)
class Row:
    line: int
    fields: dict[str, Any]
    human: str
    judge: str | None  # None until it has been judged


def origin_of(row: Row) -> dict[str, Any]:
    """What a row says about its reply, rubric and judge, under the names of a `Label`."""
    given = {name: row.fields.get(column_key(name)) for name in _ORIGIN}
    origin: dict[str, Any] = {
        name: jsontext.as_text(value) for name, value in given.items() if value not in (None, "")
    }
    return origin | {name: True for name in _FLAGS if _label(row.fields, name) in (PASS, "1")}


def need_a_judge(rows: list[Row]) -> bool:
    return any(row.judge is None for row in rows)


def read(file: str) -> list[Row]:
    try:
        data = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
        table = formats.read(data, file, _COLUMNS)
    except OSError as error:
        raise Refusal(f"cannot read {file}: {error.strerror}") from error
    except TableError as error:
        raise Refusal(f"{file}:{error.line}: {error}") from error
    for doubt in table.doubts:
        lifecycle.say(f"warning: {file}:{doubt.line}: {doubt}")
    if table.header and table.rows and not table.has("human"):
        raise Refusal(f"{file}: it has no column 'human'; {table.lacking('human', _COLUMNS)}")
    rows, faults = [], list(table.bad_rows)
    for line, fields in table.rows:
        try:
            rows.append(_row(line, fields))
        except ValueError as error:
            faults.append(TableError(str(error), line))
    problems = [f"{file}:{fault.line}: {fault}" for fault in sorted(faults, key=lambda f: f.line)]
    rows = _digits_as_verdicts(rows)
    problems += [
        f"{file}:{row.line}: to judge a row now, `human` must be pass or fail"
        for row in rows
        if row.judge is None and row.human not in (PASS, FAIL)
    ]
    if problems or not rows:
        raise Refusal("\n".join(problems[:_MOST_PROBLEMS]) or f"{file} has no rows")
    return rows


def _row(number: int, given: dict[str, Any]) -> Row:
    fields = {column_key(k): v for k, v in given.items() if not isinstance(v, NotANumber)}
    human, judge = _label(fields, "human"), _label(fields, "judge")
    for name in _FLAGS:
        _label(fields, name)  # Here its line is known, if it is malformed.
    if human is None:
        close = nearest("human", fields.keys() - {"human"})
        raise ValueError("the row has no `human` label" + (f"; rename '{close}'" if close else ""))
    texts = [fields.get(key) for key in ("output", "criterion")]
    if judge is None and not all(isinstance(text, str) and text.strip() for text in texts):
        raise ValueError("the row needs a `judge` label, or an `output` and a `criterion` to judge")
    return Row(number, fields, human, judge)


def _label(fields: dict[str, Any], key: str) -> str | None:
    value = fields.get(key)
    if isinstance(value, dict | list):
        raise ValueError(f"`{key}` must be a boolean, a word or a number")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    word = "" if value is None else " ".join(jsontext.as_text(value).split()).casefold()
    word = normalize("NFKC", word).casefold().rstrip(".!").strip("*`") or word
    return _SYNONYMS.get(word, word) or None


def _digits_as_verdicts(rows: list[Row]) -> list[Row]:
    """Beside booleans, 1 and 0 mean pass and fail. Among other numbers they are categories."""
    used = {label for row in rows for label in (row.human, row.judge)}
    if not used <= {PASS, FAIL, None, "0", "1"} or used <= {"0", "1"}:
        return rows
    words = {"1": PASS, "0": FAIL}
    return [
        replace(r, human=words.get(r.human, r.human), judge=r.judge and words.get(r.judge, r.judge))
        for r in rows
    ]
