"""Sorts the cases: those that differ become pairs of probes, and the others are accounted for."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, cast

from heyllm_compare.sides import Sides
from heyllm_core import kinds
from heyllm_core.errors import Unverified
from heyllm_core.experiments.engine import Engine
from heyllm_core.experiments.old_replies import OnOldReplies
from heyllm_core.experiments.probes import Probe
from heyllm_core.identity.changes import without_ignored
from heyllm_core.identity.code import code_hash, is_users_own
from heyllm_core.identity.project_files import exact_files_hash, has_files
from heyllm_core.identity.setup import setup_of
from heyllm_core.kinds.repeating import FORBIDDEN, as_it_ran, may_probe
from heyllm_core.matchers.functions import targets_in
from heyllm_core.model.cases import GRADERS, MOVED, Case, Given, is_tapped, subject_of, tap_roles
from heyllm_core.model.records import Result
from heyllm_core.model.steps import Step
from heyllm_core.model.values import JsonObject, Spec
from heyllm_core.runtime.environment import CaseEnvironment, Environments
from heyllm_core.store.media import MediaStore
from heyllm_core.store.record import record_at
from heyllm_core.suite.endpoints import inputs_not_sent, is_endpoint
from heyllm_core.text import jsontext, secrets
from heyllm_core.text.display import some


@dataclass
class Pairing:
    pairs: dict[str, tuple[Probe, Probe]] = field(default_factory=dict)  # old and new, by id
    same: list[str] = field(default_factory=list)
    only_old: list[str] = field(default_factory=list)
    only_new: list[str] = field(default_factory=list)
    rewritten: list[str] = field(default_factory=list)  # another question under the same id
    unasked: list[str] = field(default_factory=list)  # they ask no model of ours
    unproven: list[str] = field(default_factory=list)  # their old code cannot run, and may differ
    put_back: list[str] = field(default_factory=list)  # their old side rests on a baseline
    may_have_changed: bool = False  # some case could not be compared, and its files differ
    ran_once: list[str] = field(default_factory=list)  # such cases, in the working tree
    problems: dict[str, str] = field(default_factory=dict)


class _Version(NamedTuple):
    environment: CaseEnvironment
    spec: Spec
    setup: JsonObject

    @property
    def subject(self) -> JsonObject:
        """All that can change the reply, or what becomes of its tool calls."""
        provider = subject_of(self.environment.case) or {}
        runs_code = has_files(provider) or self.has_reducer or is_tapped(self.environment.case)
        on_both_sides = {"simulate": "simulate" in self.setup["inputs"], "faults": None}
        return {
            "provider": self.setup["providers"].get("subject"),
            "files": has_files(provider) and exact_files_hash(self.environment, provider),
            "how its code is run": runs_code and _surroundings(self.environment),
            "inputs": self.setup["inputs"] | on_both_sides,
            **{part: self.setup.get(part) for part in ("reducer", "code")},
            "what a reducer may import": self.has_reducer and exact_files_hash(self.environment),
            "app": self._tapped_app,
        }

    @property
    def _tapped_app(self) -> object:
        case = self.environment.case
        if not is_tapped(case):
            return None
        providers = [self.environment.provider(role) for role in tap_roles(case)]
        return (
            providers,
            case.get("services"),
            subject_of(case) or exact_files_hash(self.environment),
        )

    @property
    def has_reducer(self) -> bool:
        return kinds.of(self.environment.case).reducer(self.spec) is not None

    @property
    def question(self) -> object:
        """What sets the case apart from others. A dataset's rows share the wording around it."""
        case, inputs = self.environment.case, self.setup["inputs"]
        if "row" in case:
            return case["row"]["vars"]
        kind = kinds.of(case)
        asked = [inputs.get(key) for key in kind.openings] if kind.model_role else inputs
        return without_ignored(asked, self.spec)


