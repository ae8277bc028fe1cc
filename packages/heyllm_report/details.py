"""Explains one result that needs attention: what was expected, what came, and whose fault it is."""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from heyllm_core.checks.trajectory import service_line
from heyllm_core.model.attempts import Attempt, Turn
from heyllm_core.model.faults import in_words
from heyllm_core.model.records import Result
from heyllm_core.model.results import case_of, telling_attempt
from heyllm_core.model.status import FailureRecord
from heyllm_core.model.steps import CallStep, ServiceStep, service_calls_in
from heyllm_core.model.triage import Culprit, EvidenceRecord, Triage, TrialName
from heyllm_core.model.turns import Told, turns_with_steps
from heyllm_core.text.display import count, excerpt, show
from heyllm_report import advice
from heyllm_report.standing import note_on
from heyllm_report.terminal import Style

_MOST_DIFF_LINES = 20
_ARMS: dict[TrialName, str] = {
    "oldReplies": "today's app, on the old replies",
    "frozenUnderOldChecks": "the frozen output, under its old checks",
    "frozenUnderNewChecks": "the frozen output, under today's checks",
    "judgedAgain": "the reply that failed, judged again",
    "baseline": "the old version",
    "current": "today's version",
}
_CUT = 400
_TRIALS = {"pass": "passes", "fail": "still fails"}
_MOST_FAILURES = 20


def lines(
    result: Result, style: Style, *, verbose: bool, of_one_case: bool = True
) -> Iterator[str]:
    """What triage found."""
    triage = result["triage"]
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
    yield f"      {style('next:', 'bold')} {style(advice.next_step(result))}"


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
    for key, label in _ARMS.items():
        if tried := evidence.get(key):
            yield f"{label}: {tried['passes']} of {tried['probes']} probes passed"


def location(result: Result) -> str:
    """`file:line`, as a path that opens from the current folder."""
    case = case_of(result)
    shown = []
    for place in (case[key] for key in ("row", "source") if key in case):
        file = place["file"]
        if os.path.exists(full := os.path.join(str(case.get("root", "")), file)):
            file = os.path.relpath(full)
        shown.append(f"{file}:{place['line']}")
    return ", a row of ".join(dict.fromkeys(shown))


def first_failure(result: Result) -> str:
    first = next(iter(result.get("failures", ())), {"path": "", "message": result["status"]})
    return f"{first['path']}: {first['message']}".removeprefix(": ").partition("\n")[0]


