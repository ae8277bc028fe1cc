"""Gathers new baselines during a run, and writes them once the stream has proved complete."""

from pathlib import Path
from typing import cast

from heyllm_core import kinds, statistics
from heyllm_core.identity.requests import in_step, without_ids
from heyllm_core.identity.setup import setup_hash
from heyllm_core.model.attempts import Attempt
from heyllm_core.model.calls import named_parts
from heyllm_core.model.records import Result
from heyllm_core.model.results import is_live, layer_of, scores_of, tally_of, telling_attempt
from heyllm_core.model.status import Status
from heyllm_core.model.steps import calls_in
from heyllm_core.model.values import JsonObject
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_core.statistics import Tally
from heyllm_core.store.baselines import Misses, counts_of, usual_of
from heyllm_core.store.record import ProjectRecord, baseline_of, miss_of
from heyllm_core.text.display import count

_SURELY_LOWER = 0.01  # a p-value


class Freezer:
    def __init__(self) -> None:
        self._stores: dict[Path, ProjectRecord] = {}
        self._new: list[tuple[ProjectRecord, JsonObject]] = []
        self._new_misses: list[tuple[ProjectRecord, JsonObject]] = []
        self._unchanged = self._cached = 0
        self._then_and_now: list[tuple[Tally, Tally]] = []

    def read(self, result: Result, environment: CaseEnvironment) -> JsonObject | None:
        """The case's baseline. Every run reads it, so that damage is found before it matters."""
        if environment.root not in self._stores:
            self._stores[environment.root] = ProjectRecord(environment.root)
        return self._stores[environment.root].baselines.get(result["id"])

    def consider(self, result: Result, environment: CaseEnvironment, setup: JsonObject) -> None:
        old, store = self.read(result, environment), self._stores[environment.root]
        recorded = store.misses.get(result["id"]) or old
        if recorded and (usual := usual_of(recorded)) and is_live(result):
            self._then_and_now.append((usual, tally_of(result)))
        if result["status"] == Status.PASS:
            self._consider_pass(result, environment, setup, store, old)
        elif result["status"] == Status.FAIL and is_live(result) and any(tally_of(result)):
            miss = miss_of(setup, telling_attempt(result), result, environment)
            if not _first_of({"setup": miss["setup"], **_served(miss)}, result, old, store.misses):
                miss |= _still_accepted(setup, result, environment, store)
                self._new_misses.append((store, miss | {"usual": counts_of(tally_of(result))}))

    def _consider_pass(
        self,
        result: Result,
        environment: CaseEnvironment,
        setup: JsonObject,
        store: ProjectRecord,
        old: JsonObject | None,
    ) -> None:
        passed = [a for a in result.get("attempts", ()) if a.get("status") == Status.PASS]
        if result.get("resumed"):  # It passed live, in the run that this one completes.
            passed = passed or [cast(Attempt, scores_of(result))]
        elif result.get("cached") or not passed or passed[0].get("cached"):
            self._cached += 1
            return
        new = baseline_of(setup, passed[0], result, environment)
        is_same = old and _essence(old, result) == _essence(new, result)
        if old and is_same and _asks_the_same(old, passed[0], result):
            self._unchanged += 1
            return
        # Only a version's first recording is a fair sample: a later one was made because it passed.
        if first := _first_of(_version(new, result), result, old, store.misses):
            new |= {"usual": first["usual"]} if "usual" in first else {}
        elif sum(tally_of(result)):
            new["usual"] = counts_of(tally_of(result))
        new |= _still_accepted(setup, result, environment, store)
        self._new.append((store, store.baselines.shared.pack(new)))

    def warning(self) -> str | None:
        """Once it is recorded, a lower rate is the usual one, and triage calls its reds flaky."""
        pairs = self._then_and_now
        was, now = (statistics.pass_rate(pair[side] for pair in pairs) for side in (0, 1))
        if not (self._new and was and now) or statistics.paired_test(pairs) >= _SURELY_LOWER:
            return None
        return (
            f"the new baselines hold a fall from {was.value:.0%} to {now.value:.0%}, which triage "
            "will take for the usual rate; unless you accept it, restore .heyllm from git"
        )

    def commit(self) -> str:
        """Write the baselines, and say what was done."""
        # The misses go first, so that a kill cannot leave the passes looking like the whole run.
        for store, miss in self._new_misses if self._new else ():
            store.misses.put(miss)
        for store, packed in self._new:
            store.put_baseline(packed)
        said = f"{count(len(self._new), 'baseline')} written, {self._unchanged:,} unchanged"
        if self._new and self._new_misses:
            said += f"; {count(len(self._new_misses), 'miss', 'misses')} noted"
        if self._cached:
            cached = count(self._cached, "cached case")
            said += f"; {cached} left alone, since only a live pass counts"
        return said


def _served(holder: Attempt | JsonObject) -> JsonObject:
    return {key: value for key, value in holder.items() if key in ("model", "app")}


def _still_accepted(
    setup: JsonObject, result: Result, environment: CaseEnvironment, store: ProjectRecord
) -> JsonObject:
    """One run is too little to replace the counts that `heyllm record` took for the gate."""
    entry = store.entry(setup, result["resolved"], environment)
    same = entry if entry and entry.has_same_checks else None
    if same and same.accepted:
        return {"accepted": same.accepted}
    if "weighed" not in result or "excused" in result or not layer_of(result).get("recorded"):
        return {}
    # A red that blocks must not become a known one unless it is accepted.
    if same:
        return {"accepted": same.held.get("usual", counts_of((1, 0)))}
    return {"checks": "not accepted"}


def _asks_the_same(old: JsonObject, attempt: Attempt, result: Result) -> bool:
    """What a tool or a search gives may have changed, though no file has."""
    spec = result["resolved"]
    if kinds.of(result["case"]).simulation(spec):
        return True
    then, now = calls_in(old.get("calls", ())), calls_in(attempt.get("steps", ()))
    return all(
        without_ids(named_parts(then[one]), spec) == without_ids(named_parts(now[other]), spec)
        for one, other in in_step(then, now)
    )


def _version(baseline: JsonObject, result: Result) -> JsonObject:
    """What a usual rate belongs to: one setup, on one served model and one version of an app."""
    return {"setup": setup_hash(baseline, result["resolved"]), **_served(baseline)}


def _first_of(
    version: JsonObject, result: Result, old: JsonObject | None, misses: Misses
) -> JsonObject | None:
    """The baseline or the miss that has already recorded this version."""
    if old and _version(old, result) == version:
        return old
    miss = misses.get(result["id"])
    return miss if miss and {"setup": miss["setup"], **_served(miss)} == version else None


def _essence(baseline: JsonObject, result: Result) -> tuple[object, ...]:
    """All but the output's text, `usual` and `files`, which differ though the case has not."""
    setup = setup_hash(baseline, result["resolved"])
    held = [part in baseline for part in ("output", "calls")]
    return (
        setup,
        held,
        *map(baseline.get, ("score", "model", "app", "npm", "masked", "startedWith")),
    )
