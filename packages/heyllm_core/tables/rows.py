"""What every reader returns, and how a name finds its column."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from unicodedata import normalize

from heyllm_core.matchers.paths import MISSING, lookup


class TableError(Exception):
    def __init__(self, message: str, line: int = 1) -> None:
        super().__init__(message)
        self.line = line


@functools.lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """The name as a placeholder can spell it: `Answer (short) ` is `answer_short`."""
    key = "_".join(re.findall(r"\w+", normalize("NFC", name).casefold()))
    return f"_{key}" if key[:1].isdigit() else key


class Row(NamedTuple):
    line: int
    fields: dict[str, Any]

    def get(self, name: str) -> Any:
        """A column, or a dotted path into one; MISSING if there is neither."""
        if name in self.fields:
            return self.fields[name]
        keyed = {column_key(key): value for key, value in reversed(self.fields.items())}
        if column_key(name) in keyed:
            return keyed[column_key(name)]
        head, rest = re.split(r"(?=[.\[]|\Z)", name, maxsplit=1)
        return lookup(keyed.get(column_key(head)), rest) if rest else MISSING


@dataclass
class Table:
    rows: list[Row] = field(default_factory=list)
    bad_rows: list[TableError] = field(default_factory=list)
    doubts: list[TableError] = field(default_factory=list)
    typed: bool = True  # False where every cell is text

    def has(self, name: str) -> bool:
        return any(row.get(name) is not MISSING for row in self.rows)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(path for row in self.rows[:100] for path in _paths(row.fields)))


def _paths(fields: dict[str, Any]) -> Iterator[str]:
    for name, value in fields.items():
        yield name
        yield from (f"{name}.{key}" for key in (value if isinstance(value, dict) else ()))
