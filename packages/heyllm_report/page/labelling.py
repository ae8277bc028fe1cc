"""What the page needs to let a person label a judged case."""

from heyllm_core.model.attempts import Brief
from heyllm_core.model.records import Result
from heyllm_core.model.values import JsonObject, Spec
from heyllm_report.correction.judged import (
    BETWEEN_REPLIES,
    Judged,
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
        "replies": [_as_judged(brief, spec) for brief in briefs],
        "rules": [str(item["rules"]) for item in spec.get("rubric", ()) if item.get("rules")],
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
        "judgeModel": judged.judge,
        "judge": "pass" if judged.passed else "fail",
    }
    return fields | ({"servedModel": judged.served} if judged.served else {})


def _as_judged(brief: Brief, spec: Spec) -> list[Line]:
    lines: list[Line] = []
    for said in brief["exchange"]:
        lines += timeline.message(said["role"], [said["content"], *said.get("media", ())])
    lines += timeline.message("context", brief.get("context") or spec.get("context") or [])
    lines += timeline.message("reference", spec.get("reference") or [])
    return [*lines, timeline.line("reply", brief["response"], tone="judged")]
