"""Freezes calls and judgments for the record: those of a run that passes, if the case can pass.

The probes freeze into a folder of their own. From there it goes into the record with all the rest.
"""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import NamedTuple, cast

from heyllm_core.cli.filters import FilterOptions
from heyllm_core.experiments.engine import Engine
from heyllm_core.kinds.unseen import is_an_app
from heyllm_core.model.calls import START_UP
from heyllm_core.model.cases import Case, Given, has_grader, is_tapped, subject_of
from heyllm_core.model.recorded import CALLS, JUDGMENTS
from heyllm_core.model.status import RED, Status
from heyllm_core.store.local import local_folder
from heyllm_core.store.record import Record
from heyllm_gate.members import fails_steadily
from heyllm_gate.recording.candidates import Candidate

_MOST_TRIES = 12
_KINDS = CALLS, JUDGMENTS


class Wanted(NamedTuple):
    calls: bool
    judgments: bool

    def options(self, options: FilterOptions, folder: str) -> FilterOptions:
        calls, judgments = ("update" if is_wanted else None for is_wanted in self)
        return replace(options, calls=calls, judgments=judgments, freeze=folder)


def plan(
    candidates: Sequence[Candidate], measured: Collection[Candidate], options: FilterOptions
) -> dict[Wanted, list[Candidate]]:
    """The cases that were measured, and those with none or two of what their layer keeps."""
    found: dict[Wanted, list[Candidate]] = defaultdict(list)
    of_layers: dict[str, Wanted] = {}
    for each in candidates:
        case = each.environment.case
        if each.case.layer not in of_layers:
            keeps = _keeps(CALLS, options.calls, each), _keeps(JUDGMENTS, options.judgments, each)
            of_layers[each.case.layer] = Wanted(*keeps)
        wanted, subject = of_layers[each.case.layer], subject_of(case)
        has_calls = is_tapped(case) or (subject is not None and not is_an_app(subject))
        needed = [CALLS] if wanted.calls and has_calls else []
        if (
            wanted.judgments
            and has_grader(case)
            and (each in measured or not each.case.never_passed)
        ):
            needed.append(JUDGMENTS)
        if any(each in measured or len(each.record.versions(k, case["id"])) != 1 for k in needed):
            found[wanted].append(each)
    return found


def _keeps(kind: str, flag: str | None, each: Candidate) -> bool:
    """A layer that has none yet follows the rest of the project when it is first recorded."""
    if flag:
        return flag == "update"
    is_new = not each.environment.case["layer"].get("recorded", True)
    return each.record.has_any(kind, "" if is_new else each.case.layer)


def freeze(
    candidates: Sequence[Candidate],
    wanted: Wanted,
    options: FilterOptions,
    start: Callable[[FilterOptions], Engine],
    close: Callable[[Engine], None],
) -> dict[str, str]:
    """Returns why some could not be frozen, by id. Those keep what they had."""
    local = local_folder(candidates[0].case.root)
    with tempfile.TemporaryDirectory(prefix="frozen-", dir=local) as folder:
        engine = start(wanted.options(options, folder))
        try:
            problems = _until_they_pass(candidates, engine)
        finally:
            close(engine)
        frozen = Record(Path(folder))
        for each in (each for each in candidates if each.case.id not in problems):
            for kind in compress(_KINDS, wanted):
                _take(kind, each.case.id, frozen, each)
        for each in {each.case.layer: each for each in candidates}.values():
            if wanted.calls and is_tapped(each.environment.case):
                _take(CALLS, f"{each.case.layer}/{START_UP}", frozen, each)
    return problems


def _take(kind: str, case_id: str, frozen: Record, each: Candidate) -> None:
    value = next((version.value for version in frozen.versions(kind, case_id)), None)
    each.record.put(kind, case_id, value, each.environment.case)


def _until_they_pass(candidates: Sequence[Candidate], engine: Engine) -> dict[str, str]:
    problems = {}
    for number in range(1, _MOST_TRIES + 1):
        runs = [_whole_run(each, number) for each in candidates]
        again = []
        for each, result in zip(
            candidates, engine.results_of(runs, keep_their_ids=True), strict=True
        ):
            if result["status"] == Status.PASS:
                each.note_frozen(is_red=False)
            elif result["status"] not in RED:
                problems[each.case.id] = result["failures"][0]["message"]
            elif number < _MOST_TRIES and not _is_a_known_red(each):
                again.append(each)
            else:
                each.note_frozen(is_red=True)
        candidates = again
    return problems


def _whole_run(each: Candidate, number: int) -> Case:
    """With its `repeat`, since a frozen run makes that many attempts.

    The first try takes the id of the probe that is being recorded, and so replays what that paid
    for. The calls of a baseline are then the frozen ones, and are stored once.
    """
    assert each.case.probe
    record, case_id = each.case.probe.record(), each.case.id
    if "resolved" in record:
        record |= {"resolved": each.result["resolved"]}
    else:
        record |= {"spec": each.environment.case["spec"]}
    # After a drift, the old answers would only be replayed.
    given: Given = {"freezesAnew": each.new_entry is not None or number > 1}
    if baseline := (each.new_entry or {}).get("baseline"):
        given["baseline"] = {key: baseline[key] for key in ("score", "checks") if key in baseline}
    own_id = each.recorded_probe if number == 1 and each.new_entry else None
    return cast(
        Case, {**record, **given, "id": own_id or f"{case_id}#frozen {number}", "probeOf": case_id}
    )


def _is_a_known_red(each: Candidate) -> bool:
    return fails_steadily(each.measured if sum(each.measured) else each.case.member.recorded)
