"""A case beside what the record has of it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from heyllm_core.identity.requests import OldCalls, outline_of, without_ids
from heyllm_core.identity.setup import SETUP, checks_hash, setup_hash
from heyllm_core.model.attempts import Attempt
from heyllm_core.model.calls import named_parts
from heyllm_core.model.cases import Case, is_tapped
from heyllm_core.model.recorded import CASE, Accepted
from heyllm_core.model.records import Result
from heyllm_core.model.steps import Step, calls_in
from heyllm_core.model.values import JsonObject, Spec
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_core.store import personal, recorded_code
from heyllm_core.store.against import standard_for
from heyllm_core.store.index import Version
from heyllm_core.store.record import Record
from heyllm_core.text import jsontext, secrets


class Entry(NamedTuple):
    """What the record has of one case, with today's values in place of stand-ins."""

    held: JsonObject  # its baseline, or its red if that tells more of today's version
    baseline: JsonObject | None
    stored: Version
    is_red: bool  # it never passed when it was recorded
    has_same_setup: bool
    has_same_checks: bool

    @property
    def accepted(self) -> Accepted | None:
        return self.held.get("accepted")

    def has_code(self, hashes: JsonObject) -> bool:
        """False too if nothing tells which code stood behind it."""
        return all(self.held.get(name) == value for name, value in hashes.items())


def entries_of(
    setup: JsonObject, spec: Spec, environment: CaseEnvironment, record: Record | None = None
) -> list[Entry]:
    """After a merge it may have several, and the one that is most like today's comes first."""
    record = record or standard_for(environment.case, environment.root)
    versions = record.versions(CASE, setup["id"])
    found = [_entry(each, setup, spec, environment) for each in versions]
    return sorted(found, key=lambda each: (not each.has_same_checks, not each.has_same_setup))


def entry_of(
    setup: JsonObject,
    spec: Spec,
    environment: CaseEnvironment,
    record: Record | None = None,
    asks: str | None = None,
) -> Entry | None:
    """`asks` is that of today's tapped app."""
    found = entries_of(setup, spec, environment, record)
    same = (
        each for each in found if asks and each.has_same_setup and each.held.get("asks") == asks
    )
    return next(same, found[0] if found else None)


def _entry(version: Version, setup: JsonObject, spec: Spec, environment: CaseEnvironment) -> Entry:
    """A red is newer than the baseline, unless its edit was undone."""
    now = recorded_code.todays(environment, setup)

    def with_its_code(held: JsonObject | None, write: str) -> JsonObject | None:
        return held and {
            "id": setup["id"],
            **held,
            **recorded_code.behind(held, write, now, environment),
        }

    red = with_its_code(version.value.get("red"), version.write)
    # The commit of a red does not stand for the older baseline beside it.
    baseline = with_its_code(version.value.get("baseline"), "" if red else version.write)
    checks, entry = checks_hash(setup, spec), None
    if baseline:
        old = _as_of_today(baseline, baseline, setup, environment)
        has_same_setup = version_hash(old, spec) == version_hash(setup, spec)
        entry = Entry(old, old, version, False, has_same_setup, checks_hash(old, spec) == checks)
    if red:
        red = _as_of_today(red, red.get("case", {}), setup, environment)
        is_todays = red["setup"] in (version_hash(setup, spec), setup_hash(setup, spec))
        if is_todays or not (entry and entry.has_same_setup):
            has_same_checks = red.get("checks", checks) == checks
            return Entry(red, entry and entry.baseline, version, True, is_todays, has_same_checks)
    assert entry
    return entry


def _as_of_today(
    held: JsonObject, its_setup: JsonObject, setup: JsonObject, environment: CaseEnvironment
) -> JsonObject:
    """That a value is masked here and was not then, or the reverse, is no change."""
    then, now = (
        {part: each[part] for part in SETUP if part in each} for each in (its_setup, setup)
    )
    bindings = personal.between(then, now, personal.patterns_of(environment.case))
    return dict(personal.replaced(secrets.as_masked_here(held, environment.env_vars.get), bindings))


def with_values_of(steps: Sequence[Step], old: Any, calls: Sequence[Step], case: Case) -> Any:
    """`old`, with the personal data of today's `steps` where its own `calls` have stand-ins."""
    if not personal.may_have_stand_ins(calls):
        return old
    then, bindings = calls_in(calls), personal.Bindings()
    unmatched, patterns = OldCalls(then), personal.patterns_of(case)
    for call in (step for step in steps if step["type"] == "call"):
        if (taken := unmatched.take(call["path"], call)) is not None:
            found = personal.between(named_parts(then[taken]), named_parts(call), patterns)
            bindings = found | bindings
    return personal.replaced(old, bindings)


def version_hash(setup: JsonObject, spec: Spec) -> str:
    """Without the provider's code, of which the record holds nothing."""
    return setup_hash(recorded_code.without_hashes(setup), spec)


def asks_in(attempt: Attempt, result: Result) -> str | None:
    """For a tapped app: a hash of how it first asks, and of the model that answers."""
    if not is_tapped(result["case"]):
        return None
    calls = calls_in(attempt.get("steps", ()))[:1]
    asked = [without_ids(outline_of(call), result["resolved"]) for call in calls]
    return jsontext.digest([asked, [call.get("servedModel") for call in calls]])[:16]
