"""Freezes calls and judgments for the record: those of a run that passes, if the case can pass."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import NamedTuple

from heyllm_core.cli.filters import FilterOptions
from heyllm_core.experiments.engine import Engine
from heyllm_core.kinds.unseen import is_an_app
from heyllm_core.model.cases import Case, has_grader, is_tapped, subject_of
from heyllm_core.model.status import RED, Status
from heyllm_core.store import files
from heyllm_core.store.files import CaseFiles
from heyllm_core.store.frozen import FrozenCalls, Judgments
from heyllm_core.store.record import ProjectRecord
from heyllm_gate.members import fails_steadily
from heyllm_gate.recording.candidates import Candidate

_MOST_TRIES = 12


class Wanted(NamedTuple):
    calls: bool
    judgments: bool

    def options(self, options: FilterOptions) -> FilterOptions:
        calls, judgments = ("update" if is_wanted else None for is_wanted in self)
        return replace(options, calls=calls, judgments=judgments, freeze=True)


def plan(
    candidates: Sequence[Candidate], measured: Collection[Candidate], options: FilterOptions
) -> dict[Wanted, list[Candidate]]:
    """The cases that were measured, and those that lack what their layer keeps."""
    found: dict[Wanted, list[Candidate]] = defaultdict(list)
    of_layers: dict[str, Wanted] = {}
    for each in candidates:
        case, (calls, judgments) = each.environment.case, _files_of(each)
        if each.case.layer not in of_layers:
            keeps = _keeps(calls, options.calls, case), _keeps(judgments, options.judgments, case)
            of_layers[each.case.layer] = Wanted(*keeps)
        wanted, subject = of_layers[each.case.layer], subject_of(case)
        has_calls = is_tapped(case) or (subject is not None and not is_an_app(subject))
        needed: list[CaseFiles] = [calls] if wanted.calls and has_calls else []
        if wanted.judgments and has_grader(case) and (each in measured or not each.case.is_a_miss):
            needed.append(judgments)
        if any(each in measured or not kept.path_of(case["id"]).exists() for kept in needed):
            found[wanted].append(each)
    return found


def _keeps(kept: CaseFiles, flag: str | None, case: Case) -> bool:
    """A layer that has none yet follows the rest of the project when it is first recorded."""
    if flag:
        return flag == "update"
    is_new = not case["layer"].get("recorded", True)
    return any(kept.path_of(case["id"]).parent.glob("*.json")) or (is_new and bool(kept.paths()))


def _files_of(each: Candidate) -> tuple[FrozenCalls, Judgments]:
    store = each.environment.root / ".heyllm"
    return FrozenCalls(store), Judgments(store)


def freeze(
    candidates: Sequence[Candidate], measured: Collection[Candidate], wanted: Wanted, engine: Engine
) -> dict[str, str]:
    """Returns why some could not be frozen, by id. Those keep what they had."""
    paths = {
        each: [kept.path_of(each.case.id) for kept in compress(_files_of(each), wanted)]
        for each in candidates
    }
    before = {path: path.read_bytes() for own in paths.values() for path in own if path.exists()}
    try:
        for path in (path for each in candidates if each in measured for path in paths[each]):
            path.unlink(missing_ok=True)  # After a drift, the old answers would only be replayed.
        problems = _until_they_pass(paths, engine)
    except BaseException:
        problems = {each.case.id: "" for each in candidates}
        raise
    finally:
        for path in (
            path for each in candidates if each.case.id in problems for path in paths[each]
        ):
            path.unlink(missing_ok=True)
            if path in before:
                files.replace(path, before[path])
    return problems


def _until_they_pass(paths: Mapping[Candidate, Sequence[Path]], engine: Engine) -> dict[str, str]:
    candidates, problems = list(paths), {}
    for number in range(1, _MOST_TRIES + 1):
        results = engine.results_of([_whole_run(each) for each in candidates])
        again = []
        for each, result in zip(candidates, results, strict=True):
            if result["status"] == Status.PASS:
                continue
            if result["status"] not in RED:
                problems[each.case.id] = result["failures"][0]["message"]
            elif number < _MOST_TRIES and not _is_a_known_red(each):
                again.append(each)
            else:
                _note_that_it_is_red(each)
        for path in (path for each in again for path in paths[each]):
            path.unlink(missing_ok=True)
        candidates = again
    return problems


def _whole_run(each: Candidate) -> Case:
    """With its `repeat`, since a frozen run makes that many attempts."""
    assert each.case.probe
    record = each.case.probe.record()
    if "resolved" in record:
        return record | {"resolved": each.result["resolved"]}
    return record | {"spec": each.environment.case["spec"]}


def _is_a_known_red(each: Candidate) -> bool:
    return fails_steadily(each.measured if sum(each.measured) else each.case.member.recorded)


def _note_that_it_is_red(each: Candidate) -> None:
    record = ProjectRecord(each.environment.root)  # as it is now that it has been written
    entry = record.entry(each.setup, each.result["resolved"], each.environment)
    if entry and entry.accepted:
        accepted = entry.accepted | {"frozenRed": True}
        record.put_accepted(each.case.id, accepted, is_a_miss=entry.is_a_miss)
