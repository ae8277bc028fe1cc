"""The one evaluator: it holds an observation to what a case expects, the same for every kind.

A reply that is not all there satisfies a check for absence without verifying it:

the reply                           the checks that held                       outcome
blank                               any on the reply, or a judge               unverified
JSON without a value, such as {}    only for absence, or a judge               unverified
truncated, refused or stalled       any for absence in the reply, or a judge   unverified
a stream that was not joined        any on the reply, or a judge               unverified
a stream with no marked end         any for absence in the reply, or a judge   unverified
output that is still open           any for absence                            unverified
any turn blank, cut or at maxRounds any that the model meets by doing nothing  unverified
any turn ended at a missing fixture the same, and none that asks for a call    unverified
blank or refused                    only on time, cost, finish                 unverified
truncated, refused or stalled       only for presence                          pass, with a warning

A case may say that it expects no whole reply: by asking for empty text or an empty list, or by
expecting `finish: length`, a status such as 204 or 404, or an exit code other than 0.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from heyllm_core.checks.check import SETTLED_LATER, THROUGH_A_TAP, Aspect, Check, Expect, Remark
from heyllm_core.checks.table import all_checks, require_known
from heyllm_core.matchers.polarity import demands, forbids, wants_empty
from heyllm_core.model.observation import EndedBy, Observation
from heyllm_core.model.status import Failure, Finish
from heyllm_core.suite.templates import mentions
from heyllm_core.text import reasoning
from heyllm_core.text.bodies import says_nothing
from heyllm_core.text.jsontext import as_text
from heyllm_exec import blind_spots

_EMPTY = "the reply is empty"
_HOLLOW = "the reply is empty: its JSON holds no value. If that is right, expect it under `json`"
_FINISHES = {EndedBy.TRUNCATION: Finish.LENGTH, EndedBy.REFUSAL: Finish.REFUSED}
_ONLY_MEASURED = (Aspect.REPLIES, Aspect.MODEL, Aspect.STREAM)
_UNFINISHED = (*_FINISHES, EndedBy.ROUND_LIMIT, EndedBy.UNMARKED)
_ONLY_IN_REASONING = (
    "nothing was verified: it holds only because of text that is marked as reasoning. Keep "
    "reasoning out of the app's answer; or set `thinkTags` on the provider, to true to take "
    "reasoning off the start of an answer, or to false to check it as part of the answer"
)


def _why_unproven(
    checks: Sequence[Check], expect: Expect, seen: Observation, *, graded: bool
) -> Failure | None:
    """Why nothing was verified, if nothing was."""
    if seen.reply is None:
        return None
    if seen.ending.by is EndedBy.OPEN_OUTPUT:
        for check in checks:
            if forbids(expect[check.key]):
                return _unproven(check.key, seen)
    is_judged = graded or any(check.aspect in SETTLED_LATER for check in checks)
    if seen.ending.by is EndedBy.FRAMES and (is_judged or any(c.reads_reply for c in checks)):
        return _unproven(next((c.key for c in checks if c.reads_reply), "judge"), seen)
    if is_judged and not seen.reply.strip():
        return _unproven("judge", seen)
    if _is_excused(checks, expect, seen):
        return None
    on_reply = {check.key: expect[check.key] for check in checks if check.reads_reply}
    if not seen.text.strip() and _wants_empty(on_reply) and seen.ending.by not in _FINISHES:
        return None
    return _about_reply(on_reply, seen, is_judged) or _about_actions(checks, expect, seen)


def deserves_a_warning(checks: Sequence[Check], expect: Expect, seen: Observation) -> bool:
    """Whether a flaw in the reply bears on checks that it passed."""
    if seen.ending.by is EndedBy.OPEN_OUTPUT or _is_excused(checks, expect, seen):
        return False
    return seen.ending.by in _FINISHES or any(check.reads_reply for check in checks)


def _about_reply(on_reply: Expect, seen: Observation, is_judged: bool) -> Failure | None:
    flaw = seen.ending.flaw
    if is_judged and flaw:
        return _unproven("judge", seen)
    for key, spec in on_reply.items():
        if not seen.text.strip() or (flaw and forbids(spec)):
            return _unproven(key, seen)
    if not (on_reply or is_judged) or not says_nothing(seen.reply or ""):
        return None
    if any(map(demands, on_reply.values())) or _wants_empty(on_reply):
        return None
    return Failure(next(iter(on_reply), "judge"), f"nothing was verified: {_HOLLOW}")


def _about_actions(checks: Sequence[Check], expect: Expect, seen: Observation) -> Failure | None:
    for check in checks:
        if not check.holds_by_inaction or not check.holds_by_inaction(expect[check.key]):
            continue
        for turn in seen.turns or [seen]:
            if _did_nothing(turn) or turn.ending.by in _UNFINISHED:
                return _unproven(check.key, turn)
            is_stopped = turn.ending.by is EndedBy.NO_FIXTURE and check.aspect in THROUGH_A_TAP
            if is_stopped and not _asks_for_a_call(expect):
                return _unproven(check.key, turn)
    # No answer at all meets any limit on latency, and ends with "stop".
    if checks and all(check.aspect in _ONLY_MEASURED for check in checks):
        last = seen.turns[-1] if seen.turns else seen
        if _did_nothing(last) or last.ending.by is EndedBy.REFUSAL:
            return _unproven("expect", last)
    return None


def _asks_for_a_call(expect: Expect) -> bool:
    """Then the case is about the model's choice of a tool, and may end where that is made."""
    if expect.keys() & {"toolCalled", "anyToolCalled", "toolArgs"}:
        return True
    specs = [expect[key] for key in expect.keys() & {"toolCalls", "state", "effects"}]
    return any(map(demands, specs)) or mentions(specs, b'"$check":')


