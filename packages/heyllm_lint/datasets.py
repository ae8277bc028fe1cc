"""Makes one case for each row of a `dataset`. A case's own `vars` are a single row.

Text stays in the row, for exec to fill in as text. Only a value that gives the case its shape, such
as a list of messages, is written into it here, and then the case is checked again.
"""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from heyllm_core.kinds.kind import Kind
from heyllm_core.matchers.functions import targets_in
from heyllm_core.matchers.paths import MISSING
from heyllm_core.matchers.subject import not_a_number, scalar_of, structure_of
from heyllm_core.suite.templates import (
    PLACEHOLDER,
    KeyPath,
    Role,
    as_written,
    replaced,
    strings,
    without_literals,
)
from heyllm_core.tables import formats
from heyllm_core.tables.rows import NotANumber, Row, Table, TableError, column_key
from heyllm_core.text import jsontext
from heyllm_core.text.trees import nodes
from heyllm_lint import schema
from heyllm_lint.model import DatasetRow, SuiteCase
from heyllm_lint.placeholders import Use, uses_in
from heyllm_lint.problems import Place, Problems

_BRACED = re.compile(r"\{\{ *([^{}\n]+?) *\}\}")
_LABELS = ("name", "description", "tags")
_TAKE_LISTS = ("expect", "context", "rules", "forbid", "require", "files")
_ONE_OR_SEVERAL = frozenset(
    "$contains $notContains $in $any $all toolCalled notToolCalled anyToolCalled names satisfies "
    "$inOrder $anyOrder $none context rules forbid require files".split()
)
_MOST_PROBLEMS = 20


def open_places(kind: Kind, written: dict[str, Any]) -> set[KeyPath]:
    """Where a case with a dataset has a placeholder in place of a list, a number or the like."""
    if not isinstance(written.get("dataset", written.get("vars")), str | dict):
        return set()
    whole = {path for path, text in strings(written) if PLACEHOLDER.fullmatch(text)}
    return whole.intersection(path for path, _ in schema.violations(f"{kind.name}Case", written))


def expand(case: SuiteCase, shaped: set[KeyPath], problems: Problems) -> Iterator[SuiteCase]:
    """`shaped` is what `open_places` found."""
    if "vars" in case.place.value:
        yield from _with_own_vars(case, shaped, problems)
        return
    file = Path(os.path.normpath(case.place.file.parent / _source(case)["file"]))
    labels = {key: case.metadata[key] for key in _LABELS if key in case.metadata}
    named = {name for _, text in strings(labels | case.spec) for name in _BRACED.findall(text)}
    table = _read(file, case, named, problems)
    if table is None:
        return
    for doubt in table.doubts[:_MOST_PROBLEMS]:
        problems.warn(Place(file, None, (doubt.line, 1)), (), str(doubt))
    case.spec = _respelt(case.spec, table)
    uses = list(uses_in(labels | case.spec, case.layer.kind))
    columns = {name for name in {use.name for use in uses} if table.has(name)}
    if not _check_columns(case, uses, columns, table, shaped, problems):
        return
    maker = _Maker(case, file, table, [use for use in uses if use.name in columns], shaped)
    faults = list(table.bad_rows)
    for row in table.rows:
        try:
            yield maker.case_of(row)
        except TableError as error:
            faults.append(error)
    _report(file, faults, problems)


def _with_own_vars(
    case: SuiteCase, shaped: set[KeyPath], problems: Problems
) -> Iterator[SuiteCase]:
    if "dataset" in case.metadata:
        problems.error(case.place, ("vars",), "cannot stand beside `dataset`; move it to the layer")
        return
    row = Row(case.place.at[0], without_literals(dict(case.place.value["vars"])))
    labels = {key: case.metadata[key] for key in _LABELS if key in case.metadata}
    # Other names are the layer's, and are checked as in any case.
    own = [
        u for u in uses_in(labels | case.spec, case.layer.kind) if row.get(u.name) is not MISSING
    ]
    for path in shaped - {use.path for use in own}:
        problems.error(case.place, path, "names nothing in the case's `vars`; add it there")
        return
    try:
        made = _Maker(case, case.place.file, Table([row]), own, shaped).case_of(row)
    except TableError as error:
        problems.error(case.place, ("vars",), str(error).replace("the row", "it"))
        return
    yield replace(made, name=str(made.metadata["name"]))


