"""Gathers new baselines during a run, and writes them once the stream has proved complete."""

from pathlib import Path
from typing import cast

from heyllm_core import kinds
from heyllm_core.identity.project_files import files_by_role
from heyllm_core.identity.setup import masked_settings_key, setup_hash
from heyllm_core.model.attempts import Attempt
from heyllm_core.model.records import Result
from heyllm_core.model.results import scores_of
from heyllm_core.model.status import Status
from heyllm_core.model.turns import frozen_turns
from heyllm_core.model.values import JsonObject
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_core.store.baselines import Baselines
from heyllm_core.store.cache import keeps_outputs
from heyllm_core.text.display import count


class Freezer:
    def __init__(self) -> None:
        self._stores: dict[Path, Baselines] = {}
        self._new: list[tuple[Baselines, JsonObject]] = []
        self._unchanged = self._cached = 0

    def consider(
        self, result: Result, environment: CaseEnvironment, setup: JsonObject, *, freeze: bool
    ) -> None:
        if environment.root not in self._stores:
            self._stores[environment.root] = Baselines(environment.root / ".heyllm")
        store = self._stores[environment.root]
        # Read on every run, so that a damaged baseline is found before it is needed.
        old = store.get(result["id"])
        if not freeze or result["status"] != Status.PASS:
            return
        passed = [a for a in result.get("attempts", ()) if a.get("status") == Status.PASS]
        if result.get("resumed"):  # It passed live, in the run that this one completes.
            passed = passed or [cast(Attempt, scores_of(result))]
        elif result.get("cached") or not passed or passed[0].get("cached"):
            self._cached += 1
            return
        new = setup | {key: value for key, value in passed[0].items() if key in ("score", "model")}
        if files := files_by_role(environment):
            new["files"] = files
        if keeps_outputs(environment.case) and result.get("attempts"):
            new["output"] = frozen_turns(passed[0])
            if kinds.of(environment.case).calls_server:  # Its answers can only be judged again.
                new["briefs"] = passed[0].get("briefs", [])
        if masked := masked_settings_key(environment):
            new["masked"] = masked
        if old and _essence(old, result) == _essence(new, result):
            self._unchanged += 1
        else:
            self._new.append((store, store.pack(new)))

    def commit(self) -> str:
        """Write the baselines, and say what was done."""
        for store, packed in self._new:
            store.put(packed)
        said = f"{count(len(self._new), 'baseline')} written, {self._unchanged:,} unchanged"
        if self._cached:
            cached = count(self._cached, "cached case")
            said += f"; {cached} left alone, since only a live pass counts"
        return said


def _essence(baseline: JsonObject, result: Result) -> tuple[object, ...]:
    """All but the output's text and `files`, which differ without the case having changed."""
    setup = setup_hash(baseline, result["resolved"])
    return setup, "output" in baseline, *map(baseline.get, ("score", "model", "npm", "masked"))
