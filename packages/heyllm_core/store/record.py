"""The record: a baseline for each case that passed when it was recorded, and else a miss.

Both hold `usual`, the counts of the version that they describe. `heyllm record` adds `accepted`,
the counts that the gate holds the case to. Those stay through an edit that is not shown to matter,
so that small falls add up against them.
"""

from pathlib import Path
from typing import NamedTuple

from heyllm_core import kinds
from heyllm_core.identity.project_files import files_by_role, files_hash
from heyllm_core.identity.requests import outline_of, without_ids
from heyllm_core.identity.setup import (
    checks_hash,
    masked_settings_key,
    setup_hash,
    surroundings_key,
)
from heyllm_core.model.attempts import Attempt
from heyllm_core.model.cases import is_tapped
from heyllm_core.model.records import Result
from heyllm_core.model.steps import calls_in
from heyllm_core.model.turns import frozen_turns
from heyllm_core.model.values import JsonObject, Spec
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_core.store import baselines, files
from heyllm_core.store.baselines import Accepted, Baselines, Misses
from heyllm_core.store.cache import keeps_outputs
from heyllm_core.store.media import MediaStore
from heyllm_core.suite.templates import mentions
from heyllm_core.text import secrets
from heyllm_core.text.jsontext import digest


class Entry(NamedTuple):
    """What the record has of one case."""

    held: JsonObject  # its baseline or its miss
    is_a_miss: bool
    has_same_setup: bool
    has_same_checks: bool

    @property
    def accepted(self) -> Accepted | None:
        return self.held.get("accepted")


class ProjectRecord:
    def __init__(self, root: Path) -> None:
        self.baselines, self.misses = Baselines(root / ".heyllm"), Misses(root / ".heyllm")
        self._media = MediaStore(root)

    def entry(self, setup: JsonObject, spec: Spec, environment: CaseEnvironment) -> Entry | None:
        """A miss is newer than the baseline, unless its edit was undone."""
        miss, baseline = self.misses.get(setup["id"]), self.baselines.get(setup["id"])
        todays, checks = setup_hash(setup, spec), checks_hash(setup, spec)
        entry = None
        if baseline and not baseline.get("npm"):
            # That a value is masked here and was not then, or the reverse, is no change.
            old = secrets.as_masked_here(baseline, environment.env_vars.get)
            entry = Entry(
                old, False, setup_hash(old, spec) == todays, checks_hash(old, spec) == checks
            )
        if miss and (miss["setup"] == todays or not (entry and entry.has_same_setup)):
            return Entry(miss, True, miss["setup"] == todays, miss.get("checks", checks) == checks)
        return entry

    def put_baseline(self, packed: JsonObject) -> None:
        self._media.freeze(packed)
        self.baselines.put(packed)
        self.misses.remove(packed["id"])

    def put_accepted(self, case_id: str, accepted: Accepted, *, is_a_miss: bool) -> None:
        path = (self.misses if is_a_miss else self.baselines).path_of(case_id)
        files.write(path, files.read(path) | {"accepted": accepted})


def baseline_of(
    setup: JsonObject, passed: Attempt, result: Result, environment: CaseEnvironment
) -> JsonObject:
    """Without its counts. Of `result`, only the case is read."""
    new = setup | {key: value for key, value in passed.items() if key in ("score", "model")}
    new |= app_of(passed, result, environment)
    if hashes := files_by_role(environment):
        new["files"] = hashes
    if keeps_outputs(environment.case) and "status" in passed and setup["providers"]:
        is_checked = mentions(setup["checks"], b'"reasoning":')
        new["output"] = frozen_turns(passed, with_reasoning=is_checked)
        if is_tapped(environment.case):
            new["calls"] = baselines.stored(passed)
            new["startedWith"] = surroundings_key(environment)
        # An app's answers can only be judged again.
        if kinds.of(environment.case).calls_server or "calls" in new:
            new["briefs"] = passed.get("briefs", [])
    if masked := masked_settings_key(environment):
        new["masked"] = masked
    return new


def miss_of(
    setup: JsonObject, failed: Attempt, result: Result, environment: CaseEnvironment
) -> JsonObject:
    """Without its counts."""
    served: JsonObject = {"model": failed["model"]} if "model" in failed else {}
    spec = result["resolved"]
    hashes = {"setup": setup_hash(setup, spec), "checks": checks_hash(setup, spec)}
    if own_files := files_by_role(environment):
        served["files"] = own_files
    return {"id": setup["id"], **hashes, **served, **app_of(failed, result, environment)}


def app_of(attempt: Attempt, result: Result, environment: CaseEnvironment) -> JsonObject:
    """The version of a tapped app: its files, how it first asks, and the model that answers."""
    if not is_tapped(environment.case):
        return {}
    calls = calls_in(attempt.get("steps", ()))[:1]
    asked = [without_ids(outline_of(call), result["resolved"]) for call in calls]
    served = [call.get("servedModel") for call in calls]
    return {"app": {"files": files_hash(environment), "asks": digest([asked, served])[:16]}}
