"""Runs experiments. It enforces budgets and `probeApps`, and stops at an outage.

An experiment is a rule and its arms. A rule is a generator: it yields the arms that it wants asked
next, is sent their outcomes, and returns its evidence. So it does no I/O, and can be run on dice.
An arm is one version of a case, which `Probe` builds.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self, TypeVar, cast

from heyllm_core.cli import lifecycle
from heyllm_core.cli.filters import FilterOptions
from heyllm_core.errors import Unverified
from heyllm_core.exchange.budget import SPENT
from heyllm_core.experiments.memory import ProbeMemory
from heyllm_core.experiments.pipe import Box, ProbePipe
from heyllm_core.experiments.probes import Probe
from heyllm_core.kinds.repeating import runs_an_app, why_forbidden
from heyllm_core.kinds.unseen import is_an_app
from heyllm_core.model.cases import Case, Given, subject_of
from heyllm_core.model.records import Notice, Result, Start, notice
from heyllm_core.model.results import crash_as_failure, steps_in, telling_attempt
from heyllm_core.model.status import Status
from heyllm_core.model.steps import errors_in, writes_in
from heyllm_core.model.usage import Usage
from heyllm_core.text import jsontext
from heyllm_core.text.display import count

AT_ONCE = 64  # experiments; heyllm-exec holds their probes to each layer's concurrency
_RUN_NO_APP = ("dryRun", "replies", "briefs")  # fields of a probe
_ASKED = ("provider", "judge")  # the paths of a failure to get a reply
_OUTAGE = 16  # probes in a row that one provider could not answer
_LEAST_TOKENS, _LEAST_CALLS = 500_000, 2_000
_PROGRESS_SECONDS = 10


class Outcome(NamedTuple):
    passed: bool | None  # None if the probe could not be checked
    problem: str = ""  # why not
    is_unpaid: bool = False  # a budget kept it from being asked
    result: Result | None = None

    @property
    def is_unpatched(self) -> bool:
        """Whether some request of it could not be changed as its arm demands."""
        attempts = self.result.get("attempts", ()) if self.result else ()
        return any(attempt.get("unpatched") for attempt in attempts)


Key = TypeVar("Key")  # what a rule knows an arm by
Found = TypeVar("Found")
Rule = Generator[Sequence[Key], Sequence[Outcome], Found]


def follow(rule: Rule[Key, Found], ask: Callable[[Sequence[Key]], Sequence[Outcome]]) -> Found:
    try:
        arms = next(rule)
        while True:
            arms = rule.send(ask(arms))
    except StopIteration as end:
        found: Found = end.value
        return found


def checked(outcomes: Sequence[Outcome]) -> list[bool]:
    """Whether each passed. Raises Unverified if one could not be checked."""
    for outcome in (outcome for outcome in outcomes if outcome.passed is None):
        raise Unverified(outcome.problem)
    return [bool(outcome.passed) for outcome in outcomes]


class Budget(NamedTuple):
    """What all probes together may use. `--max-spend` holds besides, for the whole run."""

    tokens: float = float("inf")
    calls: float = float("inf")
    fix: str = ""

    @classmethod
    def by_default(cls, run: Usage, times: int, options: FilterOptions, start: Start) -> Self:
        """So many times what the run itself used, unless the user has set a limit."""
        if options.max_spend is not None or "budget" in start:
            return cls()
        tokens, calls = max(_LEAST_TOKENS, times * run.tokens), max(_LEAST_CALLS, times * run.calls)
        return cls(tokens, calls, "to allow more, give --max-spend")


@dataclass
class Account:
    """What the probes of one case, or of one mutant, have used and met."""

    memory: ProbeMemory | None = None
    counts_crashes: bool = False  # as failures, and not as probes that could not be checked
    usage: Usage = field(default_factory=Usage)
    failures: int = 0
    failures_amid_errors: int = 0  # The provider answered some call of these with an error.
    patched_failures: int = 0
    unpatched_failures: int = 0


@dataclass
class AppRuns:
    """How often probes have run the user's app, which may have effects that we cannot see."""

    runs: int = 0
    withheld: int = 0  # writes to services

    def add(self, case: Case, result: Result) -> None:
        given, attempts = cast(Given, case), result.get("attempts", ())
        self.runs += len(attempts) + result.get("reruns", 0) + len(given.get("savers", ()))
        writes = writes_in(step for each in attempts for step in each.get("steps", ()))
        self.withheld += sum("replayed" in call for call in writes)

    def sentence(self, who: str) -> str:
        """Empty if they have not."""
        said = f"{who} ran your app {count(self.runs, 'more time')}" * bool(self.runs)
        writes = count(self.withheld, "write to a service was", "writes to services were")
        return f"{said}; {writes} answered without being sent" if self.withheld else said

    def notices(self, who: str, tool: str) -> list[Notice]:
        return [notice("info", self.sentence(who), tool) | {"appRuns": self.runs}] * bool(self.runs)


