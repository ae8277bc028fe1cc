"""A sheet of an Excel or OpenDocument workbook. Its cells become text, as they would in a CSV."""

import datetime
import io
from collections.abc import Collection

import python_calamine

from heyllm_core.errors import suggest
from heyllm_core.tables.delimited import MOST_TITLE_ROWS
from heyllm_core.tables.rows import Row, Table, TableError, column_key, names_of
from heyllm_core.text.display import some

_Rows = list[tuple[int, list[str]]]  # those that are not blank, with their numbers


def read(data: bytes, wanted: Collection[str], sheet: str | None) -> Table:
    wanted = {column_key(name) for name in wanted}
    sheets = _sheets(data)
    if sheet is not None and sheet not in sheets:
        raise TableError(f"the workbook has no sheet '{sheet}'; {suggest(sheet, sheets)}")
    headers = {
        name: _header(rows, wanted)
        for name, rows in sheets.items()
        if rows and sheet in (None, name)
    }
    if not headers:
        return Table(typed=False)
    most = max(hits for hits, _ in headers.values())
    fitting = [name for name, (hits, _) in headers.items() if hits == most]
    if most and len(fitting) > 1:
        fix = "name one, as in dataset: {file: ..., sheet: NAME}"
        raise TableError(f"the sheets {some(fitting)} all have these columns; {fix}")
    (line, header), *rows = sheets[fitting[0]][headers[fitting[0]][1] :]
    names = names_of(header, wanted, line)
    table = Table(typed=False, header=header)
    for line, cells in rows:
        table.rows.append(Row(line, {n: cell for n, cell in zip(names, cells, strict=True) if n}))
    return table


def _sheets(data: bytes) -> dict[str, _Rows]:
    try:
        book = python_calamine.load_workbook(io.BytesIO(data))
        grids = {
            name: book.get_sheet_by_name(name).to_python(skip_empty_area=False)
            for name in book.sheet_names
        }
    except python_calamine.CalamineError as error:
        raise TableError(f"this workbook cannot be read ({error}); save it as CSV") from error
    sheets = {}
    for name, grid in grids.items():
        rows = enumerate(([_text(cell) for cell in row] for row in grid), 1)
        sheets[name] = [(line, cells) for line, cells in rows if "".join(cells).strip()]
    return sheets


def _header(rows: _Rows, wanted: set[str]) -> tuple[int, int]:
    """How many wanted columns the best header has, and its index."""
    hits = [len(wanted.intersection(map(column_key, cells))) for _, cells in rows[:MOST_TITLE_ROWS]]
    return max(hits), hits.index(max(hits))


def _text(cell: object) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        return f"{cell:.15g}"  # A spreadsheet shows no more, so 0.1 + 0.2 is 0.3.
    if isinstance(cell, datetime.datetime):
        return cell.isoformat(" ")
    return str(cell).replace("\r\n", "\n")
