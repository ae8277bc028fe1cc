"""What is left to ask of a red with a simulated user, once its frozen turns have been replayed.

the frozen turns    the turns of this run            verdict
fail                                                 as for any case
pass                fail only in today's version     your-change
pass                fail in every version            the talk changed, and not the subject
pass                pass at times                    flaky
"""

from functools import partial

from heyllm_core.probing.inference import Cause
from heyllm_core.store import snapshots
from heyllm_core.text.display import some
from heyllm_triage.findings import Finding
from heyllm_triage.standing import Standing
from heyllm_triage.trials import Trials

_STILL_PASSES = "the subject still passes the frozen turns"
_NEW_TALK = Finding(
    "inconclusive",
    f"{_STILL_PASSES}, but the simulated user said something new, which it steadily fails; make "
    "that talk a case of its own",
)
_NOT_FROZEN = Finding(
    "inconclusive",
    "it steadily fails what the simulated user said, and no earlier turns are frozen to tell "
    "whether the subject or the simulator changed",
)


def weigh(finding: Finding, standing: Standing, trials: Trials) -> Finding:
    reference = standing.reference
    if not standing.said_then or reference is None:
        return _NOT_FROZEN if finding.verdict == "model-drift" else finding
    if finding.verdict != "flaky" or standing.said == standing.said_then:
        return finding
    changes = standing.changes(judged=standing.has_judge)
    edits, today = standing.edits(reference, changes), standing.today.saying(standing.said)
    can_run_old = edits and standing.has_old_code(reference, changes)
    old = standing.old(reference).saying(standing.said) if can_run_old else None
    trials.start_afresh()
    cause = trials.cause([(1, 0)], (0, 1), today, old)
    if cause is Cause.CHANCE:
        return finding._replace(reason="it passes the frozen turns, and those of this run at times")
    if cause is Cause.EDIT and old:
        reason = f"only the old version passes what the simulated user said; changed: {some(edits)}"
        versions = partial(standing.versions, old, today, changes)
        return Finding("your-change", reason, versions=versions)
    differences = snapshots.differences(reference.setup, standing.setup)
    own = {k: v for k, v in differences.items() if k in ("inputs.simulate", "providers.simulator")}
    if not own or (edits and not old):
        return _NEW_TALK
    trials.evidence["changes"] = own
    return Finding("config-changed", f"the simulated user changed, and {_STILL_PASSES}")