class Engine:
    """Threads may share it."""

    def __init__(
        self, options: FilterOptions, start: Start, spent: int, root: Path | None, budget: Budget
    ) -> None:
        """`start` is that of the run, which has `spent` this many tokens."""
        self.accounts: dict[str, Account] = defaultdict(Account)  # by the id of a case
        self.usage = Usage()
        self.app_runs = AppRuns()
        self._pipe_after = partial(ProbePipe, options, start, root=root)
        self._pipe, self._spent, self._budget = self._pipe_after(spent), spent, budget
        self._lock = threading.Lock()
        self._probes = self._paid = self._in_flight = self._uncounted = 0
        self._errors: dict[str, list[str]] = defaultdict(list)  # in a row, for each provider
        self._told_at = time.monotonic()

    def run(self, rule: Rule[Probe, Found], account: Account | None = None) -> Found:
        return follow(rule, lambda probes: self.ask(probes, account))

    def ask(self, probes: Sequence[Probe], account: Account | None = None) -> list[Outcome]:
        """One round. Without an `account`, each is charged to that of its case."""
        with self._lock:
            own = [account or self.accounts[probe.case["id"]] for probe in probes]
        sent = [self._send(*pair) for pair in zip(probes, own, strict=True)]
        return [
            self._booked(probe, each, got if isinstance(got, Outcome) else self._await(*got, each))
            for probe, each, got in zip(probes, own, sent, strict=True)
        ]

    def results_of(self, cases: Sequence[Case], *, keep_their_ids: bool = False) -> list[Result]:
        """For runs that no rule counts, whatever their status. May raise Unverified."""
        for why in filter(None, map(_why_forbidden, cases)):
            raise Unverified(why)
        boxes = [self._pipe.send(case, keeps_its_id=keep_their_ids) for case in cases]
        results = [self._pipe.wait_for(box, self._show_progress) for box in boxes]
        with self._lock:
            for case, result in zip(cases, results, strict=True):
                self._count_runs(case, result)
                self.usage += _usage_of(result)
                self.accounts[case["id"]].usage += _usage_of(result)
        return results

    def result_of(self, probe: Probe) -> Result:
        (result,) = self.results_of([probe.record()])
        return (
            crash_as_failure(result) if self.accounts[probe.case["id"]].counts_crashes else result
        )

    def restart(self) -> None:
        """Ends the apps that are running. The budget goes on."""
        self._pipe.close()
        self._pipe = self._pipe_after(self._spent + self.usage.tokens)

    def close(self) -> None:
        self._pipe.close()
        for account in self.accounts.values():
            if account.memory:  # It was kept only in case we were stopped.
                account.memory.forget()

    def _send(self, probe: Probe, account: Account) -> Outcome | tuple[Probe, Box, str]:
        """Its outcome if that takes no asking, and else what to wait for."""
        case = probe.record()
        if probe.is_a_mix and probe.kind.missing_check(probe.spec):
            return Outcome(True)  # It has lost all of its checks, and so cannot fail.
        if why := _why_forbidden(case):
            return Outcome(None, why)
        slot = account.memory.next_slot(case) if account.memory else ""
        if account.memory and (remembered := account.memory.get(slot)):
            return _outcome_of(probe, remembered)
        with self._lock:
            if not probe.is_free and (refusal := self._refusal(case)):
                return refusal
            self._in_flight += not probe.is_free
        return probe, self._pipe.send(case), slot

    def _refusal(self, case: Case) -> Outcome | None:
        if len(errors := self._errors[_providers_of(case)]) >= _OUTAGE:
            return Outcome(None, errors[-1])
        # Those that are under way are expected to cost as much as the others did.
        share = (self._in_flight + 1) / max(1, self._paid)
        tokens = self.usage.tokens * (1 + share)
        to_come = max(self._in_flight + 1, self.usage.calls * share)
        calls = self.usage.calls + self._uncounted + to_come
        if tokens <= self._budget.tokens and calls <= self._budget.calls:
            return None
        is_calls = calls > self._budget.calls
        limit = f"{self._budget.calls:,} calls" if is_calls else f"{self._budget.tokens:,} tokens"
        return Outcome(None, f"the budget of {limit} ended; {self._budget.fix}", is_unpaid=True)

    def _await(self, probe: Probe, box: Box, slot: str, account: Account) -> Outcome:
        try:
            result = self._pipe.wait_for(box, self._show_progress)
        except Unverified as error:
            return Outcome(None, error.message)
        outcome = _outcome_of(probe, crash_as_failure(result) if account.counts_crashes else result)
        if account.memory and outcome.result and outcome.passed is not None:
            account.memory.put(slot, outcome.result)
        usage = _usage_of(result)
        with self._lock:
            self.usage, account.usage = self.usage + usage, account.usage + usage
            self._probes += 1
            self._count_runs(probe.record(), result)
            self._paid += bool(usage.calls)
            if not probe.is_free:
                self._in_flight -= 1
                self._uncounted += not usage.calls  # A call that fails may count as none.
                errors = self._errors[_providers_of(probe.case)]
                errors[:] = [*errors, outcome.problem] if _met_an_outage(outcome) else []
        self._show_progress()
        return outcome

    def _count_runs(self, case: Case, result: Result) -> None:
        if runs_an_app(case) and case.keys().isdisjoint(_RUN_NO_APP):
            self.app_runs.add(case, result)

    def _booked(self, probe: Probe, account: Account, outcome: Outcome) -> Outcome:
        if outcome.passed is False and outcome.result:
            steps = steps_in(outcome.result)
            with self._lock:
                account.failures += 1
                account.failures_amid_errors += bool(errors_in(steps))
                account.patched_failures += bool(probe.steering.get("patches"))
                account.unpatched_failures += outcome.is_unpatched
        return outcome

    def _show_progress(self) -> None:
        with self._lock:
            if time.monotonic() < self._told_at + _PROGRESS_SECONDS:
                return
            self._told_at = time.monotonic()
        calls, tokens = count(self.usage.calls, "call"), count(self.usage.tokens, "token")
        lifecycle.say(f"probing: {count(self._probes, 'probe')} so far, with {calls} and {tokens}")


