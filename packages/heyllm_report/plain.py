"""The console's wording without its colour, for formats that quote it."""

import io

from heyllm_core.model.records import Result
from heyllm_core.model.triage import Triage
from heyllm_core.model.values import JsonObject
from heyllm_report import summary
from heyllm_report.details import Details, first_failure
from heyllm_report.terminal import Style

STYLE = Style(io.TextIOWrapper(io.BytesIO(), "utf-8"), no_color=True)


def explanation(result: Result) -> str:
    return "\n".join(Details(STYLE, verbose=False).lines(result))


def verdict(triage: Triage) -> str:
    return f"{triage['verdict'].upper()} ({triage['confidence']} confidence)"


def side_by_side(comparison: JsonObject) -> str:
    return "\n".join(summary.side_by_side(comparison, STYLE)).rstrip()


def one_line(result: Result) -> str:
    line = first_failure(result)
    if "excused" in result:
        return f"excused as {result['excused']}: {line}"
    if triage := result.get("triage"):
        return f"{triage['verdict'].upper()}: {line} (triage has {triage['confidence']} confidence)"
    return line
