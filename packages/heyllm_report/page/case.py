"""One result as the page shows it: a row in the list, and the body that the row opens to."""

import contextlib
from collections.abc import Iterable

from heyllm_core import kinds
from heyllm_core.model.attempts import JudgmentRecord
from heyllm_core.model.chat import Content
from heyllm_core.model.records import Result
from heyllm_core.model.results import case_of, layer_of, telling_attempt
from heyllm_core.model.status import FailureRecord, Status
from heyllm_core.model.turns import role_and_content, user_messages
from heyllm_core.model.values import JsonObject
from heyllm_core.text.display import excerpt
from heyllm_core.text.jsontext import as_text, is_number
from heyllm_report import advice, details, plain
from heyllm_report.details import first_failure, location
from heyllm_report.page import timeline
from heyllm_report.page.timeline import Line
from heyllm_report.standing import cause_of, note_on

# A filter may have left anything in a case's free-form parts.
_MISSHAPEN = (LookupError, TypeError, AttributeError)


def row(result: Result) -> JsonObject:
    case, status = case_of(result), result["status"]
    asked = user_messages(telling_attempt(result)) or list(map(_words, questions(result)))
    notes = [
        plain.verdict(result["triage"]) if "triage" in result else "",
        note_on(result),
        f"score {result['score']:g}" if is_number(result.get("score")) else "",
        "replayed" if result.get("replayed") else "cached" if result.get("cached") else "",
    ]
    failure = first_failure(result) if result.get("failures") else result.get("reason", "")
    shown = {
        "tags": result.get("tags"),
        "cause": cause_of(result),
        "question": _short(asked[0] if asked else case.get("description") or ""),
        "failure": _short(failure) if status != Status.PASS else "",
        "notes": " · ".join(filter(None, notes)),
    }
    if (variant := case.get("variant")) and len(variant["among"]) > 1:
        shown["of"] = variant["of"]
    known = {"id": result["id"], "layer": layer_of(result)["name"], "status": status}
    return known | {key: value for key, value in shown.items() if value}


def body(result: Result) -> JsonObject:
    attempts, asked = result.get("attempts", []), questions(result)
    if not attempts and result["status"] == Status.UNVERIFIED:
        attempts = [{"status": Status.UNVERIFIED, "failures": result.get("failures", [])}]
    took = f"{result['durationMs']:,} ms in all" if "durationMs" in result else ""
    facts = " · ".join(filter(None, [location(result), took, result.get("reason")]))
    ruled = f"The gate: {result['weighed']['reason']}" if "weighed" in result else ""
    about = [case_of(result).get("description"), facts, ruled]
    return {
        "about": [text for text in about if text],
        "failures": [_failure(failure) for failure in result.get("failures", ())],
        "cause": cause(result, details.facts(result["triage"]["evidence"]))
        if "triage" in result
        else None,
        "before": _before(result),
        "attempts": [
            {
                "title": f"Attempt {number}: {attempt.get('status')}" if len(attempts) > 1 else "",
                "lines": list(timeline.of_attempt(attempt, asked)),
                "judgments": [_judgment(each) for each in attempt.get("judgments", ())],
            }
            for number, attempt in enumerate(attempts, 1)
        ],
    }


def questions(result: Result) -> list[Content]:
    case = case_of(result)
    with contextlib.suppress(*_MISSHAPEN):
        if "spec" in case:
            return kinds.of(case).shown_questions(result.get("resolved") or case["spec"])
    return []


def cause(result: Result, facts: Iterable[str]) -> JsonObject:
    triage = result["triage"]
    return {
        "verdict": plain.verdict(triage),
        "reason": triage["reason"],
        "facts": list(facts),
        "culprit": details.finding(triage["culprit"]) if "culprit" in triage else None,
        "diffs": list(details.diffs(triage)),
        "next": advice.next_step(result),
    }


def _judgment(judgment: JudgmentRecord) -> JsonObject:
    items = [
        {
            "votes": f"{item['id']} = {', '.join(map(as_text, item['votes']))}",
            "about": item.get("claim", item["question"]),
            "quote": item.get("span"),
        }
        for item in judgment["items"]
    ]
    return {"name": judgment["name"], "items": items, "reasoning": judgment["reasoning"]}


def _failure(failure: FailureRecord) -> JsonObject:
    is_paired = "expected" in failure and "actual" in failure
    keys = ("path", "detail", *(("expected", "actual") if is_paired else ("message",)))
    return {key: as_text(value) for key, value in failure.items() if key in keys}


def _before(result: Result) -> list[Line]:
    """The system prompt and the earlier messages, which all attempts share."""
    case, resolved, lines = case_of(result), result.get("resolved", {}), []
    with contextlib.suppress(*_MISSHAPEN):
        if case.get("providers"):
            kind = kinds.of(case)
            if system := kind.model_request(resolved).get("system"):
                lines.append(timeline.line("system", system, folded=True, shared=True))
            for entry in kind.earlier_messages(resolved):
                lines += timeline.message(*role_and_content(entry))
    return lines


def _words(content: Content) -> str:
    return " ".join(line["text"] for line in timeline.message("", content))


def _short(text: str) -> str:
    return excerpt(" ".join(text[:1000].split()), 160)
