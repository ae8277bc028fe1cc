"""What `--failed` and `--resume` select, from the local store."""

from pathlib import Path

from heyllm_core.errors import Refusal
from heyllm_core.model.cases import ShardNumber
from heyllm_core.model.status import RED, Status
from heyllm_core.store import runs
from heyllm_core.store.history import History
from heyllm_core.store.local import store_at
from heyllm_core.text.display import count
from heyllm_lint.model import Suite
from heyllm_lint.selection import Selection


def failed(suites: list[Suite]) -> list[str]:
    """Its reds, with the cases whose saved values they need."""
    statuses: dict[str, str] = {}
    for root in _roots(suites):
        if (began := runs.start_of_last(store_at(root))) is not None:
            statuses |= History(store_at(root)).statuses_since(began)
    wanted = {case for case, status in statuses.items() if status in RED}
    cases = [case for suite in suites for case in suite.cases]
    for case in (case for case in reversed(cases) if case.id in wanted):
        wanted.update(case.needs.values())
    if not (ids := [case.id for case in cases if case.id in wanted]):
        why = "the last run had no red case" if statuses else "no run is on record here"
        if unverified := list(statuses.values()).count(Status.UNVERIFIED):
            why += f"; for its {count(unverified, 'unverified case')}, use --resume"
        raise Refusal(f"--failed selects nothing: {why}")
    return ids


def resumed(
    selection: Selection, suites: list[Suite], shard: ShardNumber | None
) -> Selection | None:
    """That of the last unfinished run, unless flags give another. None if there is no such run."""
    found = (runs.last_unfinished(store_at(root), runs.lane_of(shard)) for root in _roots(suites))
    if (run := next(filter(None, found), None)) is None:
        return None
    return selection if selection.record() else selection.like(run.selection)


def why_none(suites: list[Suite]) -> str:
    if any(runs.start_of_last(store_at(root)) for root in _roots(suites)):
        return "the last run finished, and nothing is left to resume"
    return "there is no run to resume"


def _roots(suites: list[Suite]) -> list[Path]:
    return list(dict.fromkeys(suite.root for suite in suites))
