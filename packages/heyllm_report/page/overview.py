"""The top of the page: what decided the verdict, and the figures of the run."""

from collections.abc import Iterable

from heyllm_core.model.values import JsonObject
from heyllm_report import coverage, details, figures, model_comparison, notices, summary
from heyllm_report.answer import QUESTION, why_of, without_a_red
from heyllm_report.attention import Group
from heyllm_report.fault_findings import KEEP
from heyllm_report.finished import Finished
from heyllm_report.gates import comparison
from heyllm_report.page import case
from heyllm_report.standing import Weight


def of(run: Finished) -> JsonObject:
    tally, sets = run.tally, _Sets()
    findings = {
        finding.group["id"]: {
            "sentence": tally.findings.sentence(finding),
            "causes": [
                case.cause(example, details.shared_facts(example["triage"]["evidence"]))
                for example in (bundle.example for bundle in finding.bundles.values())
            ],
        }
        for finding in tally.findings
    }

    def group(each: Group) -> JsonObject:
        # A finding may span gated and warn-only layers, and is told with the first of them.
        finding = findings.pop(each.finding, None) if each.finding else None
        shown = {"set": sets.add(each.title, each.ids), "finding": finding}
        return shown | {"why": why_of(each, tally), "next": "; ".join(each.steps)}

    is_excused = run.verdict.headline == "NO REGRESSION"
    first = tally.attention.groups() if is_excused else run.deciding
    deciding = {id(each) for each in first}
    shown = {
        "headline": run.headline,
        "verdict": run.verdict.headline,
        "about": " · ".join(filter(None, ["heyllm", run.label, run.summary["at"]])),
        "totals": summary.counts(tally),
        "answer": f"{QUESTION} {run.answer.text}",
        "gains": run.answer.gains,
        "accepted": run.answer.accepted,
        "reasons": _reasons(run),
        "deciding": [group(each) for each in first],
        "others": [group(each) for each in tally.attention.groups() if id(each) not in deciding],
        "breaches": [
            {"name": breach["name"], "text": f"eval-gate: {breach['name']} {breach['message']}"}
            for breach in run.evaluation.breaches
        ],
        "notices": [
            [{"text": each.line, "set": sets.add(each.message, each.cases)} for each in alike]
            for alike in notices.folded(tally.notices)
        ],
        "notes": [*run.verdict.forgiven, *summary.asides(run)],
        "layers": run.summary["layers"],
        "metrics": _metrics(run, sets),
        "repeats": list(tally.repeats.lines()),
        "comparisons": [_comparison(each) for each in tally.comparisons],
        "coverage": {
            "headline": tally.coverage.headline(),
            "meaning": coverage.MEANING,
            "prompts": tally.coverage.prompts,
            "mutants": tally.coverage.instructions,
        },
        "faults": {
            "findings": [finding._asdict() for finding in tally.coverage.faults.findings()],
            "totals": list(tally.coverage.faults.totals()),
            "keep": KEEP,
        },
        "trend": run.trend,
    }
    return shown | {"sets": sets.all}


class _Sets:
    """Cases that a link can show together."""

    def __init__(self) -> None:
        self.all: list[JsonObject] = []

    def add(self, title: str, ids: Iterable[str]) -> int | None:
        if not (ids := list(ids)):
            return None
        self.all.append({"title": title, "ids": ids})
        return len(self.all) - 1


def _reasons(run: Finished) -> list[str]:
    """Results and breaches are listed one by one, so their count is left out."""
    is_strict = any(group.rank.weight > Weight.UNWEIGHED for group in run.deciding)
    if run.verdict.exit_code == 0 or is_strict:
        return run.verdict.reasons
    return [*run.verdict.doubts, *(cause.text for cause in without_a_red(run.tally))]


def _metrics(run: Finished, sets: _Sets) -> list[JsonObject]:
    metrics, changes, shown = run.tally.metrics, run.evaluation.changes, []
    for name in dict.fromkeys([*metrics, *changes]):
        figure, change = metrics.get(name), changes.get(name)
        moves = comparison.moves(name, change) if change else []
        shown.append(
            {
                "name": name,
                "figure": figures.describe(figure) if figure else "",
                "correction": figures.correction_lines(figure) if figure else [],
                "change": comparison.shift(change) if change else "",
                "moves": [sets.add(f"{name}: {word}", ids) for word, ids in moves],
            }
        )
    return shown


def _comparison(found: JsonObject) -> JsonObject:
    head, *rows = model_comparison.table(found)
    figures_end = len(rows) - len(found["differences"])
    cases = zip(found["differences"], rows[figures_end:], strict=True)
    return {
        "headline": model_comparison.headline(found),
        "head": head,
        "figures": rows[:figures_end],
        "cases": [{"of": each["id"], "cells": cells} for each, cells in cases],
    }
