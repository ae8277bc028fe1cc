"""When a case may take what an earlier run got, under `--changed-only` and `--resume`."""

import functools
import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from heyllm_core.identity import code
from heyllm_core.identity.changes import provider_identity, without_ignored
from heyllm_core.identity.judging import judge_identity
from heyllm_core.identity.machine import machine_parts, parts_behind
from heyllm_core.identity.project_files import exact_files_hash, file_dates
from heyllm_core.identity.setup import checked_with
from heyllm_core.matchers.functions import targets_in
from heyllm_core.model.cases import GRADERS, tap_roles
from heyllm_core.model.values import JsonObject, Spec
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_core.text import jsontext

Parts = dict[str, str]  # a hash for each named part, so that a miss can say what changed


def model_parts(
    inputs: Spec, spec: Spec, provider: Mapping[str, Any], environment: CaseEnvironment
) -> Parts:
    """What is sent to a model, and where to. `inputs` are those of the resolved `spec`."""
    sent = {key: value for key, value in inputs.items() if key != "params"}
    for key, value in inputs.get("params", {}).items():
        sent[f"params.{key}"] = value
    if "simulator" in environment.case["providers"]:
        sent["the simulator"] = judge_identity(environment.provider("simulator"), environment)
    behind = provider_identity(provider)
    behind["provider code"] = code.code_hash(provider, environment.root, environment.suite_files)
    if code.is_users_own(provider):  # Its code can read them.
        behind["variables"] = environment.variables
    behind |= parts_behind(provider, environment)
    return _hashed(without_ignored(sent, spec)) | _hashed_provider(jsontext.dumps(behind))


def command_parts(inputs: Spec, printed: str | None, variables: Mapping[str, str]) -> Parts:
    """A command, with what its `fingerprint` command printed."""
    return _hashed({"fingerprint": printed, "variables": variables, **inputs})


def checks_key(parts: Parts, checks: Any) -> str:
    """All that a pass stood on. Empty if `checks` is None, and then no pass can be reused."""
    return "" if checks is None else jsontext.digest([parts, checks])[:20]


def plain_case_key(resolved: Spec, role: str, environment: CaseEnvironment) -> str:
    """What is sent, where to, and all that checks the reply, down to this build of heyllm."""
    case, provider = environment.case, provider_identity(environment.provider(role))
    behind = behind_checks(resolved, environment)
    parts = [case["kind"], case["spec"], resolved, behind, case["providers"], provider]
    return hashlib.sha256(own_code() + jsontext.dumps(parts)).hexdigest()[:20]


@functools.cache
def own_code() -> bytes:
    """A hash of the code that checks. A fix to it may leave the version number as it was."""
    packages = Path(__file__).parents[2]
    files = (f for name in ("heyllm_core", "heyllm_exec") for f in (packages / name).rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(files, key=str)))).digest()


def judged_checks(
    checks: Spec, environment: CaseEnvironment, baseline_score: float | None
) -> object:
    """What a judged pass stood on, for `checks_key`."""
    drop = baseline_score, environment.case["settings"].get("maxDrop")
    graders = [role for role in GRADERS if role in environment.case["providers"]]
    return checks, *(judge_identity(environment.provider(r), environment) for r in graders), drop


def behind_checks(spec: Spec, environment: CaseEnvironment) -> JsonObject:
    """What a pass stood on, besides the case. A `$check` may import any file of the project."""
    behind = checked_with(spec, environment)
    if (row := environment.case.get("row")) and not row.get("typed", True):
        behind["cells"] = list(row["vars"])  # A CSV cell may match a number, unlike text in JSON.
    if not any(targets_in(spec)):
        return behind
    return behind | {"files": exact_files_hash(environment), **machine_parts(environment)}


def behind_the_tap(environment: CaseEnvironment) -> str:
    roles = tap_roles(environment.case)
    return jsontext.digest([provider_identity(environment.provider(role)) for role in roles])[:20]


def verdict_key(checks: str, stored_at: float) -> str:
    """Ties a judge's verdict to the one run whose replies it judged."""
    return jsontext.digest([checks, stored_at])[:20]


def journal_key(sent: object) -> str:
    """For the calls within one attempt or ballot."""
    return jsontext.digest(sent)[:20]


def commands_key(earlier: str, spec: Spec) -> str:
    """The commands of a run so far, which may build what later cases test."""
    return jsontext.digest([earlier, spec])


def result_key(
    environment: CaseEnvironment, files: Sequence[bytes], earlier_commands: str, since: float
) -> str:
    """A case that asks no model, with the `files` that it refers to.

    Any file may be the code behind its command or its URL. `since` is when its run began.
    """
    case, layer = environment.case, environment.case["layer"]
    given = case["row"]["vars"] if "row" in case else None, environment.variables
    texts = [data.decode("latin-1") for data in files]
    parts = [case["spec"], texts, given, layer.get("app"), layer.get("serve"), earlier_commands]
    behind = [file_dates(environment, since).older, machine_parts(environment, since=since)]
    checks = checked_with(case["spec"], environment)
    return jsontext.digest(
        [parts, behind, checks, behind_the_tap(environment), case.get("services")]
    )


@functools.lru_cache(maxsize=32)
def _hashed_provider(encoded: bytes) -> Parts:
    return _hashed(jsontext.loads(encoded))


def _hashed(parts: Mapping[str, Any]) -> Parts:
    """Key order counts: that of a schema's properties steers what a model writes."""
    return {name: _hash_of(jsontext.dumps(value)) for name, value in parts.items()}


@functools.lru_cache(maxsize=32)  # Most parts are the same from case to case.
def _hash_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:20]
