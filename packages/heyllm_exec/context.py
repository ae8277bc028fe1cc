"""What a kind may use while it runs a case."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast

from heyllm_core import kinds
from heyllm_core.checks.check import Aspect
from heyllm_core.checks.grading import context_source
from heyllm_core.cli.filters import FilterOptions
from heyllm_core.exchange.budget import Budget, Meter
from heyllm_core.identity.runs import commands_key
from heyllm_core.kinds.kind import Kind
from heyllm_core.kinds.repeating import as_it_ran, is_left_to_probes
from heyllm_core.kinds.unseen import is_an_app
from heyllm_core.matchers.functions import Ruling
from heyllm_core.model.attempts import Attempt
from heyllm_core.model.cases import Case, Given, is_tapped, subject_of
from heyllm_core.model.observation import Observation
from heyllm_core.model.records import Notice, Start
from heyllm_core.model.steps import Step
from heyllm_core.model.values import Spec
from heyllm_core.providers.model import Model
from heyllm_core.runtime import processes
from heyllm_core.runtime.child_settings import ChildSettings
from heyllm_core.runtime.environment import CaseEnvironment, Environments
from heyllm_core.store.cache import Journal, Policy
from heyllm_core.store.local import LocalStore, stores_for
from heyllm_core.store.record import record_at
from heyllm_core.store.runs import RunLog
from heyllm_core.text import secrets
from heyllm_exec.checkpoint import AttemptLog, Checkpoints
from heyllm_exec.earlier_cases import Saved, SentPrompts
from heyllm_exec.filling import Refs, Scope
from heyllm_exec.unseen_services import UnseenServices

if TYPE_CHECKING:
    from heyllm_core.exchange.cassette import AttemptCassette, CaseCassette, Spares
    from heyllm_core.hosts.services import Service
    from heyllm_exec.serving import Server


@dataclass
class Options(FilterOptions):
    keep_going: bool = False
    dry_run: bool = False

    @property
    def keeps_no_state(self) -> bool:
        return self.probe or self.dry_run or self.for_record

    @property
    def may_freeze(self) -> bool:
        return bool(self.freeze) or not self.keeps_no_state


class MustWait(Exception):
    """A case that was tried at once needs a call or a process, and so a thread of its own."""


class Closable(Protocol):
    def close(self) -> list[Notice]: ...


class Tap(Protocol):
    """What a kind sees of the tap, during one attempt."""

    variables: dict[str, str]  # that point an app at it
    fixed_variables: frozenset[str]  # those of them that no `env` may replace

    def before(self, own: list[Step]) -> list[Step]:
        """The app's new calls, and then its own account."""


_Closable = TypeVar("_Closable", bound=Closable)
# From an observation, and the scores to add to, it makes what calls a function by its name.
CheckCaller = Callable[[Observation, dict[str, list[float]]], Callable[[str, Any], Ruling]]


class Session:
    """What the cases of one run share."""

    def __init__(self, start: Start, environments: Environments, options: Options) -> None:
        self.stores = stores_for(
            keeps_no_state=options.keeps_no_state, for_record=options.for_record
        )
        self._run_log = RunLog(
            start,
            self.stores,
            resume=options.resume,
            changed_only=options.changed_only,
            for_record=options.for_record,
        )
        self.options = options
        self.started_at = start.get("startedAt", 0)
        self.budget = Budget(options.max_spend, start)
        self._layer = self._commands = self._earlier_commands = ""
        self.refs = Refs()
        self.saved = Saved()
        self.check_hosts: dict[tuple[object, ...], Service] = {}  # whose function has loaded
        self.spares: dict[str, Spares] = {}
        self.sent_prompts = SentPrompts()
        self.unseen_services = UnseenServices()
        self._environments = environments
        self._surroundings: Closable | None = None
        self._lock = threading.Lock()

    def surroundings(self, kind: type[_Closable]) -> _Closable:
        """Its taps and servers, made on first use. Most runs have none, and never load them."""
        with self._lock:
            self._surroundings = self._surroundings or kind()
            return cast(_Closable, self._surroundings)

    def close_surroundings(self) -> list[Notice]:
        """Call once no case is running."""
        surroundings, self._surroundings = self._surroundings, None
        return surroundings.close() if surroundings else []

    def context_of(self, case: Case) -> "Context":
        environment = self._environments.of(case)
        policy = self._run_log.policy(case, environment.root, self.options.always)
        if case["layer"]["name"] != self._layer:
            self._layer, self._earlier_commands = case["layer"]["name"], self._commands
        kind = kinds.of(case)
        if kind.runs_commands:
            self._commands = commands_key(self._commands, case["spec"])
        # Only a probe may bring its own inputs or replies, or a saved case could skip its checks.
        given = cast(Given, case) if self.options.probe else Given()
        if self.options.dry_run or self._is_left_to_record(case, environment.root):
            given = {**given, "dryRun": True}
        meter = Meter(self.budget)
        return Context(case, kind, given, environment, self, meter, policy, self._earlier_commands)

    def _is_left_to_record(self, case: Case, root: Path) -> bool:
        """`heyllm record` asks it by itself, or only migrates the record this time."""
        if not self.options.for_record or self.options.probe:
            return False
        return is_left_to_probes(case) or record_at(root).needs_migration

    def admit(self, context: "Context") -> None:
        """Call in stream order, before the case starts."""
        case = context.case
        if case.get("providers"):
            self.budget.attach(context.root)
        if case.get("needs"):
            self.saved.admit(case["id"], case["needs"])
        if context.kind.saved_names(case["spec"]):
            self.saved.expect_from(case["id"])


