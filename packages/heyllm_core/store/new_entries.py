"""Makes the baselines and reds of a run, and stores them together."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

from heyllm_core import kinds
from heyllm_core.identity import packages
from heyllm_core.identity.setup import SETUP, checks_hash, masked_settings_key, surroundings_key
from heyllm_core.model.attempts import Attempt
from heyllm_core.model.cases import is_tapped
from heyllm_core.model.recorded import CASE, CaseEntry, newest_in
from heyllm_core.model.records import Result
from heyllm_core.model.steps import Step
from heyllm_core.model.turns import frozen_turns
from heyllm_core.model.values import JsonObject
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_core.store import recorded_code
from heyllm_core.store.cache import keeps_outputs
from heyllm_core.store.entries import Entry, asks_in, version_hash
from heyllm_core.store.record import Record
from heyllm_core.suite.templates import mentions

_DIFFERS_BETWEEN_RUNS = ("latencyMs", "firstTokenMs", "replayed", "repeated")


def baseline_of(
    setup: JsonObject, passed: Attempt, result: Result, environment: CaseEnvironment
) -> JsonObject:
    """Without its counts. Of `result`, only the case is read."""
    new = {key: value for key, value in recorded_code.without_hashes(setup).items() if key != "id"}
    new |= {key: value for key, value in passed.items() if key == "score"}
    new |= _seen_in(passed, setup, result, environment)
    # An app's answers can only be judged again.
    if "output" in new and (kinds.of(environment.case).calls_server or "calls" in new):
        new["briefs"] = passed.get("briefs", [])
    if masked := masked_settings_key(environment):
        new["masked"] = masked
    if "calls" in new and (installed := packages.listed(environment)):
        new["packages"] = installed
    return new


def red_of(
    setup: JsonObject, failed: Attempt, result: Result, environment: CaseEnvironment
) -> JsonObject:
    """Without its counts."""
    spec = result["resolved"]
    new: JsonObject = {"setup": version_hash(setup, spec), "checks": checks_hash(setup, spec)}
    new["case"] = {part: setup[part] for part in SETUP if part in setup and part != "code"}
    # A failure's message quotes parts of the reply, and half an address would escape masking.
    new["failed"] = list(dict.fromkeys(each["path"] for each in failed.get("failures", ())))
    return new | _seen_in(failed, setup, result, environment)


def _seen_in(
    attempt: Attempt, setup: JsonObject, result: Result, environment: CaseEnvironment
) -> JsonObject:
    seen: JsonObject = {"model": attempt["model"]} if "model" in attempt else {}
    if asks := asks_in(attempt, result):
        seen |= {"asks": asks, "startedWith": surroundings_key(environment)}
    if keeps_outputs(environment.case) and "status" in attempt and setup["providers"]:
        is_checked = mentions(setup["checks"], b'"reasoning":')
        seen["output"] = frozen_turns(attempt, with_reasoning=is_checked)
        if asks:
            seen["calls"] = _calls_of(attempt)
    return seen


def _calls_of(attempt: Attempt) -> list[Step]:
    return [
        cast(Step, {key: value for key, value in step.items() if key not in _DIFFERS_BETWEEN_RUNS})
        for step in attempt.get("steps", ())
        if step["type"] in ("call", "relay", "service") and ("error" not in step or "reply" in step)
    ]


def with_red(red: JsonObject, old: Entry | None) -> CaseEntry:
    """Its last baseline stays, for triage."""
    kept = old and old.stored.value.get("baseline")
    return {"baseline": kept, "red": red} if kept else {"red": red}


class Update:
    """New entries of cases, which are stored together."""

    def __init__(self) -> None:
        self._records: dict[Path, Record] = {}
        self._checked: list[tuple[JsonObject, CaseEnvironment]] = []

    def record_at(self, root: Path) -> Record:
        """Nothing that is put there is stored but by `save`, not even when a signal ends us."""
        if root not in self._records:
            self._records[root] = Record(root / ".heyllm")
        return self._records[root]

    def put(self, entry: CaseEntry, environment: CaseEnvironment) -> None:
        self.record_at(environment.root).put(CASE, environment.case["id"], entry, environment.case)

    def vouch_for(self, setup: JsonObject, environment: CaseEnvironment) -> None:
        """Today's code and packages do what the case's entry says, once that is saved."""
        if hashes := recorded_code.todays(environment, setup):
            if is_tapped(environment.case):
                hashes["packages"] = packages.listed(environment)
            self._checked.append((hashes, environment))

    def save(self) -> Sequence[tuple[str, str]]:
        changed = [key for record in self._records.values() for key in record.save()]
        for hashes, environment in self._checked:
            versions = self.record_at(environment.root).versions(CASE, environment.case["id"])
            for version in versions[:1]:
                recorded_code.note(newest_in(version.value), hashes, environment)
        return changed