def _source(case: SuiteCase) -> dict[str, str]:
    written = case.metadata["dataset"]
    return dict(written) if isinstance(written, dict) else {"file": written}


def _respelt(spec: dict[str, Any], table: Table) -> dict[str, Any]:
    """`{{Bad Word}}` as `{{bad_word}}`, which exec can fill in."""

    def spell(found: re.Match[str]) -> str:
        is_column = not PLACEHOLDER.fullmatch(found[0]) and table.has(found[1])
        return f"{{{{{column_key(found[1])}}}}}" if is_column else found[0]

    for path, text in list(strings(spec)):
        if (spelt := _BRACED.sub(spell, text)) != text and path[-1] != text:
            spec = replaced(spec, path, spelt)
    return spec


def _report(file: Path, faults: list[TableError], problems: Problems) -> None:
    for number, fault in enumerate(sorted(faults, key=lambda f: f.line)[:_MOST_PROBLEMS], 1):
        rest = len(faults) - number if number == _MOST_PROBLEMS else 0
        more = f" ({rest:,} later rows have problems too)" if rest else ""
        problems.error(Place(file, None, (fault.line, 1)), (), f"{fault}{more}")


def _read(file: Path, case: SuiteCase, wanted: set[str], problems: Problems) -> Table | None:
    source = _source(case)
    columns = {"id", *wanted, *(re.split(r"[.\[]", name)[0] for name in wanted)}
    try:
        table = formats.read(
            file.read_bytes(),
            file.name,
            columns,
            encoding=source.get("encoding"),
            sheet=source.get("sheet"),
        )
    except (OSError, ValueError) as error:
        cause = f"cannot read '{source['file']}': {getattr(error, 'strerror', error)}"
        problems.error(case.place, ("dataset",), f"{cause}; paths start at this file's folder")
        return None
    except TableError as error:
        table = Table(bad_rows=[error])
    if not table.rows:
        empty = TableError("there are no rows, so nothing would be tested; a CSV needs a header")
        _report(file, table.bad_rows or [empty], problems)
    return table if table.rows else None


def _check_columns(
    case: SuiteCase,
    uses: list[Use],
    columns: set[str],
    table: Table,
    shaped: set[KeyPath],
    problems: Problems,
) -> bool:
    before = len(problems.errors)
    others = {*case.layer.names, *case.layer.saved_names, *case.saves}
    for use in (use for use in uses if use.name not in columns):
        if use.path in shaped or use.name not in others:
            fix = table.lacking(use.name, [each.name for each in uses])
            problems.error(case.place, use.path, f"the dataset has no column '{use.name}'; {fix}")
    is_used = any(use.name in columns and use.path[0] not in _LABELS for use in uses)
    is_used |= any(targets_in(case.spec))  # A function is given every column.
    if not is_used and len(problems.errors) == before:
        example = column_key(next(iter(table.columns), "column"))
        message = f"no column is used, so every row is the same test; write {{{{{example}}}}}"
        problems.error(case.place, ("dataset",), message)
    return is_used and len(problems.errors) == before


