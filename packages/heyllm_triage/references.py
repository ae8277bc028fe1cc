"""Finds what a red case is compared with: a version of it that is known to have passed.

That is its baseline, or else the case as of a git ref. HEAD may itself be the bad commit, as on a
pull request, so a commit counts as known only by a recorded pass, or because the user named it.
"""

import contextlib
import itertools
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from heyllm_core.errors import Refusal
from heyllm_core.experiments.engine import Engine
from heyllm_core.experiments.probes import Probe
from heyllm_core.identity.changes import without_ignored
from heyllm_core.identity.project_files import files_by_role, files_hash
from heyllm_core.identity.setup import setup_of
from heyllm_core.model.cases import GRADERS, Case, Given
from heyllm_core.model.values import JsonObject, Spec
from heyllm_core.runtime.environment import CaseEnvironment, Environments
from heyllm_core.store import baselines, files, git
from heyllm_core.store.baselines import Baselines
from heyllm_core.store.checkout import Checkout
from heyllm_core.store.media import MediaStore
from heyllm_core.text import secrets
from heyllm_triage.history import TrackRecord

_MOST_COMMITS_BACK = 5
# These say how often to ask and how to count, and cannot turn one attempt red.
_COUNTING = ("checks.repeat", "checks.passRate")
_GOAL = "inputs.simulate"  # Probes replay what a simulated user said, so it plays no part in them.


@dataclass(frozen=True)
class Reference:
    name: str
    setup: JsonObject  # in the shape of a baseline
    probe: Probe | None = None  # for a git ref: the old case, in its own checkout
    presumed: bool = False  # nothing says that it ever passed


@dataclass(frozen=True)
class Changes:
    """What differs between a case and its reference."""

    diffs: dict[str, list[str]]

    @classmethod
    def between(cls, old: JsonObject, new: JsonObject, spec: Spec, *, judged: bool) -> "Changes":
        """`judged` says whether the judge had a part in the red; if not, it cannot be the cause."""
        if old.get("npm"):
            old, new = _as_far_as_npm_knows(old, new)
        found = baselines.differences(old, new)
        meant = baselines.differences(without_ignored(old, spec), without_ignored(new, spec))
        both = old["providers"].keys() & new["providers"].keys()
        roles = both & ({"subject", *GRADERS} if judged else {"subject"})
        return cls(
            {
                name: lines
                for name, lines in found.items()
                if name in meant and name not in (*_COUNTING, _GOAL)
                if not name.startswith("providers.") or name.removeprefix("providers.") in roles
            }
        )

    def to(self, *parts: str) -> list[str]:
        """The names of what changed within these parts of a baseline."""
        return [name.partition(".")[2] or name for name in self.diffs if name.startswith(parts)]


def _as_far_as_npm_knows(old: JsonObject, new: JsonObject) -> tuple[JsonObject, JsonObject]:
    """The npm tool kept no checks, and of the provider only its model."""

    def kept(inputs: dict[str, Any]) -> JsonObject:
        return {k: v for k, v in inputs.items() if k != "maxRounds" and v not in (None, {}, [])}

    def model(setup: JsonObject) -> JsonObject:
        name = setup["providers"].get("subject", {}).get("model")
        return {"subject": {"model": name}} if name else {}

    return (
        {"inputs": kept(old["inputs"]), "providers": model(old)},
        {"inputs": kept(new["inputs"]), "providers": model(new)},
    )


class NoReference(Exception):
    pass