def _why_forbidden(case: Case) -> str:
    return why_forbidden(case) if case.keys().isdisjoint(_RUN_NO_APP) else ""


def _outcome_of(probe: Probe, result: Result) -> Outcome:
    # A failure before any reply, such as a reducer that is gone, says nothing of the model.
    if result["status"] not in (Status.PASS, Status.FAIL) or not result["attempts"]:
        problem = result["failures"][0]["message"] if result["failures"] else result["status"]
        return Outcome(None, problem, SPENT in problem, result)
    outcome = Outcome(result["status"] == Status.PASS, result=result)
    if outcome.is_unpatched and probe.steering.get("mustPatch"):
        return Outcome(None, "its prompt could not be changed in flight", result=result)
    return outcome


def _met_an_outage(outcome: Outcome) -> bool:
    """The user's own code may fail on one side of a comparison alone, and is no outage."""
    if outcome.passed is not None or outcome.is_unpaid or not outcome.result:
        return False
    attempt, failures = telling_attempt(outcome.result), outcome.result["failures"]
    is_a_providers = any(failure["path"] in _ASKED for failure in failures)
    has_errors = bool(errors_in(attempt.get("steps", ())))
    return has_errors or (
        is_a_providers and not is_an_app(subject_of(outcome.result["case"]) or {})
    )


def _providers_of(case: Case) -> str:
    return jsontext.digest(case.get("providers"))


def _usage_of(result: Result) -> Usage:
    return Usage.from_record(result["usage"]) + Usage.from_record(result.get("simulatorUsage"))
