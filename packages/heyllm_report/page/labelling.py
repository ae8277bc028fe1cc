"""What the page needs to let a person label a judged case."""

from collections.abc import Iterator

from heyllm_core.checks.grading import Scale, pass_marks, threshold
from heyllm_core.model import results
from heyllm_core.model.attempts import Brief
from heyllm_core.model.records import Result
from heyllm_core.model.values import JsonObject, Spec
from heyllm_core.text.jsontext import as_text
from heyllm_report.correction.judged import (
    BETWEEN_REPLIES,
    Judged,
    criteria_of,
    judged_attempts,
    judged_briefs,
    judgments_of,
)
from heyllm_report.page import timeline
from heyllm_report.page.timeline import Line


def card(result: Result) -> JsonObject:
    """All that the judge read. Nothing in it tells what the judge made of that."""
    spec = result.get("resolved", {})
    briefs = [brief for attempt in judged_attempts(result) for brief in judged_briefs(attempt)]
    asked = [line["content"] for line in briefs[0]["exchange"] if line["role"] == "user"]
    return {
        "replies": [
            {"lines": _as_judged(brief, spec), "criteria": criteria_of([brief], spec)}
            for brief in briefs
        ],
        "rules": list(_rules(spec, len(judged_attempts(result)))),
        "input": asked[-1] if asked else None,
        "output": BETWEEN_REPLIES.join(brief["response"] for brief in briefs),
    }


def label(result: Result, judged: Judged) -> JsonObject:
    """The fields of its row in a file of labels, but for the person's own."""
    judgments = judgments_of(judged_attempts(result)[0])
    fields = {
        "case": judged.case,
        "item": ", ".join(item["id"] for judgment in judgments for item in judgment["items"]),
        "replyHash": judged.reply_hash,
        "criterion": judged.criterion,
        "rubric": judged.rubric,
        "setting": judged.setting,
        "judgeModel": judged.judge,
        "judge": "pass" if judged.passed else "fail",
    }
    return fields | ({"servedModel": judged.served} if judged.served else {})


def _rules(spec: Spec, attempts: int) -> Iterator[str]:
    """What it takes to pass, so that the person and the judge answer the same question."""
    items = spec.get("rubric", ())
    yield from (f"{item['id']}: {as_text(item['rules'])}" for item in items if item.get("rules"))
    if items and (mark := threshold(spec)) is not None:
        scale = Scale.of(spec)
        weights = ", ".join(f"{item['id']} {item.get('weight', 1)}" for item in items)
        mean = f"their mean (weights: {weights})" if len(items) > 1 else "it"
        yield f"Score from {scale.low:g} to {scale.high:g}. To pass, {mean} must reach {mark:g}."
    for name, least in (spec.get("minScores", {}) | pass_marks(spec)).items():
        yield f"{name} must reach {least:g}."
    if spec.get("repeat", 1) > 1:
        yield f"Of the {attempts} attempts shown, {results.passes_needed(spec)} must pass."


def _as_judged(brief: Brief, spec: Spec) -> list[Line]:
    lines: list[Line] = []
    for said in brief["exchange"]:
        lines += timeline.message(said["role"], [said["content"], *said.get("media", ())])
    lines += timeline.message("context", brief.get("context") or spec.get("context") or [])
    lines += timeline.message("reference", spec.get("reference") or [])
    return [*lines, timeline.line("reply", brief["response"], tone="judged")]
