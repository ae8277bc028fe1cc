"""The end of the console report: counts, notices, tokens and the headline."""

from collections import Counter
from collections.abc import Iterator

from heyllm_core.providers.types import Usage
from heyllm_core.stream.audit import Audit
from heyllm_core.stream.records import Status
from heyllm_core.text.display import count, some
from heyllm_report.tally import Tally
from heyllm_report.terminal import Style
from heyllm_report.verdict import Verdict

_MOST_METRICS = 20
_WORDS = {Status.PASS: "passed", Status.FAIL: "failed"}
_COLORS = {"PASS": "green", "WARN": "yellow", "FAIL": "red", "NOT VERIFIED": "magenta"}


def lines(tally: Tally, audit: Audit, verdict: Verdict, style: Style) -> Iterator[str]:
    width = max((len(style(layer.name)) for layer in tally.layers.values()), default=0)
    for layer in tally.layers.values():
        halted = f" ({layer.halted_by}; --keep-going runs them)" if layer.halted_by else ""
        yield (
            f"{style(layer.name):<{width}}  {'gated' if layer.gate else 'warn-only':<9}  "
            f"{style(counts(layer.statuses, layer.cached) + halted)}"
        )
    if tally.layers:
        yield ""
    for name, metric in list(tally.metrics.items())[:_MOST_METRICS]:
        mean = f"mean {metric.total / metric.scored:.2f}, " if metric.scored else ""
        yield f"Metric {style(name)}: {mean}{metric.scored:,} of {metric.due:,} scored"
    if len(tally.metrics) > _MOST_METRICS:
        yield f"and {count(len(tally.metrics) - _MOST_METRICS, 'more metric')}, in the stream"
    for (level, message), cases in tally.notices.items():
        where = f"{some(cases, 3)}: " if cases else ""
        label = style(f"{level}:", "dim" if level == "info" else "yellow")
        yield f"{label} {style(where + message)}"
    if tally.causes:
        yield style(
            "Triage: " + ", ".join(f"{n:,} {c.upper()}" for c, n in tally.causes.most_common())
        )
    if note := selection(audit):
        yield note
    if tally.usage.calls:
        yield tokens(tally.usage)
    label = verdict.headline + (" (PARTIAL)" if verdict.forgiven else "")
    for loss in verdict.forgiven:
        yield f"{style('partial:', 'yellow')} {style(loss)}"
    totals = [counts(tally.statuses, tally.cached)] if tally.statuses else []
    headline = style(label, "bold", _COLORS[verdict.headline])
    yield f"{headline}: {style('; '.join(totals + verdict.reasons))}"


def counts(statuses: Counter[str], cached: int) -> str:
    numbers = {_WORDS.get(status, status): statuses[status] for status in Status}
    numbers |= {"passed": statuses[Status.PASS] - cached, "cached": cached}
    return ", ".join(f"{n:,} {word}" for word, n in numbers.items() if n) or "no results"


def selection(audit: Audit) -> str | None:
    """Says so if only part of a suite was run."""
    totals = {str(run.start.get("suite")): run.start.get("total", 0) for run in audit.runs}
    selected, total = sum(run.results for run in audit.runs), sum(totals.values())
    if audit.complete and selected < total:
        return f"Selected: {selected:,} of {count(total, 'case')}"
    return None


def tokens(usage: Usage) -> str:
    if usage.unmetered == usage.calls and not usage.tokens:
        return f"Tokens: unknown, since {count(usage.calls, 'call')} came unmetered"
    line = (
        f"Tokens: {'at least ' if usage.unmetered else ''}{usage.tokens:,} "
        f"({usage.input_tokens:,} in, {usage.output_tokens:,} out) in {count(usage.calls, 'call')}"
    )
    return line + (
        f"; a floor, since {usage.unmetered:,} came unmetered" if usage.unmetered else ""
    )
