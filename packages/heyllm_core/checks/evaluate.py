"""The one evaluator: it holds an observation to what a case expects."""

import functools
from dataclasses import dataclass, field, replace

from heyllm_core.checks import blind_spots, proof
from heyllm_core.checks.check import Aspect, Check, Expect, Remark
from heyllm_core.checks.table import all_checks, require_known
from heyllm_core.model.failure import Failure
from heyllm_core.model.observation import EndedBy, Observation
from heyllm_core.text import reasoning
from heyllm_core.text.jsontext import as_text

_ONLY_IN_REASONING = (
    "nothing was verified: it holds only because of text that is marked as reasoning. Keep "
    "reasoning out of the app's answer; or set `thinkTags` on the provider, to true to take "
    "reasoning off the start of an answer, or to false to check it as part of the answer"
)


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
    doubt = proof.doubt(checks, expect, seen, graded=graded)
    doubt = doubt or blind_spots.doubt(checks, expect, seen)
    if doubt := doubt or _resting_on_reasoning(checks, expect, seen):
        findings.doubts.append(doubt)
    elif flaw and proof.deserves_a_warning(checks, expect, seen):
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
