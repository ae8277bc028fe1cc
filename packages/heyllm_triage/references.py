"""Finds what a red case is compared with: a version of it that is known to have passed.

That is its baseline, or else the case as of a git ref. HEAD may itself be the bad commit, as on a
pull request, so a commit counts as known only by a recorded pass, or because the user named it.
"""

import contextlib
import copy
import itertools
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, cast

from heyllm_core.errors import Refusal
from heyllm_core.experiments.engine import Engine
from heyllm_core.experiments.probes import Probe
from heyllm_core.experiments.sequential import total
from heyllm_core.identity.changes import without_ignored
from heyllm_core.identity.project_files import files_by_role, files_hash
from heyllm_core.identity.setup import differences, setup_hash, setup_of
from heyllm_core.model.cases import GRADERS, Case, Given
from heyllm_core.model.recorded import usual_of
from heyllm_core.model.records import Result
from heyllm_core.model.values import JsonObject, Spec
from heyllm_core.runtime.environment import CaseEnvironment, Environments
from heyllm_core.statistics import Tally
from heyllm_core.store import git, recorded_code, version1
from heyllm_core.store.against import standard_for
from heyllm_core.store.checkout import Checkout
from heyllm_core.store.entries import Entry
from heyllm_core.store.history import History, Visit
from heyllm_core.store.local import StoreError, store_at
from heyllm_core.store.media import MediaStore
from heyllm_core.text import jsontext, secrets

_ESTABLISHED = 3  # passes after which an edited version is itself what last passed
_LONG_HISTORY = 6  # runs
_MOST_COMMITS_BACK = 5
# These say how often to ask and how to count, and cannot turn one attempt red.
_COUNTING = ("checks.repeat", "checks.passRate")
_GOAL = "inputs.simulate"  # Probes replay what a simulated user said, so it plays no part in them.


class TrackRecord:
    def __init__(self, result: Result, environment: CaseEnvironment, run: str) -> None:
        self._spec = result["resolved"]
        try:
            visits = History(store_at(environment.root)).of(result["id"])
        except StoreError:
            visits = []
        self._visits = [v for v in visits if v.attempts and not v.cached and v.run != run]

    def of(self, *setups: JsonObject) -> list[Tally]:
        """The earlier live runs of these very setups, oldest first."""
        wanted = self._hashes(*setups)
        return [(v.passes, v.attempts - v.passes) for v in self._visits if v.setup in wanted]

    def of_latest_setup(self) -> list[Tally]:
        """The same, of whichever setup was run last."""
        latest = [v for v in self._visits if v.setup == self._visits[-1].setup]
        return [(v.passes, v.attempts - v.passes) for v in latest]

    def until_first_pass(self) -> Self:
        earlier = copy.copy(self)
        first = next((n for n, visit in enumerate(self._visits) if visit.passes), 0)
        earlier._visits = self._visits[: first + 1]
        return earlier

    def emptied(self) -> Self:
        empty = copy.copy(self)
        empty._visits = []
        return empty

    def ran_last(self, setup: JsonObject) -> bool:
        return bool(self._visits) and self._visits[-1].setup in self._hashes(setup)

    def is_established(self, setup: JsonObject) -> bool:
        passes, failures = total(self.of(setup))
        return passes >= max(_ESTABLISHED, failures)

    def last_pass_was_neither(self, *setups: JsonObject) -> bool:
        last = next((visit for visit in reversed(self._visits) if visit.passes), None)
        return last is not None and last.setup not in self._hashes(*setups)

    def has_passed(self, setup: JsonObject) -> bool:
        """With these very files too, if the user's own code is a provider."""
        wanted = self._hashes(setup)
        return setup.get("files", {}) in self._files_of(
            v for v in self._visits if v.setup in wanted
        )

    def files_that_passed(self, role: str) -> list[str]:
        return [files[role] for files in self._files_of(self._visits) if role in files]

    def same(self, one: JsonObject, other: JsonObject) -> bool:
        files = one.get("files", {})
        return len(self._hashes(one, other)) == 1 and files == other.get("files", files)

    def _files_of(self, visits: Iterable[Visit]) -> list[dict[str, str]]:
        return [jsontext.loads(visit.files or "{}") for visit in visits if visit.passes]

    def _hashes(self, *setups: JsonObject) -> set[str]:
        return {setup_hash(setup, self._spec) for setup in setups}