def pair_up(sides: Sides, engine: Engine) -> Pairing:
    found, environments, shared = Pairing(only_old=sides.gone), Environments(), []
    old_calls: dict[str, list[Step]] = {}
    for name, new in sides.new.items():
        old, kind = sides.old.get(name), kinds.of(new)
        is_moved = MOVED in new["providers"]
        if old is None:
            found.only_new.append(name)
        elif old["kind"] != new["kind"]:
            found.rewritten.append(name)
        elif is_moved and "needs" in new:  # Each side gets its saved values anew.
            before, after = (
                Probe(s[name], s[name]["spec"]).after(s) for s in (sides.old, sides.new)
            )
            found.pairs[name] = before, after
        elif _can_run_both(old, new) if sides.checkout else kind.model_role or is_moved:
            shared.append(name)
        elif _has_a_fixed_port(new) and "needs" not in new and (calls := baseline_calls(old)):
            shared.append(name)
            old_calls[name] = calls
            if _may_differ(old, new, environments):  # Both sides run today's code after the model.
                found.may_have_changed = True
                found.unproven.append(name)
        else:
            found.unasked.append(name)
            if sides.checkout and _may_differ(old, new, environments):
                found.may_have_changed = True
                found.unproven += [name] if kind.may_hide_a_model or kind.model_role else []
    dry = [
        {**side[name], **Given(dryRun=True)} for name in shared for side in (sides.old, sides.new)
    ]
    results = iter(engine.results_of(cast(list[Case], dry)))
    for name, old_dry, new_dry in zip(shared, results, results, strict=True):
        try:
            old_version = _version(sides.old[name], old_dry, sides.names[0], environments)
            new_version = _version(sides.new[name], new_dry, sides.names[1], environments)
            if name in old_calls:
                _sort_by_baseline(name, (old_version, new_version), old_calls[name], engine, found)
            else:
                _sort(name, old_version, new_version, found)
        except Unverified as error:
            found.problems[name] = error.message
    return found


def _can_run_both(old: Case, new: Case) -> bool:
    if _has_a_fixed_port(old) or _has_a_fixed_port(new):
        return False
    if kinds.of(new).model_role:
        return not _ask_one_running_app(old, new)
    return all(is_tapped(case) and "needs" not in case for case in (old, new))


def _ask_one_running_app(old: Case, new: Case) -> bool:
    """Then the old side would get today's code."""
    before, after = (subject_of(case) or {} for case in (old, new))
    is_running = is_endpoint(after) and not is_users_own(after)
    return is_running and before.get("url") == after["url"]


def _may_differ(old: Case, new: Case, environments: Environments) -> bool:
    before, after = (
        [each.case["spec"], each.case["providers"], _surroundings(each), exact_files_hash(each)]
        for each in map(environments.of, (old, new))
    )
    return before != after


def _surroundings(environment: CaseEnvironment) -> object:
    """What the suite says of how the user's code is started."""
    layer, settings = environment.case["layer"], environment.case["settings"]
    given = {name: environment.env_vars.get(name) for name in layer.get("env", ())}
    python = environment.child_settings.interpreter if "python" in settings else None
    return [layer.get(key) for key in ("app", "serve", "vars")], given, python and _real(python)


def _real(program: str) -> str:
    """A checkout reaches the working tree's interpreter by another path."""
    return os.path.join(os.path.realpath(os.path.dirname(program)), os.path.basename(program))


def _version(case: Case, dry: Result, side: str, environments: Environments) -> _Version:
    environment = environments.of(case)
    if "resolved" not in dry:
        why = dry["failures"][0]["message"] if dry["failures"] else dry.get("reason")
        raise Unverified(f"in {side}: {why}")
    return _Version(environment, dry["resolved"], setup_of(dry, environment))


def _sort(name: str, old: _Version, new: _Version, found: Pairing) -> None:
    before, after = (jsontext.digest(without_ignored(v.subject, new.spec)) for v in (old, new))
    variants = {v.environment.case.get("variant", {}).get("name") for v in (old, new)}
    if len(variants) > 1 and _answer(old) != _answer(new):
        raise Unverified("the two variants have different checks, so neither set is fair to both")
    if before == after:
        found.same.append(name)
    elif unsent := _all_that_differs_is_unsent(old, new):
        raise Unverified(f"the sides differ only in {some(unsent)}, which the endpoint is not sent")
    elif old.question != new.question and _answer(old) != _answer(new):
        found.rewritten.append(name)  # Today's checks would fail the answer to another question.
    elif not may_probe(old.environment.case) or not may_probe(new.environment.case):
        raise Unverified(FORBIDDEN)
    else:
        # A score is compared with the other side's, and so not with a baseline.
        today = Probe(new.environment.case, new.spec | {"baseline": False})
        found.pairs[name] = _under_todays_checks(old, new, today), today


