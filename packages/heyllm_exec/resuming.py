"""`--resume` for the cases that ask no model: their whole result is kept, and given again.

Static and dispatch cases cost nothing and read files, so they always run. So does a case whose
saved values an unfinished case needs, since a token may have expired.
"""

import contextlib
from collections.abc import Sequence

from heyllm_core import kinds
from heyllm_core.errors import CaseError
from heyllm_core.identity.machine import last_ignored_change
from heyllm_core.identity.project_files import file_dates
from heyllm_core.identity.runs import result_key
from heyllm_core.kinds.repeating import saves_values
from heyllm_core.model.records import Result
from heyllm_core.model.results import outage_status_in
from heyllm_core.model.status import Status
from heyllm_core.model.usage import Usage
from heyllm_core.stream import writer
from heyllm_core.suite.templates import strings
from heyllm_exec.context import Context
from heyllm_exec.filling import read_file

_SLOT = "result"


def applies_to(context: Context) -> bool:
    case, options = context.case, context.session.options
    if not context.kind.keeps_whole_result(case["spec"]):
        return False
    if options.for_record and not (options.freeze or context.given.keys() & {"dryRun", "steering"}):
        # A probe cannot wait to see whether a later case needs the values that it saves.
        return context.policy.since is not None and not ("needs" in case or saves_values(case))
    return not options.keeps_no_state


def keep(context: Context, result: Result, fingerprint: str | None) -> None:
    """`fingerprint` is from before the case ran, since a file may be edited while it runs.

    A command that left a server running must run again, for the layers that use it.
    """
    if writer.stdout.is_sealed:  # we are stopping, and may have killed its command ourselves
        return
    if result["status"] == Status.UNVERIFIED or context.left_running or outage_status_in(result):
        context.journal.forget(_SLOT)
        return
    if not context.policy.keeps_outputs:
        if result["status"] != Status.PASS:
            context.journal.forget(_SLOT)
            return
        result = result | {"attempts": []}
    if fingerprint:
        kept = result.copy()
        del kept["case"]
        context.journal.put(_SLOT, fingerprint, writer.encode(kept))


def finished(contexts: Sequence[Context]) -> dict[str, Result]:
    """The results that stand, by id, of these cases of one layer."""
    results: dict[str, Result] = {}
    changed: set[str] = set()
    for context in contexts:
        case, fingerprint = context.case, fingerprint_of(context)
        # A file that is newer than the result was not seen by it.
        last_change = max(
            file_dates(context.environment, _run_began(context)).last_change,
            last_ignored_change(context.environment),
        )
        stored = fingerprint and context.journal.get(_SLOT, fingerprint, last_change)
        if stored and changed.isdisjoint(case.get("needs", {}).values()):
            own = {"tags": case.get("tags", []), "case": case}
            results[case["id"]] = (
                stored | own | {"cached": True, "resumed": True, "usage": Usage().record()}
            )
        else:
            changed.add(case["id"])
    any_runs = False
    for context in reversed(contexts):
        case = context.case
        # Only a secret that was saved in this process is masked when a later answer echoes it.
        if any_runs and any(map(context.is_secret, kinds.of(case).saved_names(case["spec"]))):
            results.pop(case["id"], None)
        if case["id"] not in results:
            any_runs = True
            for saver in case.get("needs", {}).values():
                results.pop(saver, None)
    return results


def fingerprint_of(context: Context) -> str | None:
    """None if only running a command could tell whether the case has changed."""
    found = (context.kind.ref_at(path, text) for path, text in strings(context.case["spec"]))
    refs = [ref for ref in found if ref]
    if any(ref.scheme == "exec" for ref in refs):
        return None
    with contextlib.suppress(CaseError):
        files = [read_file(context.folder / ref.target) for ref in refs]
        return result_key(context.environment, files, context.earlier_commands, _run_began(context))
    return None


def _run_began(context: Context) -> float:
    return context.policy.since or context.session.started_at
