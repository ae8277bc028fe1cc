"""One offline page. The data goes in as JSON, and the script shows it only ever as text."""

import base64
import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from heyllm_core import kinds
from heyllm_core.model.attempts import Attempt
from heyllm_core.model.calls import since_last_reply
from heyllm_core.model.records import Result
from heyllm_core.model.results import case_of, layer_of
from heyllm_core.model.steps import FOR_REPLAY
from heyllm_core.model.triage import Triage
from heyllm_core.model.turns import Told, turns_with_steps
from heyllm_core.model.values import JsonObject
from heyllm_core.text.jsontext import as_text, digest
from heyllm_report import causes, coverage, model_comparison, summary
from heyllm_report.details import location
from heyllm_report.findings import Finding
from heyllm_report.finished import Finished
from heyllm_report.formats.gallery import Gallery
from heyllm_report.formats.trimming import Trimmer
from heyllm_report.gates import comparison

_ASSETS = Path(__file__).parent
_OF_AN_ATTEMPT = "status stdout stderr state effects trace counterfactuals judgments".split()
_SHOWN = (
    "id",
    "name",
    "tags",
    "status",
    "cached",
    "replayed",
    "reason",
    "score",
    "failures",
    "attempts",
    "durationMs",
)


def render(run: Finished) -> Iterator[str]:
    style, script = ((_ASSETS / name).read_text("utf-8") for name in ("page.css", "page.js"))
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = (
        "default-src 'none'; img-src data:; style-src 'unsafe-inline'; "
        f"script-src 'sha256-{script_hash}'"
    )
    yield (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>heyllm: {run.headline}</title>\n<style>{style}</style></head>\n"
        f"<body><noscript>{run.headline}. The rest of this report needs JavaScript.</noscript>\n"
        '<script type="application/json" id="data">{"cases":['
    )
    prompts: dict[str, int] = {}  # Thousands of cases may share one of the `texts`.
    texts: list[str] = []
    trimmer = Trimmer(run.tally.statuses)
    gallery = Gallery()
    for number, result in enumerate(run.results()):
        case = _case(result)
        gallery.add(result, case)
        key = digest(case["system"]) if "system" in case else None
        if key in prompts:
            del case["system"]
        case = trimmer.fitted(case)
        if key:
            if key not in prompts:
                prompts[key] = len(texts)
                texts.append(case["system"])
            case["system"] = prompts[key]
        yield (",\n" if number else "") + _embedded(case)
    tally = run.tally
    doubts = (
        [] if run.verdict.headline == "FAIL" and run.evaluation.breaches else run.verdict.reasons
    )
    rest = {
        "prompts": texts,
        "images": gallery.urls(),
        "summary": run.summary,
        "headline": run.headline,
        "causes": [_causes_of(finding) for finding in tally.findings],
        "repeats": list(tally.repeats.lines()),
        "totals": summary.counts(tally),
        "notes": [
            *doubts,
            *run.verdict.forgiven,
            *summary.asides(run),
            *trimmer.notes(),
            *gallery.notes(),
        ],
        "changes": {
            name: comparison.describe(name, c) for name, c in run.evaluation.changes.items()
        },
        "comparisons": [
            {
                "headline": model_comparison.headline(each),
                "rows": list(model_comparison.table(each)),
            }
            for each in run.summary["comparisons"]
        ],
        "coverage": {
            "headline": tally.coverage.headline(),
            "meaning": coverage.MEANING,
            "prompts": tally.coverage.prompts,
            "mutants": tally.coverage.mutants,
        },
        "trend": run.trend,
    }
    yield f"],{_embedded(rest)[1:]}</script>\n<script>{script}</script></body></html>\n"


def _embedded(value: Any) -> str:
    return as_text(value).replace("<", "\\u003c")


def _case(result: Result) -> JsonObject:
    case = case_of(result)
    shown = {key: value for key, value in result.items() if key in _SHOWN}
    shown |= {
        "layer": layer_of(result)["name"],
        "where": location(result),
        "description": case.get("description"),
    }
    if "attempts" in result:
        shown["attempts"] = [_attempt(attempt) for attempt in result["attempts"]]
    if case.get("providers"):
        kind, resolved = kinds.of(case), result.get("resolved", {})
        inputs = kind.model_request(resolved)
        shown["history"] = kind.earlier_messages(resolved)
        if "question" in resolved:
            shown["history"] = [{"user": resolved["question"]}]
        if "system" in inputs:
            shown["system"] = inputs["system"]
    if triage := result.get("triage"):
        shown["triage"] = _triage(triage, causes.facts(triage["evidence"]))
    return shown


def _triage(triage: Triage, facts: Iterable[str]) -> JsonObject:
    return {
        **triage,
        "group": triage["group"]["id"] if "group" in triage else None,
        "facts": list(facts),
        "evidence": None,
        "culprit": causes.finding(triage["culprit"]) if "culprit" in triage else None,
        "diffs": list(causes.diffs(triage)),
        "next": causes.next_step(triage),
    }


def _causes_of(finding: Finding) -> list[JsonObject]:
    triages = (bundle.example["triage"] for bundle in finding.bundles.values())
    return [_triage(triage, causes.shared_facts(triage["evidence"])) for triage in triages]


def _attempt(attempt: Attempt) -> JsonObject:
    """Each text stands once, in the turn that it belongs to."""
    turns = []
    for turn, steps in turns_with_steps(attempt):
        answer = (
            {"status": turn["httpStatus"], "text": turn.get("text")}
            if "httpStatus" in turn
            else None
        )
        user = [turn.get("user"), *turn.get("media", ())]
        turns.append({"user": user, "steps": [*map(_step, steps)], "answer": answer})
    return {key: value for key, value in attempt.items() if key in _OF_AN_ATTEMPT} | {
        "turns": turns
    }


def _step(step: Told) -> JsonObject:
    """Of a call's messages, only those since the last reply are new."""
    if step["type"] != "call":
        return dict(step)
    hidden = (*FOR_REPLAY, "tools", "params")
    shown = {key: value for key, value in step.items() if key not in hidden}
    return shown | {"messages": since_last_reply(step["messages"])}
