"""CSV and TSV. The columns that the caller wants tell the delimiter, and where the header is."""

import contextlib
import csv
import io
import itertools
import sys
from collections.abc import Collection, Iterator
from typing import NamedTuple

from heyllm_core.tables.rows import Row, Table, TableError, column_key, names_of

_DELIMITERS = {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar"}
MOST_TITLE_ROWS = 30
_QUOTING = 'quote the whole cell, and double each quote inside it, as in "a ""b"" c"'

csv.field_size_limit(sys.maxsize)


class _Header(NamedTuple):
    cells: list[str]
    line: int
    delimiter: str

    @property
    def width(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


def read(text: str, wanted: Collection[str]) -> Table:
    table = Table(typed=False)
    wanted = {column_key(name) for name in wanted}
    header = _header(text, wanted)
    if header is None:
        return table
    table.header = header.cells
    names = names_of(header.cells, wanted, header.line)
    # One column needs no delimiter, so a spreadsheet may have left any of them unquoted.
    delimiter = header.delimiter if len(names) > 1 else "\0"
    spaced = len(names) > 1 and all(cell.startswith(" ") for cell in header.cells[1:])
    body = "".join(itertools.islice(io.StringIO(text), header.line - 1, None))
    records = _records(body, delimiter, table.bad_rows, spaced=spaced, line=header.line)
    _, own = next(records, (0, None))
    for line, cells in records:
        if cells == own and len(names) > 1:  # files were joined
            continue
        if _looks_like_rows(cells, delimiter, len(names)):
            message = "a quoted cell here holds lines that look like rows; is a quote left open?"
            table.doubts.append(TableError(message, line))
        if any(cell.strip() for cell in cells[len(names) :]):
            counts = f"the row has {len(cells)} cells, but the header has {len(names)}"
            fix = f'put a cell that holds a {_DELIMITERS[delimiter]} in "double quotes"'
            table.bad_rows.append(TableError(f"{counts}; {fix}", line))
        else:
            pairs = itertools.zip_longest(names, cells, fillvalue="")
            table.rows.append(Row(line, {name: cell for name, cell in pairs if name}))
    return table


def _looks_like_rows(cells: list[str], delimiter: str, width: int) -> bool:
    lines = delimiter.join(cells).split("\n")
    return len(lines) > 1 < width and all(line.count(delimiter) == width - 1 for line in lines)


def _header(text: str, wanted: Collection[str]) -> _Header | None:
    def merit(header: _Header) -> tuple[int, int, int, int]:
        hits = len(set(map(column_key, header.cells)).intersection(wanted))
        return hits, min(2, header.width) if hits else header.width, -header.line, header.width

    candidates = []
    for delimiter in _DELIMITERS:
        with contextlib.suppress(TableError):
            records = _records(text, delimiter, None)
            for line, cells in itertools.islice(records, MOST_TITLE_ROWS):
                candidates.append(_Header(cells, line, delimiter))
    return max(candidates, key=merit, default=None)


def _records(
    text: str, delimiter: str, bad: list[TableError] | None, *, spaced: bool = False, line: int = 1
) -> Iterator[tuple[int, list[str]]]:
    """Each record that is not blank, with its first line. Without `bad`, quotes may be loose."""
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, skipinitialspace=spaced, strict=bad is not None
    )
    first = line
    while True:
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if bad is None or "end of data" in str(error):
                raise TableError(
                    f"a quote in this row is never closed; {_QUOTING}", line
                ) from error
            bad.append(TableError(f"a quote in this row closes inside its cell; {_QUOTING}", line))
            cells = []
        if any(cell.strip() for cell in cells):
            yield line, cells
        line = first + reader.line_num