def _is_excused(checks: Sequence[Check], expect: Expect, seen: Observation) -> bool:
    return any(check.excuses(expect[check.key], seen) for check in checks if check.excuses)


def _wants_empty(on_reply: Expect) -> bool:
    return any(map(wants_empty, on_reply.values()))


def _did_nothing(turn: Observation) -> bool:
    """A command need not print anything: its exit code shows that it ran to its end."""
    return not turn.text.strip() and not turn.tool_steps and not turn.process


def _unproven(path: str, seen: Observation) -> Failure:
    finish = _FINISHES.get(seen.ending.by)
    fix = f". If that is right, expect `finish: {finish}`" if finish else ""
    return Failure(path, f"nothing was verified: {seen.ending.flaw or _EMPTY}{fix}")


@dataclass
class Findings:
    failures: list[Failure] = field(default_factory=list)
    doubts: list[Failure] = field(default_factory=list)  # checks that held and proved nothing
    remarks: list[Remark] = field(default_factory=list)


def evaluate(expect: Expect, seen: Observation, *, graded: bool = False) -> Findings:
    """`graded` says that a rubric or metrics will be applied to the reply. May raise Unverified."""
    findings = Findings()
    checks, order = _plan(*expect)
    flaw = seen.ending.flaw
    for check in order:
        if check.implied:
            findings.failures += check.implied(expect, seen)
        if check.key not in expect:
            continue
        if check.reads_reply and seen.ending.by is EndedBy.FRAMES:
            continue  # What it wants, or forbids, may be spread over several frames.
        for found in check.run(expect[check.key], seen):
            if isinstance(found, Remark):
                findings.remarks.append(found)
            elif flaw and check.reads_reply:
                message = f"{found.message} ({flaw})"
                findings.failures.append(replace(found, message=message, detail=flaw))
            else:
                findings.failures.append(found)
    findings.failures += seen.failures
    if findings.failures or not (checks or graded):
        return findings
    doubt = _why_unproven(checks, expect, seen, graded=graded)
    doubt = doubt or blind_spots.doubt(checks, expect, seen)
    if doubt := doubt or _resting_on_reasoning(checks, expect, seen):
        findings.doubts.append(doubt)
    elif flaw and deserves_a_warning(checks, expect, seen):
        findings.remarks.append(Remark("warning", f"passed, although {flaw}"))
    return findings


def _resting_on_reasoning(checks: list[Check], expect: Expect, seen: Observation) -> Failure | None:
    """A check that holds only thanks to text between think tags, which may be no answer."""
    answer = reasoning.removed_from(seen.text) if seen.may_hold_reasoning else seen.text
    if answer == seen.text:
        return None
    bare = replace(seen, reply=answer, body=None if seen.body is None else answer, json_text=None)
    for check in (check for check in checks if check.reads_reply):
        written = as_text(expect[check.key])
        # A function sees the tags for itself, and a check that names one is about them.
        if '"$check"' in written or reasoning.has_a_mark(written):
            continue
        if any(isinstance(found, Failure) for found in check.run(expect[check.key], bare)):
            return Failure(check.key, _ONLY_IN_REASONING)
    return None


@functools.lru_cache(maxsize=256)
def _plan(*keys: str) -> tuple[list[Check], list[Check]]:
    """The checks with these keys, and those together with the ones that are always implied."""
    require_known(dict.fromkeys(keys), [*Aspect], ())
    every = all_checks().values()
    return [c for c in every if c.key in keys], [c for c in every if c.key in keys or c.implied]
