"""A result in the shape of a baseline, and how two of those differ."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_core.stream.records import Record
from heyllm_core.suite import anatomy, grading
from heyllm_core.suite.fingerprints import provider_identity, without_ignored
from heyllm_core.text import jsontext, secrets

SETUP = ("inputs", "checks", "providers", "reducer", "code")
_TURN_FIELDS = ("user", "text", "allText", "reply", "toolCalls", "finish", "stalled")


def setup_of(result: Record, environment: CaseEnvironment) -> Record:
    """All that the user controls about a case that involves a model. Secrets stay masked."""
    case = result["case"]
    # A request as written, since its saved values differ in every run.
    spec = case["spec"] if "request" in case["spec"] else result["resolved"]
    inputs, checks = anatomy.split(spec)
    roles = {
        "judge" if r == "judge" else "subject": environment.provider(r) for r in case["providers"]
    }
    providers = {role: provider_identity(settings) for role, settings in roles.items()}
    if roles.get("subject", {}).get("kind") in ("python", "command") and environment.variables:
        providers["subject"]["variables"] = environment.variables  # its code can read them
    if "rubric" in checks:
        checks["maxDrop"] = grading.max_drop(checks, case.get("settings", {}))
    code = "subject" in roles and anatomy.code_hash(roles["subject"], environment.root)
    reducer = "dispatch" in checks and anatomy.source_files(checks["dispatch"], environment.folder)
    more = {"providers": providers, "reducer": reducer, "code": code and {"provider code": code}}
    masked = secrets.mask({part: value for part, value in more.items() if value})
    return {"id": result["id"], "kind": case["kind"], "inputs": inputs, "checks": checks, **masked}


def setup_hash(setup: Record, spec: Mapping[str, Any]) -> str:
    return jsontext.digest(without_ignored([setup.get(part) for part in SETUP], spec))[:16]


def output_of(attempt: Record) -> list[Record]:
    """An attempt's turns, without what differs from run to run."""
    turns = attempt.get("turns") or [attempt]
    return [{key: turn[key] for key in _TURN_FIELDS if turn.get(key) is not None} for turn in turns]


def lines_of(value: Any) -> list[str]:
    if value is None:
        return []
    if not isinstance(value, str):
        value = json.dumps(value, indent=2, sort_keys=True, ensure_ascii=False)
    return str(value).split("\n")


def differences(old: Record, new: Record, parts: tuple[str, ...] = SETUP) -> dict[str, list[str]]:
    """The changed lines of each part that differs, by a name such as `inputs.system`."""
    import difflib

    return {
        name: list(difflib.unified_diff(lines_of(before), lines_of(after), n=1, lineterm=""))[2:]
        for name, before, after in _pairs(old, new, parts)
        if jsontext.digest(before) != jsontext.digest(after)
    }


def _pairs(old: Record, new: Record, parts: tuple[str, ...]) -> Iterator[tuple[str, Any, Any]]:
    for part in parts:
        if part not in SETUP:
            yield part, old.get(part), new.get(part)
            continue
        before, after = old.get(part, {}), new.get(part, {})
        for key in sorted({*before, *after}):
            yield f"{part}.{key}", before.get(key), after.get(key)
