"""The one evaluator: it holds an observation to what a case expects."""

import functools
from dataclasses import dataclass, field, replace

from heyllm_core.checks import proof
from heyllm_core.checks.check import Aspect, Check, Expect, Remark
from heyllm_core.checks.table import all_checks, require_known
from heyllm_core.model.failure import Failure
from heyllm_core.model.observation import EndedBy, Observation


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
    if doubt := proof.doubt(checks, expect, seen, graded=graded):
        findings.doubts.append(doubt)
    elif flaw and proof.deserves_a_warning(checks, expect, seen):
        findings.remarks.append(Remark("warning", f"passed, although {flaw}"))
    return findings


@functools.lru_cache(maxsize=256)
def _plan(*keys: str) -> tuple[list[Check], list[Check]]:
    """The checks with these keys, and those together with the ones that are always implied."""
    require_known(dict.fromkeys(keys), [*Aspect], ())
    every = all_checks().values()
    return [c for c in every if c.key in keys], [c for c in every if c.key in keys or c.implied]