class Usual(NamedTuple):
    """A usual rate. It must not depend on whether the case passes today."""

    tally: Tally = (0, 0)
    is_todays: bool = False  # it is of today's version of the case
    is_firm: bool = False  # false for a short history, which may have begun after a fall


def usual_as_recorded(entry: Entry | None, today: JsonObject) -> Usual | None:
    if entry is None or (tally := usual_of(entry.held)) is None:
        return None
    has_same_code = entry.held.get("code", today.get("code")) == today.get("code")
    return Usual(tally, entry.has_same_setup and has_same_code, is_firm=True)


def usual_from_history(record: TrackRecord, today: JsonObject, old: JsonObject | None) -> Usual:
    """The older half of the earlier runs, since the newer half may already show the fall."""
    own = record.of(today)
    runs = own or record.of_latest_setup()
    tally = total(runs[: max(1, len(runs) // 2)])
    # A version that cannot be run again counts only if it failed, which can raise no alarm.
    if not own and tally[0] and not (old and record.ran_last(old)):
        return Usual()
    return Usual(tally, bool(own), is_firm=len(runs) >= _LONG_HISTORY)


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
        found = differences(old, new)
        meant = differences(without_ignored(old, spec), without_ignored(new, spec))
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


def baseline_in(
    entry: Entry | None, today: JsonObject, environment: CaseEnvironment
) -> Reference | None:
    """Ours, or else the npm tool's."""
    from_npm = standard_for(environment.case, environment.root).from_npm
    baseline = (entry and entry.baseline) or from_npm.get(today["id"])
    if not baseline or not baseline["inputs"]:  # The npm tool may have kept only a score.
        return None
    # Where nothing tells which code it had, that is no change that could be named.
    code = {"code": today["code"]} if "code" in today and "files" not in baseline else {}
    return Reference("the baseline", code | baseline)


class References:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._lock = threading.Lock()
        self._suites: dict[tuple[object, ...], dict[str, Case] | str] = {}

    def find(
        self,
        environment: CaseEnvironment,
        today: JsonObject,
        record: TrackRecord,
        entry: Entry | None,
    ) -> Reference:
        """`today` is the case's setup, with its `files`."""
        settings = environment.case.get("settings", {}).get("triage", {})
        wants_git = settings.get("source") == "git"
        baseline = baseline_in(entry, today, environment)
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
        if entry and (recorded := self._at_the_commit_of(entry, environment)):
            return recorded  # Probes must still show that it passes.
        # Probes can still show that an older version passes, though never that the model drifted.
        others = [each for each in seen if not record.same(each.setup, today)]
        if baseline:  # It cannot run old code, but it tells which commit's code has passed.
            code = baseline.setup.get("code")
            return next((each for each in others if each.setup.get("code") == code), baseline)
        return others[0] if others else first

    def code_behind(self, entry: Entry, environment: CaseEnvironment) -> Probe | None:
        """A tapped app as it was recorded, if git has that and it is not today's."""
        old = self._at_the_commit_of(entry, environment)
        if not old or not old.probe:
            return None
        its_files = files_hash(Environments().of(old.probe.case))
        if entry.stored.write == version1.WRITE:
            return (
                old.probe if its_files == entry.stored.value["baseline"].get("appFiles") else None
            )
        return old.probe if its_files != files_hash(environment) else None

    def _at_the_commit_of(self, entry: Entry, environment: CaseEnvironment) -> Reference | None:
        with contextlib.suppress(NoReference):
            if "red" not in entry.stored.value and (
                commit := recorded_code.commit_of(entry.stored.write, environment)
            ):
                return self._at(commit, environment)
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
