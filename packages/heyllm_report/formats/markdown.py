"""Markdown for a pull-request comment. Foreign text stands only in code, where it stays text."""

from collections.abc import Iterator

from heyllm_core.model.cases import gate_in_words
from heyllm_core.model.records import Result
from heyllm_core.model.values import JsonObject
from heyllm_core.text.display import count, excerpt
from heyllm_core.text.markdown import block, cell, code, table
from heyllm_report import findings, model_comparison, plain, summary
from heyllm_report.answer import MOST_CAUSES, QUESTION, Answer
from heyllm_report.attention import NEEDS_ATTENTION
from heyllm_report.explanations import Explanations
from heyllm_report.fault_findings import KEEP, FaultFinding
from heyllm_report.findings import Finding
from heyllm_report.finished import Finished
from heyllm_report.tally import Tally

_ROOM = 40_000  # GitHub takes 65,536 characters in a comment
_MOST_LAYERS = 50
_MOST_FOLDED = 50
_MOST_DIFFERENCES = 20
_MOST_WEAKNESSES = 10


def render(run: Finished) -> Iterator[str]:
    yield f"## heyllm: {run.headline}\n\n**{QUESTION} {run.answer.text}**\n\n"
    yield from _causes(run.answer)
    yield f"{summary.counts(run.tally)}\n\n"
    room = _ROOM
    for text in map(_weakness, run.tally.coverage.faults.findings()[:_MOST_WEAKNESSES]):
        room -= len(text)
        yield text
    yield from _layers(run.tally)
    closing = "\n".join(summary.lines(run, plain.STYLE)).rpartition("\n\n")[2]
    yield f"\n{block(excerpt(closing, 6000, around=len(closing)))}"
    left_out = 0
    for text, cases in _explanations(run):
        room -= len(text)
        left_out += cases if room < 0 else 0
        yield text if room >= 0 else ""
    if left_out:
        yield f"\n{count(left_out, 'more case')} did not fit here.\n"
    room = max(room, _ROOM // 10)
    for comparison in run.summary["comparisons"]:
        text = "".join(_side_by_side(comparison))
        room -= len(text)
        yield text if room >= 0 else "\nA comparison of models did not fit here.\n"


def _causes(answer: Answer) -> Iterator[str]:
    for cause in answer.causes[:MOST_CAUSES]:
        yield f"- {code(cause.text, 600)}\n"
        yield f"  - Next: {code(cause.next, 600)}\n" if cause.next else ""
    if len(answer.causes) > MOST_CAUSES:
        yield f"- and {len(answer.causes) - MOST_CAUSES:,} more\n"
    yield from (f"- {code(gain, 300)}\n" for gain in answer.gains[:MOST_CAUSES])
    yield "\n" if answer.causes or answer.gains else ""
    for number, line in enumerate(answer.accepted):
        yield f"- {code(line, 400)}\n" if number else f"{code(line, 400)}\n\n"
    yield "\n" if answer.accepted else ""


def _weakness(finding: FaultFinding) -> str:
    title = f"### {code(finding.outcome.upper())}: {code(finding.sentence, 500)}\n\n"
    lines = f"- {code(finding.scope, 400)}\n- Next: {code(finding.next, 400)}\n\n"
    return f"{title}{lines}{_folded(KEEP, excerpt(finding.yaml.rstrip(), 2000))}\n"


def _layers(tally: Tally) -> Iterator[str]:
    layers = list(tally.layers.values())
    if len(layers) > _MOST_LAYERS:
        layers = sorted(layers, key=lambda layer: not layer.red)[:_MOST_LAYERS]
    if layers:
        yield "| Layer | Gate | Results |\n|---|---|---|\n"
    for layer in layers:
        gate = gate_in_words(layer.gating)
        yield f"| {cell(layer.name)} | {gate} | {summary.counts(layer)} |\n"


def _explanations(run: Finished) -> Iterator[tuple[str, int]]:
    """Each with the number of cases that it stands for."""
    explanations = Explanations(_explanation, plain.STYLE, verbose=False)
    for result in run.results():
        is_folded = findings.group_of(result) or "excused" in result
        if result["status"] in NEEDS_ATTENTION and not is_folded:
            explanations.add(result)
    for part in explanations.in_order(run.tally):
        if isinstance(part, Finding):
            title = f"### {code(part.group['finding'])}\n\n"
            beneath = "\n".join(findings.beneath(part, plain.STYLE, _MOST_FOLDED))
            evidence = _folded("The evidence, and the reds", excerpt(beneath, 8000))
            yield f"\n{title}{evidence}", part.reds
            continue
        alike = "\n".join(line.strip() for line in part.alike)
        folded = f"\n{_folded(f'{part.cases - 1:,} more like it', alike)}" if alike else ""
        yield part.text + folded, part.cases


def _explanation(result: Result) -> str:
    cause = f", {code(plain.verdict(result['triage']))}" if "triage" in result else ""
    title = f"\n### {code(result['id'])}: {result['status']}{cause}\n\n"
    return title + block(excerpt(plain.explanation(result), 4000))


def _folded(title: str, text: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{block(text)}\n</details>\n"


def _side_by_side(comparison: JsonObject) -> Iterator[str]:
    head, *rows = model_comparison.table(comparison)
    hidden = max(0, len(comparison["differences"]) - _MOST_DIFFERENCES)
    yield f"\n{code(model_comparison.headline(comparison), 400)}\n\n"
    yield table([head, *rows[: len(rows) - hidden]])
    if hidden:
        yield f"\nThey differ on {count(hidden, 'more case')}.\n"