@dataclass
class Context:
    case: Case
    kind: Kind
    given: Given
    environment: CaseEnvironment
    session: Session
    meter: Meter
    policy: Policy
    earlier_commands: str  # a hash of those in earlier layers, which may build what this one tests
    may_wait: bool = True
    left_running: bool = False
    is_running_again: bool = False  # within its run, and so as harmlessly as a probe
    reruns: int = 0
    replays_older_run: bool = False  # than the one that is being resumed
    scope: Scope = field(default_factory=Scope)
    resolved: Spec = field(default_factory=dict)
    check_caller: CheckCaller | None = None  # if it has a `$check`
    cassette: "CaseCassette | None" = None  # under --calls, or behind a tap
    # These two hold for the attempt that is under way.
    tap: Tap | None = None
    server: "Server | None" = None
    reason: str = ""  # why it was not replayed
    saves: dict[str, Any] = field(default_factory=dict)
    notices: dict[tuple[str, str], None] = field(default_factory=dict)

    @cached_property
    def simulator_meter(self) -> Meter:
        return Meter(self.session.budget)

    @property
    def root(self) -> Path:
        return self.environment.root

    @property
    def store(self) -> LocalStore:
        return self.session.stores(self.root)

    @property
    def journal(self) -> Journal:
        return Journal(self.store, self.case["id"], self.policy)

    @property
    def folder(self) -> Path:
        return self.environment.folder

    @property
    def child_env(self) -> dict[str, str]:
        return {**self.environment.child_settings.env, **self.scope.shell_values}

    @cached_property
    def is_tapped(self) -> bool:
        return is_tapped(self.case)

    @property
    def is_a_probe(self) -> bool:
        """Whether this attempt must repeat nothing that has an effect outside."""
        is_sent_as_one = self.session.options.probe and not self.given.get("isTheRun")
        return is_sent_as_one or self.is_running_again

    @contextlib.contextmanager
    def running_again(self, attempts: Sequence[Attempt]) -> Iterator[None]:
        """For one further attempt, which gets what these got from services."""
        before = self.case
        self.case, self.is_running_again = as_it_ran(before, attempts), True
        self.reruns += 1
        try:
            yield
        finally:
            self.case, self.is_running_again = before, False

    @property
    def served_at(self) -> str:
        return self.server.url if self.server else ""

    @property
    def app_settings(self) -> ChildSettings:
        """For the code under test, which alone goes through the tap."""
        child = self.environment.child_settings
        if self.tap:
            env = {**child.env, **self.tap.variables}
            child = child._replace(env=env, alone=True, fixed=self.tap.fixed_variables)
        return child._replace(served_at=self.served_at)

    def model(self, subject: Model, cassette: "AttemptCassette | None") -> Model:
        """The subject, as it is to be asked in this attempt."""
        if "faults" in self.resolved:  # A retry of ours would pass for one of the app's.
            subject = replace(subject, settings={**subject.settings, "retries": 0})
        return replace(
            subject, child_settings=self.app_settings, cassette=cassette, frozen=self.cassette
        )

    def command(
        self, argv: list[str], spec: Mapping[str, Any], timeout_ms: int, *, is_the_app: bool = False
    ) -> processes.Command:
        """A child with the `cwd`, `env` and `timeoutMs` of `spec`."""
        child = self.app_settings if is_the_app else self.environment.child_settings
        env = child.env_with({**self.scope.shell_values, **spec.get("env", {})})
        timeout = spec.get("timeoutMs", timeout_ms) / 1000
        return processes.Command(argv, self.folder / spec.get("cwd", "."), env, timeout)

    @property
    def needs_reported_calls(self) -> bool:
        """Whether its checks rest on the tool calls that the subject itself tells of."""
        if self.is_tapped or not is_an_app(subject_of(self.case) or {}):
            return False
        checks = self.kind.places_of_checks(self.resolved, Aspect.TOOLS)
        reads_results = (context_source(self.resolved) or {}).get("from") == "toolResults"
        return bool(checks or reads_results or self.kind.reducer(self.resolved))

    def is_secret(self, saved_name: str) -> bool:
        return secrets.looks_secret(saved_name) or saved_name in self.case.get("secrets", ())

    def before_waiting(self) -> None:
        """Call before the first thing that takes time or has an effect."""
        if not self.may_wait:
            raise MustWait

    def notice(self, message: str, level: str = "warning") -> None:
        self.notices[level, message] = None


Observe = Callable[[Spec, Context, AttemptLog], Checkpoints]
