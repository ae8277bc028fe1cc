"""Checks the turns of one attempt, and decides whether passing them proved anything.

A reply that is not all there satisfies a check for absence without verifying it:

    the reply                          passes its checks, and they include    outcome
    truncated, refused, out of rounds  a check for absence, reducer or judge  unverified
    ended by a call with no fixture    a check for absence in the text        unverified
    empty                              any check                              unverified
    any of these                       only checks for presence               pass, with a notice

A case that expects `finish: length` or `finish: refused` has said that it knows.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from heyllm_core.matchers.match import match
from heyllm_core.matchers.polarity import forbids, wants_empty
from heyllm_core.providers.types import Finish
from heyllm_core.stream.records import Failure, Record
from heyllm_exec import bodies
from heyllm_exec.llm.dialogue import OUT_OF_ROUNDS
from heyllm_exec.llm.tool_checks import check_tools, malformed_calls


@dataclass
class Findings:
    failures: list[Failure] = field(default_factory=list)
    doubts: list[Failure] = field(default_factory=list)  # checks that passed and proved nothing
    notices: list[str] = field(default_factory=list)


def summarize(turns: list[Record]) -> Record:
    """A whole attempt as its case's `expect` sees it: the last text, and every call."""
    if len(turns) == 1:
        return turns[0]
    return turns[-1] | {
        "toolCalls": [call for turn in turns for call in turn["toolCalls"]],
        "latencyMs": sum(turn["latencyMs"] for turn in turns),
    }


def check_attempt(spec: dict[str, Any], turns: list[Record], *, graded: bool) -> Findings:
    findings = Findings()
    for number, (written, turn) in enumerate(
        zip(spec.get("conversation", ()), turns, strict=False), 1
    ):
        _check(written.get("expect", {}), [turn], f"turn {number}", findings)
    # Checks that are made elsewhere need a whole reply just as much.
    elsewhere = {"state": "expect" in spec.get("dispatch", ()), "satisfies": graded}
    _check(
        {key: None for key in elsewhere if elsewhere[key]} | spec.get("expect", {}),
        turns,
        "",
        findings,
    )
    findings.failures += malformed_calls(summarize(turns)["toolCalls"])
    return findings


def _check(expect: Mapping[str, Any], turns: list[Record], label: str, findings: Findings) -> None:
    if not expect:
        return
    seen = summarize(turns)
    flaw = _flaw(seen)
    failures = [
        replace(failure, message=f"{failure.message} ({flaw})", detail=flaw) if flaw else failure
        for failure in bodies.check_text(expect, "text", seen["text"])
        + bodies.check_json(expect, seen["text"])
    ]
    failures += check_tools(expect, seen["toolCalls"])
    for key in ("finish", "latencyMs"):
        failures += match(expect[key], seen[key], key) if key in expect else []
    doubt = None if failures else _doubt(expect, turns)
    findings.failures += [failure.under(label) if label else failure for failure in failures]
    if doubt:
        findings.doubts.append(doubt.under(label) if label else doubt)
    bears_on_checks = seen["finish"] != Finish.STOP or not expect.keys().isdisjoint(bodies.CHECKS)
    if flaw and bears_on_checks and not _is_foreseen(expect, seen):
        findings.notices.append(f"passed, although {flaw}")


def _flaw(turn: Record) -> str | None:
    reason = f" ({turn['finishReason']})" if turn.get("finishReason") else ""
    if turn["finish"] == Finish.LENGTH:
        return f"the reply was truncated{reason}; raise maxTokens"
    if turn["finish"] == Finish.REFUSED:
        return f"the provider refused or filtered the reply{reason}"
    stalled: str | None = turn.get("stalled")
    return stalled


def _is_foreseen(expect: Mapping[str, Any], turn: Record) -> bool:
    return "finish" in expect and turn["finish"] != Finish.STOP and not forbids(expect["finish"])


def _doubt(expect: Mapping[str, Any], turns: list[Record]) -> Failure | None:
    last = turns[-1]
    empty = not last["text"].strip()
    if "satisfies" in expect and (empty or (_flaw(last) and not _is_foreseen(expect, last))):
        return _unproven("judge", _flaw(last) or "the reply is empty", last)
    if _is_foreseen(expect, last):
        return None
    if empty and wants_empty(expect.get("text")) and last["finish"] == Finish.STOP:
        return None
    flaw = _flaw(last) or ("the reply is empty" if empty else None)
    for key in bodies.CHECKS:
        if flaw and key in expect and (empty or forbids(expect[key])):
            return _unproven(key, flaw, last)
    # That a reducer's state is as it was can be an absence too.
    for key in (key for key in ("notToolCalled", "state", "effects") if key in expect):
        for turn in turns:
            if turn["finish"] != Finish.STOP or _is_blank(turn) or _is_out_of_rounds(turn):
                path = key if key == "notToolCalled" else "dispatch"
                return _unproven(path, _flaw(turn) or "the reply is empty", turn)
    # No answer at all meets any limit on latency, and ends with "stop".
    no_answer = _is_blank(last) or last["finish"] == Finish.REFUSED
    if flaw and no_answer and expect.keys() <= {"latencyMs", "finish"}:
        return _unproven("expect", flaw, last)
    return None


def _is_blank(turn: Record) -> bool:
    return not turn["text"].strip() and not turn["toolCalls"]


def _is_out_of_rounds(turn: Record) -> bool:
    return OUT_OF_ROUNDS in turn.get("stalled", "")


def _unproven(path: str, flaw: str, turn: Record) -> Failure:
    fix = f". If that is right, expect `finish: {turn['finish']}`"
    return Failure(
        path, f"nothing was verified: {flaw}{fix if turn['finish'] != Finish.STOP else ''}"
    )
