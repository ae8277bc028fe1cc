"""What every reader returns, and how a name finds its column."""

import functools
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from unicodedata import normalize

from heyllm_core.errors import nearest, suggest
from heyllm_core.matchers.paths import MISSING, lookup
from heyllm_core.matchers.subject import structure_of
from heyllm_core.text.display import show


class TableError(Exception):
    def __init__(self, message: str, line: int = 1) -> None:
        super().__init__(message)
        self.line = line


@functools.lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """The name as a placeholder can spell it: `Answer (short) ` is `answer_short`."""
    key = "_".join(re.findall(r"\w+", normalize("NFC", name).casefold()))
    return f"_{key}" if key[:1].isdigit() else key


def names_of(header: list[str], wanted: Collection[str], line: int) -> list[str]:
    names = [column_key(cell) for cell in header]
    for name in (name for name in names if name in wanted and names.count(name) > 1):
        raise TableError(f"two columns are named '{name}'; rename one", line)
    return names


class NotANumber(str):
    """NaN or Infinity, which pandas writes though JSON has neither. Only using one is an error."""

    __slots__ = ()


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
        value = keyed.get(column_key(head))
        return (
            lookup(structure_of(value) if isinstance(value, str) else value, rest)
            if rest
            else MISSING
        )


@dataclass
class Table:
    rows: list[Row] = field(default_factory=list)
    bad_rows: list[TableError] = field(default_factory=list)
    doubts: list[TableError] = field(default_factory=list)
    typed: bool = True  # False where every cell is text
    header: list[str] = field(default_factory=list)  # as it is written, where there is one

    def has(self, name: str) -> bool:
        return any(row.get(name) is not MISSING for row in self.rows)

    def lacking(self, name: str, wanted: Collection[str]) -> str:
        """The fix for a column that is not there. It may be the whole header that is missing."""
        names = [column_key(column) for column in self.columns] if self.header else self.columns
        fix = suggest(name, names)
        if not self.header or any(self.has(each) or nearest(each, names) for each in wanted):
            return fix
        taken = show(", ".join(self.header), 60)
        return f"{fix}. The row {taken} was taken for the header; if it is data, add a header row"

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(path for row in self.rows[:100] for path in _paths(row.fields)))


def _paths(fields: dict[str, Any]) -> Iterator[str]:
    for name, value in fields.items():
        yield name
        yield from (f"{name}.{key}" for key in (value if isinstance(value, dict) else ()))