def _sort_by_baseline(
    name: str, both: tuple[_Version, _Version], calls: list[Step], engine: Engine, found: Pairing
) -> None:
    old, new = both
    if old.question != new.question and _answer(old) != _answer(new):
        found.rewritten.append(name)
        return
    today = Probe(new.environment.case, new.spec | {"baseline": False})
    if as_it_was := _put_back(today, calls, engine):
        found.pairs[name] = as_it_was, today
    else:
        found.same.append(name)
    found.put_back.append(name)


def _all_that_differs_is_unsent(old: _Version, new: _Version) -> list[str]:
    before, after = old.subject, new.subject
    if not is_endpoint(after["provider"] or {}) or before | {"inputs": None} != after | {
        "inputs": None
    }:
        return []
    keys = [
        k
        for k in before["inputs"] | after["inputs"]
        if before["inputs"].get(k) != after["inputs"].get(k)
    ]
    return keys if set(keys) <= set(inputs_not_sent(after["provider"])) else []


def _answer(version: _Version) -> JsonObject:
    return {k: v for k, v in version.setup["checks"].items() if k not in ("repeat", "passRate")}


def _under_todays_checks(old: _Version, new: _Version, today: Probe) -> Probe:
    before, case = old.environment.case, today.case.copy()
    case["providers"] = {role: p for role, p in before["providers"].items() if role not in GRADERS}
    is_own_code = is_users_own(subject_of(before) or {})
    MediaStore(new.environment.root).keep(old.spec, MediaStore(old.environment.root))
    case["layer"] = before["layer"]  # Its variables fill in the old provider's settings.
    if "services" in case:  # A service that was listed since must be guarded on both sides.
        case["services"] = case["services"] | before.get("services", {})
        recorded = baseline_calls(today.case) or []  # The old side's own record may have none.
        case = as_it_ran(case, [{"steps": recorded}])
    case["secrets"] = sorted({*case["secrets"], *before["secrets"]})
    case["settings"] = case["settings"] | {"envFile": before["settings"]["envFile"]}
    case["settings"].pop("python", None)
    if "python" in before["settings"]:
        case["settings"]["python"] = before["settings"]["python"]
    if is_own_code or old.has_reducer or is_tapped(before):
        case["root"], case["source"], case["suite"] = (
            before["root"],
            before["source"],
            before["suite"],
        )
    for role in today.case["providers"].keys() & GRADERS:
        judge = new.environment.provider(role)
        case["providers"][role] = secrets.mask(judge)
        roots = Path(case["root"]), new.environment.root
        if is_users_own(judge) and code_hash(judge, roots[0]) != code_hash(judge, roots[1]):
            raise Unverified(
                f"both its subject and its {role} are your own code, so the old subject cannot be "
                f"run under today's {role}; if that has not changed, give it `watch`"
            )
    inputs, checks = today.kind.split(old.spec)[0], today.kind.split(today.spec)[1]
    inputs.pop("faults", None)  # Today's checks are written for today's faults.
    inputs |= {"faults": today.spec["faults"]} if "faults" in today.spec else {}
    probe = Probe(case, today.kind.join(inputs, checks) | {"baseline": False})
    if any(targets_in(today.spec)):
        probe.given["checksIn"] = [str(new.environment.root), str(new.environment.folder)]
    return probe.with_simulator_of(today)


def _has_a_fixed_port(case: Case) -> bool:
    return is_tapped(case) and "port" in case["layer"]["tap"]


def baseline_calls(old: Case) -> list[Step] | None:
    baseline = record_at(Path(old["root"])).baseline(old["id"])
    return baseline.get("calls") if baseline else None


def _put_back(today: Probe, calls: list[Step], engine: Engine) -> Probe | None:
    """The old side of an app behind a fixed tap port, of which only today's version can run.

    It is today's app, with the parts of the ref's baseline put back in flight. None if the app
    sends what it sent then. May raise Unverified.
    """
    replay = OnOldReplies.of(today, calls, [], engine)
    models = [f"it asks for {each.now}, not {each.then}" for each in replay.comparison.models]
    if obstacles := [*models, *replay.obstacles, *replay.comparison.leftovers]:
        raise Unverified(f"the parts of its old baseline cannot be put back: {some(obstacles)}")
    patches = replay.comparison.patches()
    return today.patched(patches) if patches else None
