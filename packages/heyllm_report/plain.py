"""The console's wording without its colour, for formats that quote it."""

import io

from heyllm_core.model.records import Result
from heyllm_core.model.triage import Triage
from heyllm_core.model.values import JsonObject
from heyllm_report import findings, summary
from heyllm_report.details import Details, first_failure
from heyllm_report.findings import Finding
from heyllm_report.finished import Finished
from heyllm_report.terminal import Style

_MOST_FOLDED = 50
STYLE = Style(io.TextIOWrapper(io.BytesIO(), "utf-8"), no_color=True)


def explanation(result: Result) -> str:
    return "\n".join(Details(STYLE, verbose=False).lines(result))


def beneath(finding: Finding) -> str:
    return "\n".join(findings.beneath(finding, STYLE, _MOST_FOLDED))


def verdict(triage: Triage) -> str:
    return f"{triage['verdict'].upper()} ({triage['confidence']} confidence)"


def side_by_side(comparison: JsonObject) -> str:
    return "\n".join(summary.side_by_side(comparison, STYLE)).rstrip()


def one_line(result: Result) -> str:
    line = first_failure(result)
    if triage := result.get("triage"):
        return f"{triage['verdict'].upper()}: {line} (triage has {triage['confidence']} confidence)"
    return line


def closing_lines(run: Finished) -> str:
    return "\n".join(summary.lines(run, STYLE))