class _Maker:
    def __init__(
        self, case: SuiteCase, file: Path, table: Table, uses: list[Use], shaped: set[KeyPath]
    ) -> None:
        self._case = case
        self._file = file
        self._typed = table.typed
        self._header = table.header
        self._uses = uses
        self._shaped = shaped
        self._lines: dict[str, int] = {}
        self._copies: Counter[str] = Counter()
        self._wants_all = any(targets_in(case.spec))
        self._has_labels = any(use.path[0] in _LABELS for use in uses)

    def case_of(self, row: Row) -> SuiteCase:
        values, spec = {}, self._case.spec
        for use in self._uses:
            values[use.name] = value = self._value(row, use)
            if isinstance(value, str) and not self._typed and self._takes_a_structure(use):
                value = structure_of(value, python_too=use.is_check)
                if not isinstance(value, str):
                    spec = replaced(spec, use.path, as_written(value))
                    continue
            if use.path in self._shaped or _is_spread(use, value):
                is_cell = isinstance(value, str) and not self._typed
                spec = replaced(spec, use.path, as_written(scalar_of(value) if is_cell else value))
        if spec is not self._case.spec:
            written = {
                "name": "x",
                **{k: v for k, v in spec.items() if k in self._case.place.value},
            }
            for path, message in schema.violations(f"{self._case.layer.kind.name}Case", written):
                raise TableError(self._case.place.problem(path, message).message, row.line)
        if self._wants_all or (spec is not self._case.spec and any(targets_in(spec))):
            values = _every_cell(row, self._header) | values
        metadata = self._case.metadata
        if self._has_labels:
            metadata = metadata | {k: _label(metadata[k], values) for k in _LABELS if k in metadata}
        return replace(
            self._case,
            name=self._name(row, str(metadata["name"])),
            metadata=metadata,
            spec=spec,
            row=DatasetRow(self._file, row.line, values, self._typed),
            template=self._case,
            needs={},
        )

    def _takes_a_structure(self, use: Use) -> bool:
        """Whether a list or an object fits where this cell goes."""
        if not use.is_whole or use.path[0] in _LABELS:
            return False
        key = use.path[-2] if isinstance(use.path[-1], int) else use.path[-1]
        return use.path in self._shaped or use.role is Role.DATA or key in _ONE_OR_SEVERAL

    def _value(self, row: Row, use: Use) -> Any:
        value = row.get(use.name)
        may_be_null = use.is_whole and use.role is Role.DATA
        if value is MISSING or (value is None and not may_be_null):
            raise TableError(f"the row has no value for '{use.name}'; add one", row.line)
        if self._typed and _holds_no_number(value):
            raise TableError(f"'{use.name}' holds NaN or Infinity; give it a value", row.line)
        if isinstance(value, list | dict) and use.role is Role.PATTERN and not use.is_whole:
            raise TableError(f"'{use.name}' stands in a pattern, so it must be text", row.line)
        is_number = use.is_whole and use.role is Role.NUMBER and not self._typed
        if is_number and isinstance(value, str) and scalar_of(value) is value:
            raise TableError(f"{use.name}: {not_a_number(value)}", row.line)
        return value

    def _name(self, row: Row, name: str) -> str:
        given = row.get("id")
        key = (
            ""
            if given in (MISSING, None) or isinstance(given, NotANumber)
            else jsontext.as_text(given).strip()
        )
        if name != self._case.name or key:
            name = name if name != self._case.name else f"{name}[{key}]"
            if name in self._lines:
                message = f"the row on line {self._lines[name]} is also named '{name}'; change one"
                raise TableError(message, row.line)
            self._lines[name] = row.line
            return name
        # Blank cells do not count, so that a new, empty column renames nothing.
        content = {column_key(k): v for k, v in row.fields.items() if v not in ("", None)}
        key = hashlib.sha256(jsontext.dumps(content, sort=True)).hexdigest()[:12]
        self._copies[key] += 1
        return f"{name}[{key}{f'-{self._copies[key]}' if self._copies[key] > 1 else ''}]"


def _every_cell(row: Row, header: list[str]) -> dict[str, Any]:
    """For a `$check`, by the names in the header and by those that placeholders use."""
    cells = {name: None if _holds_no_number(cell) else cell for name, cell in row.fields.items()}
    cells |= {name.strip(): cells[column_key(name)] for name in header if column_key(name) in cells}
    return {column_key(name): cell for name, cell in cells.items()} | cells


def _is_spread(use: Use, value: Any) -> bool:
    """Whether a list or mapping lands where it means more than its JSON text."""
    is_text = use.role is Role.PROSE and not any(step in _TAKE_LISTS for step in use.path)
    lands = use.is_whole and use.path[0] not in _LABELS and (use.role is Role.PROSE or use.is_check)
    return isinstance(value, list | dict) and lands and not is_text


def _holds_no_number(value: Any) -> bool:
    return any(isinstance(each, NotANumber) for each in nodes(value))


def _label(value: Any, values: dict[str, Any]) -> Any:
    if isinstance(value, list):
        filled = (_label(item, values) for item in value)
        return [item for item in filled if item != ""]
    if not isinstance(value, str):
        return value
    return PLACEHOLDER.sub(lambda m: jsontext.as_text(values.get(m[1], m[0])).strip(), value)
