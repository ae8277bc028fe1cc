"""The console's wording without its colour, for formats that quote it."""

import io

from heyllm_core.model.records import Result
from heyllm_core.model.status import RED, Status
from heyllm_core.model.triage import Triage
from heyllm_core.model.values import JsonObject
from heyllm_report import summary
from heyllm_report.details import Details
from heyllm_report.finished import Finished
from heyllm_report.terminal import Style

NEEDS_ATTENTION = (*RED, Status.UNVERIFIED, Status.PENDING)

_STYLE = Style(io.TextIOWrapper(io.BytesIO(), "utf-8"), no_color=True)


def explanation(result: Result) -> str:
    return "\n".join(Details(_STYLE, verbose=False).lines(result))


def verdict(triage: Triage) -> str:
    return f"{triage['verdict'].upper()} ({triage['confidence']} confidence)"


def side_by_side(comparison: JsonObject) -> str:
    return "\n".join(summary.side_by_side(comparison, _STYLE)).rstrip()


def one_line(result: Result) -> str:
    first = next(iter(result.get("failures", ())), {"path": "", "message": result["status"]})
    line = f"{first['path']}: {first['message']}".removeprefix(": ").partition("\n")[0]
    if triage := result.get("triage"):
        return f"{triage['verdict'].upper()}: {line} (triage has {triage['confidence']} confidence)"
    return line


def closing_lines(run: Finished) -> str:
    return "\n".join(summary.lines(run, _STYLE))
