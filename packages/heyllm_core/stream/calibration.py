"""A `calibration` record as text, for `heyllm-judge calibrate` and for the report."""

from collections.abc import Iterator

from heyllm_core.model.records import Calibration
from heyllm_core.text.display import count, one_line, show


def describe(record: Calibration, most_rows: int | None = None) -> Iterator[str]:
    return map(one_line, _lines(record, most_rows))


def _lines(record: Calibration, most_rows: int | None) -> Iterator[str]:
    judge = f", judged by {record['judge']}" if "judge" in record else ""
    scored = f"{record['n']:,} of {count(record['rows'], 'row')} scored"
    yield f"Calibration on {record['file']}{judge}: {scored}"
    for label, value, interval in (
        ("agreement", record.get("agreement"), record.get("agreementInterval")),
        ("Cohen's kappa", record.get("kappa"), record.get("kappaInterval")),
    ):
        if value is not None and interval and len(interval) == 2:
            low, high = interval
            yield f"  {label:<13}  {value:.3f}  (95% interval {low:.3f} to {high:.3f})"
    if confusion := record["confusion"]:
        first = max(len("human \\ judge"), *map(len, confusion))
        width = max(len(str(record["n"])), *map(len, confusion))
        for name, cells in [
            ("human \\ judge", confusion),
            *((k, v.values()) for k, v in confusion.items()),
        ]:
            yield f"  {name:<{first}}" + "".join(f"  {cell:>{width}}" for cell in cells)
    rows = [*record["unscored"], *record["disagreements"]]
    for row in rows[:most_rows]:
        name = f" (id {show(row['id'], 40)})" if "id" in row else ""
        what = row.get("error") or f"human {row.get('human')}, judge {row.get('judge')}"
        why = f": {show(row['reasoning'], 200)}" if row.get("reasoning") else ""
        yield f"  line {row['line']}{name}: {what}{why}"
    if most_rows is not None and len(rows) > most_rows:
        yield f"  and {len(rows) - most_rows:,} more; -v shows them"
