"""Shows a result's triage: the verdict, its evidence, and what to do next."""

from collections.abc import Iterator

from heyllm_core.model.triage import Culprit, EvidenceRecord, Triage, TrialName
from heyllm_core.text.display import count, excerpt
from heyllm_report.terminal import Style

_MOST_DIFF_LINES = 20
_NEXT = {
    "flaky": "make the prompt firmer",
    "your-change": "fix or revert the change; once it passes, run with --update-baseline",
    "model-drift": "pin an earlier model version, or adapt the prompt to this one",
    "judge-drift": "pin the judge's version, or give the item `rules`; the subject is not at fault",
    "config-changed": "restore the old setting, or adapt the case and run with --update-baseline",
    "no-snapshot": "run `heyllm run --update-baseline` while it passes, or point "
    "settings.triage.gitRef at a commit where it did",
    "inconclusive": "remove that obstacle, and triage again",
}
_TRIALS: dict[TrialName, str] = {
    "oldReplies": "today's app, on the old replies",
    "frozenUnderOldChecks": "the frozen output, under its old checks",
    "frozenUnderNewChecks": "the frozen output, under today's checks",
    "baseline": "the old version",
    "current": "today's version",
}


def lines(
    triage: Triage, style: Style, *, verbose: bool, of_one_case: bool = True
) -> Iterator[str]:
    evidence, verdict = triage["evidence"], triage["verdict"]
    headline = style(verdict.upper(), "bold", "yellow")
    said = f"({triage['confidence']} confidence): {triage['reason']}"
    yield f"    {headline} {style(said)}"
    for fact in facts(evidence) if of_one_case else shared_facts(evidence):
        yield f"      {style(fact)}"
    if "culprit" in triage:
        yield f"      {style(finding(triage['culprit']), 'bold')}"
    for title, diff in diffs(triage):
        yield f"      {style(f'{title}:', 'dim')}"
        for line in diff if verbose else diff[:_MOST_DIFF_LINES]:
            color = {"-": "red", "+": "green"}.get(line[:1], "dim")
            yield f"        {style(line if verbose else excerpt(line, 400), color)}"
        if not verbose and len(diff) > _MOST_DIFF_LINES:
            yield f"        and {len(diff) - _MOST_DIFF_LINES:,} more lines; -v shows them"
    yield f"      {style('next:', 'bold')} {style(next_step(triage))}"


def finding(culprit: Culprit) -> str:
    label = "culprit" if culprit["status"] in ("confirmed", "further-cause") else "narrowed to"
    share = f"{len(culprit['edits']):,} of {count(culprit['of'], 'edit')}"
    return f"{label}: {share}; {culprit['reason']}"


def diffs(triage: Triage) -> Iterator[tuple[str, list[str]]]:
    """The guilty edits if they are known, and else all that changed; each under its title."""
    if "culprit" not in triage:
        for name, diff in triage["evidence"].get("changes", {}).items():
            yield f"{name} changed", [t for t in map(str, diff) if t.strip() and t[:2] != "@@"]
        return
    for edit in triage["culprit"]["edits"]:
        place = ":".join(str(edit[key]) for key in ("file", "line") if key in edit)
        name = f"call {edit['call']}: {edit['part']}" if "call" in edit else edit["part"]
        part = name + (f", line {edit['textLine']}" if "textLine" in edit else "")
        changed = [*(f"-{t}" for t in edit["removed"]), *(f"+{t}" for t in edit["added"])]
        title = f"{place} ({name})" if "line" in edit else f"{part} ({place})"
        yield title.removesuffix(" ()"), changed


def next_step(triage: Triage) -> str:
    advice, evidence = _NEXT.get(triage["verdict"], ""), triage["evidence"]
    if "repeat" not in evidence:
        return advice
    setting = f"repeat: {evidence['repeat']}, passRate: {evidence.get('passRate')}"
    return f"{advice}, or accept it with {setting}"


def shared_facts(evidence: EvidenceRecord) -> Iterator[str]:
    if "against" in evidence and not evidence.get("changes"):
        # An app's code may have changed, and only what is sent and checked is compared.
        yield f"no request or check has changed since {evidence['against']}"
    if (served := evidence.get("servedModel")) and served["was"] != served["now"]:
        yield f"the served model moved from {served['was']} to {served['now']}"


def facts(evidence: EvidenceRecord) -> Iterator[str]:
    yield from shared_facts(evidence)
    if record := evidence.get("record"):
        yield f"earlier runs: {record['passes']} of {record['attempts']} attempts passed"
    elif (usual := evidence.get("usual")) and (usual["passes"], usual["attempts"]) != (1, 1):
        yield f"when first recorded: {usual['passes']} of {usual['attempts']} attempts passed"
    for key, label in _TRIALS.items():
        if tried := evidence.get(key):
            yield f"{label}: {tried['passes']} of {tried['probes']} probes passed"
