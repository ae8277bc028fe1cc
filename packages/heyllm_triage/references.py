"""Finds what a red case is compared with: its baseline, or else the case as of a git ref."""

import shutil
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from heyllm_core.cli import lifecycle, programs
from heyllm_core.errors import Refusal
from heyllm_core.identity.setup import setup_of
from heyllm_core.model.cases import Case, Given
from heyllm_core.model.values import JsonObject
from heyllm_core.probing.prober import Prober
from heyllm_core.probing.probes import Probe
from heyllm_core.runtime.environment import CaseEnvironment, Environments
from heyllm_core.store import git
from heyllm_core.store.baselines import Baselines
from heyllm_core.text import secrets

# Not in git, but needed by the commands that build prompts.
_BORROWED = ("node_modules", ".venv", "venv")


@dataclass(frozen=True)
class Reference:
    name: str
    setup: JsonObject  # in the shape of a baseline
    probe: Probe | None = None  # for a git ref: the old case, in its own checkout
    presumed: bool = False  # a git ref that the user did not choose, so it may never have passed


class NoReference(Exception):
    pass


class References:
    def __init__(self, prober: Prober) -> None:
        self._prober = prober
        self._lock = threading.Lock()
        self._baselines: dict[Path, Baselines] = {}
        self._suites: dict[tuple[object, ...], dict[str, Case] | str] = {}

    def find(self, environment: CaseEnvironment) -> Reference:
        case = environment.case
        settings = case.get("settings", {}).get("triage", {})
        if settings.get("source") != "git":
            store = self._baselines.setdefault(
                environment.root, Baselines(environment.root / ".heyllm")
            )
            # The npm tool may have kept only a score.
            if (baseline := store.get(case["id"])) and baseline["inputs"]:
                return Reference("the baseline", baseline)
        ref = settings.get("gitRef", "HEAD")
        old = self._cases_at(ref, environment).get(case["id"])
        if old is None or old["kind"] != case["kind"] or old.get("skip"):
            raise NoReference(f"{ref} does not have this case")
        (dry,) = self._prober.run([cast(Case, {**old, **Given(dryRun=True)})])
        if "resolved" not in dry:
            raise NoReference(f"as of {ref} it does not resolve: {dry['failures'][0]['message']}")
        setup = setup_of(dry, Environments().of(old))
        presumed = settings.get("source") != "git" and "gitRef" not in settings
        return Reference(f"git {ref}", setup, Probe(old, dry["resolved"]), presumed)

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


def _lint_at(ref: str, environment: CaseEnvironment) -> dict[str, Case]:
    top = git.top_folder(ref, environment.root)
    checkout = Path(tempfile.mkdtemp(prefix="heyllm-triage-"))
    lifecycle.at_exit(lambda: shutil.rmtree(checkout, ignore_errors=True))
    git.export(ref, top, checkout)
    root = checkout / environment.root.resolve().relative_to(top)
    root.mkdir(parents=True, exist_ok=True)
    for name in _BORROWED:
        for theirs, ours in ((top / name, checkout / name), (environment.root / name, root / name)):
            if theirs.exists() and ours.parent.exists() and not ours.exists():
                ours.symlink_to(theirs)
    suite = environment.case.get("suite", {})
    options = {"profile": suite.get("profile")}
    if suite.get("discovered"):
        stream = programs.lint(
            options, "--", environment.case["source"]["file"], quiet=True, cwd=root
        )
    else:
        stream = programs.lint(
            {**options, "config": root / (suite.get("config") or "")}, quiet=True
        )
    if stream is None:
        raise Refusal(f"{ref} has no valid suite")
    # Today's env files, since git does not hold keys.
    env_files = [
        str(environment.root / name)
        for name in environment.case.get("settings", {}).get("envFile", ())
    ]
    return {
        case_id: case | {"settings": case["settings"] | {"envFile": env_files}}
        for case_id, case in programs.cases_in(stream).items()
    }