class References:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._lock = threading.Lock()
        self._baselines: dict[Path, Baselines] = {}
        self._suites: dict[tuple[object, ...], dict[str, Case] | str] = {}

    def find(
        self, environment: CaseEnvironment, today: JsonObject, record: TrackRecord
    ) -> Reference:
        """`today` is the case's setup, with its `files`."""
        settings = environment.case.get("settings", {}).get("triage", {})
        wants_git = settings.get("source") == "git"
        baseline = self.baseline(environment)
        if baseline and not wants_git:
            return baseline
        first = self._at(settings.get("gitRef", "HEAD"), environment)
        if "gitRef" in settings and not _is_head(settings["gitRef"], environment):
            return replace(first, presumed=False)
        seen = []
        for each in itertools.chain([first], self._earlier(environment) if wants_git else ()):
            if record.has_passed(each.setup) or (
                baseline and record.same(each.setup, baseline.setup)
            ):
                return replace(each, presumed=False)
            seen.append(each)
        if baseline and today["files"] == baseline.setup.get("files", today["files"]):
            return baseline
        # Probes can still show that an older version passes, though never that the model drifted.
        others = [each for each in seen if not record.same(each.setup, today)]
        if baseline:  # It cannot run old code, but it tells which commit's code has passed.
            code = baseline.setup.get("code")
            return next((each for each in others if each.setup.get("code") == code), baseline)
        return others[0] if others else first

    def baseline(self, environment: CaseEnvironment) -> Reference | None:
        store = self._baselines.setdefault(
            environment.root, Baselines(environment.root / ".heyllm")
        )
        baseline = store.get(environment.case["id"])
        if not baseline or not baseline["inputs"]:  # The npm tool may have kept only a score.
            return None
        # That a value is masked here and was not then, or the reverse, is no change.
        return Reference("the baseline", secrets.as_masked_here(baseline, environment.env_vars.get))

    def commit_of_baseline(self, environment: CaseEnvironment) -> str | None:
        folder = environment.root / ".heyllm/baselines"
        return git.last_commit_of(files.case_file(folder, environment.case["id"]))

    def code_behind(self, baseline: JsonObject, environment: CaseEnvironment) -> Probe | None:
        """A tapped app as it was recorded, if the commit of its baseline has those files."""
        with contextlib.suppress(NoReference):
            commit = self.commit_of_baseline(environment)
            old = self._at(commit, environment).probe if commit else None
            if old and files_hash(Environments().of(old.case)) == baseline["app"]["files"]:
                return old
        return None

    def _earlier(self, environment: CaseEnvironment) -> Iterator[Reference]:
        for commit in git.earlier_commits(environment.root, _MOST_COMMITS_BACK):
            with contextlib.suppress(NoReference):
                yield self._at(commit, environment)

    def _at(self, ref: str, environment: CaseEnvironment) -> Reference:
        case = environment.case
        old = self._cases_at(ref, environment).get(case["id"])
        if old is None or old["kind"] != case["kind"] or old.get("skip"):
            raise NoReference(f"{ref} does not have this case")
        (dry,) = self._engine.results_of([cast(Case, {**old, **Given(dryRun=True)})])
        if "resolved" not in dry:
            raise NoReference(f"as of {ref} it does not resolve: {dry['failures'][0]['message']}")
        checkout = Environments().of(old)
        MediaStore(environment.root).keep(dry["resolved"], MediaStore(checkout.root))
        setup = setup_of(dry, checkout) | {"files": files_by_role(checkout)}
        return Reference(f"git {ref}", setup, Probe(old, dry["resolved"]), presumed=True)

    def _cases_at(self, ref: str, environment: CaseEnvironment) -> dict[str, Case]:
        suite = environment.case.get("suite", {})
        file = (
            environment.case["source"]["file"] if suite.get("discovered") else suite.get("config")
        )
        key = (environment.root, ref, file, suite.get("profile"))
        with self._lock:
            if key not in self._suites:
                try:
                    self._suites[key] = _lint_at(ref, environment)
                except Refusal as error:
                    self._suites[key] = secrets.mask(str(error))
        if isinstance(cases := self._suites[key], str):
            raise NoReference(cases)
        return cases


def _is_head(ref: str, environment: CaseEnvironment) -> bool:
    return git.commit_of(ref, environment.root) == git.commit_of("HEAD", environment.root)


def _lint_at(ref: str, environment: CaseEnvironment) -> dict[str, Case]:
    case = environment.case
    targets = [case["source"]["file"]] if case.get("suite", {}).get("discovered") else []
    return Checkout(ref, environment.root).cases(case, targets, quiet=True)
