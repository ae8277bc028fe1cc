"""The end of the console report: counts, notices, tokens and the headline."""

from collections.abc import Iterator

from heyllm_core.model.cases import gate_in_words
from heyllm_core.model.status import Status
from heyllm_core.model.usage import Usage
from heyllm_core.model.values import JsonObject
from heyllm_core.text.display import count, in_columns
from heyllm_report import model_comparison, notices
from heyllm_report.figures import PASS_RATE, correction_lines, describe
from heyllm_report.finished import Finished
from heyllm_report.gates import comparison
from heyllm_report.tally import LayerTally, Tally
from heyllm_report.terminal import Style

MOST_DECIDING = 8
_MOST_METRICS = _MOST_DIFFERENCES = 20
_WORDS = {Status.PASS: "passed", Status.FAIL: "failed"}
_COLORS = {
    "PASS": "green",
    "NO REGRESSION": "green",
    "WARN": "yellow",
    "FAIL": "red",
    "NOT VERIFIED": "magenta",
}


def lines(run: Finished, style: Style, *, verbose: bool = False) -> Iterator[str]:
    tally, verdict = run.tally, run.verdict
    width = max((len(style(layer.name)) for layer in tally.layers.values()), default=0)
    for layer in tally.layers.values():
        halted = f" ({layer.halted_by}; --keep-going runs them)" if layer.halted_by else ""
        yield (
            f"{style(layer.name):<{width}}  {gate_in_words(layer.gating):<9}  "
            f"{style(counts(layer) + halted)}"
        )
    if tally.layers:
        yield ""
    for each in tally.comparisons:
        yield from side_by_side(each, style)
    yield from map(style, tally.coverage.lines(verbose=verbose))
    yield from map(style, _figures(run))
    yield from map(style, notices.lines(tally.notices, verbose=verbose))
    yield from map(style, asides(run))
    for breach in run.evaluation.breaches:
        yield style(f"eval-gate: {breach['name']} {breach['message']}", "red")
    for loss in verdict.forgiven:
        yield f"{style('partial:', 'yellow')} {style(loss)}"
    totals = [counts(tally)] if tally.statuses else []
    headline = style(run.headline, "bold", _COLORS[verdict.headline])
    yield f"{headline}: {style('; '.join(totals + verdict.reasons))}"


def decided_by(run: Finished, style: Style) -> Iterator[str]:
    """For a run with so much to explain that what matters could be missed."""
    if not run.deciding or sum(len(group.ids) for group in run.tally.attention.groups()) < 2:
        return
    yield style("What decided the verdict", "bold")
    for group in run.deciding[:MOST_DECIDING]:
        yield f"  {style(group.title)}: {style(group.named)}"
    if unnamed := sum(len(group.ids) for group in run.deciding[MOST_DECIDING:]):
        yield f"  and {count(unnamed, 'more case')}"
    yield ""


def side_by_side(found: JsonObject, style: Style) -> Iterator[str]:
    hidden = max(0, len(found["differences"]) - _MOST_DIFFERENCES)
    rows = [[style(cell) for cell in row] for row in model_comparison.table(found)]
    yield style(model_comparison.headline(found), "bold")
    yield from in_columns(rows[: len(rows) - hidden])
    if hidden:
        yield f"  and {hidden:,} more; --report html or json has them"
    yield ""


def _figures(run: Finished) -> Iterator[str]:
    figures = dict(run.tally.metrics)
    rate = figures.get(PASS_RATE, {})
    if rate.get("mean") in (None, 1) and not run.evaluation.changes and not correction_lines(rate):
        figures.pop(PASS_RATE, None)  # the counts say it all
    for name, figure in list(figures.items())[:_MOST_METRICS]:
        yield f"{'Pass rate' if name == PASS_RATE else f'Metric {name}'}: {describe(figure)}"
        yield from (f"  {line}" for line in correction_lines(figure))
    if len(figures) > _MOST_METRICS:
        yield f"and {count(len(figures) - _MOST_METRICS, 'more metric')}; --report json has them"
    yield from run.tally.repeats.lines()
    for name, change in run.evaluation.changes.items():
        yield f"Against the saved summary, {name}: {comparison.describe(name, change)}"


def asides(run: Finished) -> Iterator[str]:
    """What a reader should know besides results, figures and notices."""
    tally = run.tally
    yield from run.evaluation.notes
    if tally.causes:
        yield "Triage: " + ", ".join(f"{n:,} {c.upper()}" for c, n in tally.causes.most_common())
    if note := selection(run):
        yield note
    if tally.usage.calls:
        yield tokens(tally.usage)
    if tally.probe_usage.calls:
        priced = f"; cost {model_comparison.cost_of(tally.probe_usage)}"
        yield tokens(tally.probe_usage, "Of those, for probes") + priced * bool(
            tally.probe_usage.priced
        )
    if tally.simulator_usage.calls:
        yield tokens(tally.simulator_usage, "Tokens of simulated users")
    if tally.spent.priced:
        yield cost(tally.spent)


def counts(tally: Tally | LayerTally) -> str:
    statuses, apart = tally.statuses, {"cached": tally.cached, "replayed": tally.replayed}
    numbers = {_WORDS.get(status, status): statuses[status] for status in Status}
    numbers |= {"passed": statuses[Status.PASS] - sum(apart.values()), **apart}
    return ", ".join(f"{n:,} {word}" for word, n in numbers.items() if n) or "no results"


def selection(run: Finished) -> str | None:
    """Says so if only part of a suite was run."""
    selected, total = run.selected
    if run.audit.complete and selected < total:
        return f"Selected: {selected:,} of {count(total, 'case')}"
    return None


def cost(usage: Usage) -> str:
    line, unknown = f"Cost: {model_comparison.cost_of(usage)}", usage.calls - usage.priced
    why = f"; a floor, since {count(unknown, 'call')} had no price or no usage figures"
    return line + why if unknown else line


def tokens(usage: Usage, label: str = "Tokens") -> str:
    if usage.unmetered == usage.calls and not usage.tokens:
        return f"{label}: unknown, since {count(usage.calls, 'call')} came unmetered"
    line = (
        f"{label}: {'at least ' if usage.unmetered else ''}{usage.tokens:,} "
        f"({usage.input_tokens:,} in, {usage.output_tokens:,} out) in {count(usage.calls, 'call')}"
    )
    return line + (
        f"; a floor, since {usage.unmetered:,} came unmetered" if usage.unmetered else ""
    )
