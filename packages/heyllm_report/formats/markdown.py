"""Markdown for a pull-request comment. Foreign text stands only in code, where it stays text."""

import re
from collections.abc import Iterator

from heyllm_core.model.values import JsonObject
from heyllm_core.text.display import count, excerpt, printable
from heyllm_report import findings, model_comparison, summary
from heyllm_report.finished import Finished
from heyllm_report.formats import plain

_ROOM = 50_000  # GitHub takes 65,536 characters in a comment
_MOST_LAYERS = 50
_MOST_DIFFERENCES = 20


def render(run: Finished) -> Iterator[str]:
    tally = run.tally
    yield f"## heyllm: {run.headline}\n\n{summary.counts(tally)}\n\n"
    room, left_out = _ROOM, 0
    for finding in tally.findings:
        text = f"**{_code(tally.findings.sentence(finding), 400)}**\n\n"
        text += "<details><summary>The evidence, and the reds</summary>\n\n"
        text += f"{_block(excerpt(plain.beneath(finding), 8000))}\n</details>\n\n"
        room -= len(text)
        left_out += finding.reds * (room < 0)
        yield text if room >= 0 else ""
    if tally.layers:
        yield "| Layer | Gate | Results |\n|---|---|---|\n"
    worst_first = sorted(tally.layers.values(), key=lambda layer: not layer.red)
    for layer in (
        tally.layers.values() if len(worst_first) <= _MOST_LAYERS else worst_first[:_MOST_LAYERS]
    ):
        name = _cell(layer.name)
        counts = summary.counts(layer)
        yield f"| {name} | {'gated' if layer.gate else 'warn-only'} | {counts} |\n"
    closing = plain.closing_lines(run).rpartition("\n\n")[2]
    yield f"\n{_block(excerpt(closing, 6000, around=len(closing)))}"
    for comparison in run.summary["comparisons"]:
        text = "".join(_side_by_side(comparison))
        room -= len(text)
        yield text if room >= 0 else "\nA comparison of models did not fit here.\n"
    for result in (r for r in run.results() if r["status"] in plain.NEEDS_ATTENTION):
        if findings.group_of(result):
            continue
        cause = f", {_code(plain.verdict(result['triage']))}" if "triage" in result else ""
        text = f"\n### {_code(result['id'])}: {result['status']}{cause}\n\n"
        text += _block(excerpt(plain.explanation(result), 4000))
        room -= len(text)
        left_out += room < 0
        yield text if room >= 0 else ""
    if left_out:
        yield f"\n{count(left_out, 'more case')} did not fit here.\n"


def _side_by_side(comparison: JsonObject) -> Iterator[str]:
    head, *rows = model_comparison.table(comparison)
    hidden = max(0, len(comparison["differences"]) - _MOST_DIFFERENCES)
    yield f"\n{_code(model_comparison.headline(comparison), 400)}\n\n"
    yield f"| {' | '.join(map(_cell, head))} |\n{'|---' * len(head)}|\n"
    for row in rows[: len(rows) - hidden]:
        yield f"| {' | '.join(map(_cell, row))} |\n"
    if hidden:
        yield f"\nThey differ on {count(hidden, 'more case')}.\n"


def _cell(text: str) -> str:
    return _code(text).replace("|", "\\|") if text else ""


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str, most: int = 120) -> str:
    text = excerpt(printable(text).replace("\n", "\\n"), most)
    return f"{_fence(text, 1)} {text} {_fence(text, 1)}" if "`" in text else f"`{text}`"


def _block(text: str) -> str:
    return f"{_fence(text, 3)}text\n{text}\n{_fence(text, 3)}\n"