def _answer(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else show(value)


@dataclass(frozen=True)
class Details:
    style: Style
    verbose: bool

    def lines(self, result: Result) -> Iterator[str]:
        yield from self.without_cause(result)
        if "triage" in result:
            yield from lines(result, self.style, verbose=self.verbose)

    def without_cause(self, result: Result) -> Iterator[str]:
        style, status = self.style, result["status"]
        label = ", ".join(filter(None, [status, note_on(result)]))
        yield (
            f"{style.mark(status)} {style(result['id'], 'bold')}  "
            f"{style.status(f'[{label}]', status)}  {style(location(result))}"
        ).rstrip()
        if description := case_of(result).get("description"):
            yield f"    {style(description, 'dim')}"
        if "weighed" in result:
            yield f"    {style('gate:', 'dim')} {style(result['weighed']['reason'])}"
        if row := case_of(result).get("row"):
            cells = (f"{name}={self._value(value)}" for name, value in row["vars"].items())
            yield f"    {style('row:', 'dim')} {style(', '.join(cells))}"
        if result.get("replayed"):
            yield f"    {style('its calls were replayed, and the model was not asked', 'dim')}"
        elif result.get("cached"):
            hint = "replayed from the cache; without --changed-only or --resume it runs again"
            yield f"    {style(hint, 'dim')}"
        failures = result.get("failures", [])
        shown = failures if self.verbose else failures[:_MOST_FAILURES]
        for failure in shown:
            yield from self._failure(failure)
        if len(shown) < len(failures):
            yield f"    and {len(failures) - len(shown):,} more; -v shows them"
        yield from self.evidence(telling_attempt(result))

    def _failure(self, failure: FailureRecord) -> Iterator[str]:
        style = self.style
        path = style(failure["path"] + ":", "bold") + " " if failure["path"] else ""
        if "expected" in failure and "actual" in failure:
            yield f"    {path}".rstrip()
            yield f"      expected: {style(failure['expected'], 'green')}"
            yield f"      actual:   {style(failure['actual'], 'red')}"
        else:
            first, _, rest = failure["message"].partition("\n")
            yield f"    {path}{style(first)}"
            yield from style.quote(rest, 6) if rest else ()
        for line in str(failure.get("detail", "")).splitlines():
            yield f"      {style(line)}"

    def evidence(self, attempt: Attempt) -> Iterator[str]:
        """What the model, server or command said."""
        turns = turns_with_steps(attempt)
        is_numbered = "turns" in attempt or len(turns) > 1
        for number, (turn, steps) in enumerate(turns, 1):
            prefix = f"turn {number}, " if is_numbered else ""
            if is_numbered:
                yield from self._text(f"{prefix}user", turn.get("user"))
            for media in turn.get("media", ()):
                label = self.style(f"{prefix}{media['kind']}:", "dim")
                yield f"    {label} {self.style(media['file'])}"
            yield from self._said(turn, steps, prefix)
        for call in service_calls_in(attempt.get("steps", ())):
            yield from self._service(call)
        for key in ("state", "effects"):
            if key in attempt:
                yield f"    {self.style(key + ':', 'dim')} {self.style(self._value(attempt[key]))}"
        yield from self._chain(attempt)
        yield from self.judgments(attempt)
        for name in ("stdout", "stderr"):
            yield from self._text(name, attempt.get(name), from_end=True)

    def judgments(self, attempt: Attempt) -> Iterator[str]:
        style = self.style
        for judgment in attempt.get("judgments", ()):
            yield f"    {style(judgment['name'] + ':', 'dim')}"
            for item in judgment["items"]:
                votes = ", ".join(_answer(vote) for vote in item["votes"])
                score = (
                    f"{_answer(item.get('score'))} (votes: {votes})"
                    if len(item["votes"]) > 1
                    else votes
                )
                about = self._value(item["claim"]) if "claim" in item else item["question"]
                yield f"      {style(item['id'], 'bold')} = {style(score)}  {style(about, 'dim')}"
                if "span" in item:
                    yield f"        {style('quote:', 'dim')} {style(self._value(item['span']))}"
            yield from self._text("reasoning", judgment["reasoning"])

    def _value(self, value: object) -> str:
        return show(value, sys.maxsize if self.verbose else _CUT)

    def _chain(self, attempt: Attempt) -> Iterator[str]:
        style = self.style
        for number, step in enumerate(attempt.get("trace", ()), 1):
            label = style(f"stage {number}, {step['stage']}:", "dim")
            yield f"    {label} {style(self._value(step.get('output')))}"
        for trial in filter(None, [attempt.get("rerun"), *attempt.get("counterfactuals", ())]):
            what = f"with the golden of {trial['stage']}" if "stage" in trial else "plain rerun"
            outcome = _TRIALS.get(trial["status"], "could not be measured")
            why = f" ({excerpt(trial['why'], 160)})" if trial.get("why") else ""
            yield f"    {style(what + ':', 'dim')} {style(outcome + why)}"

    def _said(self, turn: Turn, steps: list[Told], prefix: str) -> Iterator[str]:
        style = self.style
        for step in steps:
            if step["type"] == "model":
                yield from self._text(f"{prefix}reasoning", step.get("reasoning"))
                yield from self._text(f"{prefix}reply", step["text"])
                continue
            if step["type"] == "call":
                yield from self._call(step, prefix)
                continue
            call = f"{style(step['name'])}({style(self._value(step['args']))})"
            yield f"    {style(f'{prefix}called:', 'dim')} {call}"
            if "result" in step:
                yield f"      {style('result:', 'dim')} {style(self._value(step['result']))}"
        if "httpStatus" in turn:
            yield from self._text(f"{prefix}response (HTTP {turn['httpStatus']})", turn.get("text"))

    def _call(self, step: CallStep, prefix: str) -> Iterator[str]:
        style = self.style
        yield f"    {style(f'{prefix}the app asked the model:', 'dim')} {style(step['model'])}"
        asked = step["messages"][-1:] if self.verbose else []
        for label, text in [
            ("system", step["system"] if self.verbose else ""),
            *((message["role"], message["content"]) for message in asked),
            ("answer", step["text"]),
            ("error", step.get("error")),
            ("planted", "fault" in step and "error" not in step and in_words(step["fault"])),
        ]:
            if text:
                yield f"      {style(f'{label}:', 'dim')} {style(self._value(text))}"

    def _service(self, call: ServiceStep) -> Iterator[str]:
        style = self.style
        yield f"    {style('service', 'dim')} {style(service_line(call))}"
        sent = {key: value for key, value in call.items() if key in ("query", "json") and value}
        shown = {"sent": sent, "answer": call.get("text")} if self.verbose else {}
        for label, value in (shown | {"error": call.get("error")}).items():
            if value:
                yield f"      {style(f'{label}:', 'dim')} {style(self._value(value))}"

    def _text(self, label: str, text: object, *, from_end: bool = False) -> Iterator[str]:
        if not isinstance(text, str) or not (text := text.strip("\n")):
            return
        if not self.verbose and len(text) > _CUT:
            label += f" ({_CUT} of {len(text):,} characters; -v shows all)"
            text = excerpt(text, _CUT, around=len(text) if from_end else 0)
        yield f"    {self.style(label + ':', 'dim')}"
        yield from self.style.quote(text, 6)
