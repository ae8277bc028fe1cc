"""A case's setup: all that the user controls about it. Baselines and the history go by this."""

from collections.abc import Iterator
from typing import Any

from heyllm_core import kinds
from heyllm_core.checks import grading
from heyllm_core.identity import code
from heyllm_core.identity.changes import provider_identity, without_ignored
from heyllm_core.identity.project_files import files_by_role
from heyllm_core.model.cases import Case, side_of, subject_of, tap_roles
from heyllm_core.model.records import Result
from heyllm_core.model.values import JsonObject, Spec
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_core.suite.templates import PLACEHOLDER, KeyPath, mentions
from heyllm_core.text import jsontext, secrets
from heyllm_core.text.words import changed_lines

SETUP = ("inputs", "checks", "providers", "reducer", "code", "tooling")
# The parts that have a say in a check, but that a baseline cannot run as they were.
BEHIND_CHECKS = ("reducer", "tooling")
_NOT_OF_AN_ATTEMPT = ("repeat", "passRate", "maxDrop", "baseline")


def steady_spec(result: Result) -> Spec:
    """Its resolved case. Requests to a server are as written, since saved values always differ."""
    case = result["case"]
    return case["spec"] if kinds.of(case).calls_server else result["resolved"]


def setup_of(result: Result, environment: CaseEnvironment) -> JsonObject:
    """Secrets stay masked."""
    case = result["case"]
    kind, spec = kinds.of(case), steady_spec(result)
    inputs, checks = kind.split(spec)
    if "rubric" in checks:
        checks["maxDrop"] = grading.max_drop(checks, case.get("settings", {}))
    behind: JsonObject = {"providers": {}}
    for role in case["providers"]:
        settings = environment.provider(role)
        identity = provider_identity(settings)
        behind["providers"][side_of(role)] = identity
        if side_of(role) == "subject" and code.is_users_own(settings):
            if environment.variables:  # Its code can read them.
                identity["variables"] = environment.variables
            if code_hash := code.code_hash(settings, environment.root, environment.suite_files):
                behind["code"] = {"provider code": code_hash}
    if (reducer := kind.reducer(spec)) and (
        sources := code.source_files(reducer, environment.folder)
    ):
        behind["reducer"] = sources
    if tooling := checked_with(spec, environment):
        behind["tooling"] = tooling
    own = {"id": result["id"], "kind": case["kind"], "inputs": inputs, "checks": checks}
    return {**own, **secrets.mask(behind)}


def checked_with(spec: Spec, environment: CaseEnvironment) -> JsonObject:
    """What a case's checks use from outside it: the code and variables of a `$check`, a price."""
    case, found = environment.case, JsonObject(code.check_sources(spec, environment.folder))
    if found and (variables := case["layer"].get("vars", {}) | case.get("row", {}).get("vars", {})):
        found["vars"] = variables
    if (price := (subject_of(case) or {}).get("price")) and mentions(spec, b'"cost":'):
        found["price"] = price
    prices = [case["providers"][role].get("price") for role in tap_roles(case)]
    if any(prices) and mentions(spec, b'"cost":'):
        found["price"] = prices
    return found


def setup_hash(setup: JsonObject, spec: Spec) -> str:
    # `tooling` counts only where a case has any. Stored hashes depend on that.
    parts = [setup.get(part) for part in SETUP if part != "tooling" or part in setup]
    return jsontext.digest(without_ignored(parts, spec))[:16]


def checks_hash(setup: JsonObject, spec: Spec) -> str:
    """What decides whether one attempt passes, apart from the providers."""
    checks = {key: value for key, value in setup["checks"].items() if key not in _NOT_OF_AN_ATTEMPT}
    return jsontext.digest(without_ignored([checks, setup.get("tooling")], spec))[:16]


def files_key(environment: CaseEnvironment) -> str | None:
    """For the history: the files behind a case's providers, if any is the user's own code."""
    files = files_by_role(environment)
    return jsontext.dumps(files, sort=True).decode() if files else None


def surroundings_key(environment: CaseEnvironment) -> str:
    """What the suite says of how a tapped app is started."""
    layer = environment.case["layer"]
    parts = [layer.get(key) for key in ("app", "serve", "vars", "env")]
    # Its services count only where it has any. Stored hashes depend on that.
    return jsontext.digest([*parts, *filter(None, [environment.case.get("services")])])[:16]


def masked_settings_key(environment: CaseEnvironment) -> str | None:
    """Tells whether a setting that is masked only for its place has changed.

    It is so short that it says next to nothing about a real credential.
    """
    providers = environment.case.get("providers", {})
    used = set(PLACEHOLDER.findall(jsontext.as_text(providers)))
    names = sorted(used.intersection(environment.case.get("secrets", ())))
    values = [environment.env_vars.get(name) for name in names if not secrets.looks_secret(name)]
    return jsontext.digest(values)[:3] if values else None


def probe_key(probe: Case, is_todays: bool, environment: CaseEnvironment) -> str:
    """One version of a case. A checkout's folder is new each time, so its name does not count."""
    unsteady = ("root", "settings", "suite", "number", "ran")
    steady = {key: value for key, value in probe.items() if key not in unsteady}
    return jsontext.digest([steady, is_todays, files_key(environment), environment.variables])[:20]


def mutant_key(case_id: str, prompt_at: KeyPath, hashed_setup: str, removed: object) -> str:
    """A case with one part of its prompt removed."""
    return jsontext.digest([[case_id, prompt_at, hashed_setup], removed])[:32]


def differences(
    old: JsonObject, new: JsonObject, parts: tuple[str, ...] = SETUP
) -> dict[str, list[str]]:
    """The changed lines of each part that differs, by a name such as `inputs.system`."""
    return {name: changed_lines(*pair) for name, *pair in differing_parts(old, new, parts)}


def differing_parts(
    old: JsonObject, new: JsonObject, parts: tuple[str, ...] = SETUP
) -> Iterator[tuple[str, Any, Any]]:
    for part in parts:
        pairs = [(part, old.get(part), new.get(part))]
        if part in SETUP:
            then, now = old.get(part, {}), new.get(part, {})
            pairs = [(f"{part}.{k}", then.get(k), now.get(k)) for k in sorted({*then, *now})]
        yield from (pair for pair in pairs if jsontext.digest(pair[1]) != jsontext.digest(pair[2]))
