"""Tells "the context changed" from "the answer left its context", where it comes from the run."""

from dataclasses import replace
from typing import Any

from heyllm_core.checks.grading import context_source
from heyllm_core.identity.changes import without_ignored
from heyllm_core.model.results import telling_attempt
from heyllm_core.model.retrieved import retrieved
from heyllm_core.model.steps import Step
from heyllm_core.model.turns import steps_of
from heyllm_core.store import snapshots
from heyllm_core.text.jsontext import as_text
from heyllm_triage import findings
from heyllm_triage.findings import Finding
from heyllm_triage.standing import Standing
from heyllm_triage.trials import Trials

CHANGED = "the context changed"
_LEFT = "the context is as it was, so the answer left its context"
_NOT_TRIED = "the model was not asked with the old context, so it may have drifted too"
_IMMATERIAL = (
    "the context differs too, but the answer that passed still holds on it, so today's answer "
    "left its context"
)
_BLIND_TO_IT = (
    findings.FILES_CHANGED,
    findings.FILES_UNKNOWN,
    findings.OLD_CODE,
    findings.ENDPOINT,
)


def weigh(finding: Finding, standing: Standing, trials: Trials) -> Finding:
    source, red = context_source(standing.today.spec), telling_attempt(standing.result)
    frozen = standing.reference.setup.get("output") if standing.reference else None
    if not source or not frozen or source["from"] == "request" or "judgments" not in red:
        return finding  # A request is among the inputs, which have been compared.
    evidence = trials.evidence
    then, now = [step for turn in frozen for step in steps_of(turn)], red.get("steps", [])
    if not retrieved(source, then):
        return finding
    texts = ["\n".join(sorted(map(as_text, retrieved(source, steps)))) for steps in (then, now)]
    before, after = without_ignored(texts, standing.today.spec)
    evidence["context"] = "same" if before == after else "changed"
    if before == after:
        is_unfaithful = any(f["path"] == "metrics.faithfulness" for f in red.get("failures", ()))
        is_the_subjects = finding.verdict not in ("judge-drift", "config-changed")
        adds = is_unfaithful and is_the_subjects and "frozenUnderNewChecks" not in evidence
        return finding._replace(reason=f"{finding.reason}; {_LEFT}") if adds else finding
    diff = snapshots.differences({"context": texts[0]}, {"context": texts[1]}, ("context",))
    evidence["changes"] = evidence.get("changes", {}) | diff
    if _calls(then) != _calls(now):  # The model may have asked for something else.
        return finding._replace(reason=f"{finding.reason}; {CHANGED}, and so did the tool calls")
    if finding.verdict != "model-drift" and finding not in _BLIND_TO_IT:
        return finding._replace(reason=f"{finding.reason}; {CHANGED}")
    # A score or a time in it may change on every run, and mean nothing.
    briefs = [brief for brief in red.get("briefs", ()) if brief.get("graded")]
    on_todays = [brief | {"response": frozen[-1]["text"]} for brief in briefs]
    if trials.probe_runner.tally(replace(standing.today, given={"briefs": on_todays}), 2)[0]:
        return finding._replace(caveats=(*finding.caveats, _IMMATERIAL))
    return Finding(
        "your-change", f"{CHANGED}, and the answer that passed fails on it", (_NOT_TRIED,)
    )


def _calls(steps: list[Step]) -> list[Any]:
    return [(step["name"], step["args"]) for step in steps if step["type"] == "tool"]
