"""Settles one pending result."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, cast

from heyllm_core import kinds
from heyllm_core.checks.grading import Scale, max_drop
from heyllm_core.cli.flags import JUDGE
from heyllm_core.cli.lifecycle import describe_bug
from heyllm_core.errors import Refusal, Unverified
from heyllm_core.exchange.budget import UNCOUNTED, Budget, Meter, OutOfBudget
from heyllm_core.identity.judging import ledger_case
from heyllm_core.model import results
from heyllm_core.model.attempts import Attempt, JudgmentRecord
from heyllm_core.model.cases import Case, Given
from heyllm_core.model.records import Record, Result, Start, new_run_id, new_start, notice
from heyllm_core.model.results import mean_of_each, scores_over
from heyllm_core.model.status import Failure, Status
from heyllm_core.model.usage import Usage
from heyllm_core.model.values import JsonObject
from heyllm_core.runtime.environment import CaseEnvironment, Environments
from heyllm_core.store import last_reds
from heyllm_core.store.against import standard_for
from heyllm_core.store.cache import Cache
from heyllm_core.store.ledger import Ledger
from heyllm_core.store.local import LocalStore, StoreError, stores_for
from heyllm_core.store.runs import RunLog
from heyllm_core.text import secrets
from heyllm_core.text.key_shapes import lifelike
from heyllm_judge import calibrating, prompt
from heyllm_judge.ballots import Purpose, ballots_of
from heyllm_judge.embedding import CASES_AT_ONCE
from heyllm_judge.options import Options
from heyllm_judge.reliability import Reliability
from heyllm_judge.scoring import EPSILON, Judgment
from heyllm_judge.sources import Graders, Origin, Sources

_NOT_FROZEN = (
    "its judge or embedder was asked live, since --calls frozen does not cover those; freeze them "
    "with --judgments update, and pass --judgments frozen"
)
_GRADING = (
    "rubric metrics threshold minScores scale votes judgeParams reliability "
    "context reference repeat fingerprintIgnore baseline maxDrop"
).split()


@dataclass(frozen=True)
class ProjectState:
    """What the cases of one project share in one run."""

    run: str
    options: Options
    store: LocalStore
    run_log: RunLog


@dataclass
class Settlement:
    """The result came masked. Only what goes to the judge is restored, and what is new masked."""

    result: Result
    environment: CaseEnvironment
    meter: Meter
    project: ProjectState
    notices: list[str] = field(default_factory=list)
    _origins: set[Origin] = field(default_factory=set)
    _unsettled: bool = False  # some ballot got no verdict that could be frozen

    def settle(self) -> Result:
        started = time.monotonic()
        try:
            settled = self._settle()
        except Refusal:
            raise
        except Exception as error:
            message = error.message if isinstance(error, Unverified) else describe_bug(error)
            failure = secrets.mask(Failure("judge", message).record())
            settled = self.result | {"status": Status.UNVERIFIED, "failures": [failure]}
        has_asked = self.meter.usage.calls or Origin.LIVE in self._origins
        if has_asked and self.project.options.calls == "frozen":
            self.notices.append(_NOT_FROZEN)
        usage = Usage.from_record(settled.get("usage")) + self.meter.usage
        took = settled.get("durationMs", 0) + round((time.monotonic() - started) * 1000)
        if "variant" in settled["case"] and "usage" in settled:
            settled["subjectUsage"] = settled["usage"]
        return settled | {"usage": usage.record(), "durationMs": took}

    def _settle(self) -> Result:
        resolved = self.result["resolved"]
        spec = self.environment.restore({key: resolved[key] for key in _GRADING if key in resolved})
        has_asked = bool(Usage.from_record(self.result.get("usage")).calls)
        graders = Graders(self.environment, spec, self.meter, has_asked)
        policy = self.project.run_log.policy(
            self.environment.case, self.environment.root, self.project.options.always
        )
        if policy.changed_only:
            policy.red_at = last_reds.noted_at(
                last_reds.CACHED, self.project.store, self.environment
            )
        sources = Sources(
            self.environment,
            graders,
            self.project.store,
            self.project.options,
            policy,
            self.notices,
            [self.result["resolved"], self.result["attempts"]],
        )
        reliability = Reliability(
            self.result["id"],
            spec,
            self.project.run,
            ledger_case(self.result, self.environment, prompt.VERSION),
            None if self.project.options.no_ledger else Ledger(self.project.store),
            self.notices,
        )
        made = [
            attempt | secrets.mask(self._attempt(attempt, index, sources, reliability))
            if attempt["status"] == Status.PENDING
            else attempt
            for index, attempt in enumerate(self.result["attempts"])
        ]
        if sources.frozen and sources.updating:
            sources.frozen.save(complete=not self._unsettled)
        status, failures = results.fold_attempts(made, resolved)
        if status == Status.PASS and (note := results.unchecked_note(made)):
            self.notices.append(note)
        if status == Status.FAIL:
            self._note_the_red(has_asked_the_subject=has_asked)
        figures = scores_over(made)
        if key := self.result.get("cacheKey"):
            with contextlib.suppress(StoreError):
                cache = Cache(self.project.store, self.result["id"])
                cache.put_verdict(key, figures if status == Status.PASS else None)
        settled: Result = {**self.result, "status": status, "failures": failures, "attempts": made}
        self._mark_cached(settled)
        if settled["cached"] and policy.since is not None and not policy.changed_only:
            settled["resumed"] = True
        return {**settled, **figures}

    def _note_the_red(self, *, has_asked_the_subject: bool) -> None:
        options, has_asked = self.project.options, Origin.LIVE in self._origins
        if options.probe or options.for_record:
            return
        note = partial(last_reds.note, store=self.project.store, environment=self.environment)
        if "frozen" not in (options.calls, options.judgments):
            note(last_reds.CACHED, was_asked=has_asked or has_asked_the_subject)
        if options.calls == "update":
            note(last_reds.FROZEN_CALLS, was_asked=has_asked_the_subject)

    def _mark_cached(self, settled: Result) -> None:
        """A result is cached if nothing about it was asked afresh."""
        was_cached = self.result.get("cached", False)
        if Origin.LIVE in self._origins:
            settled["cached"] = False
            if was_cached:
                settled["reason"] = "the reply is cached, but the judge had to be asked"
            return
        is_written = kinds.of(self.environment.case).is_written(self.result["resolved"])
        settled["cached"] = was_cached or (is_written and self._origins == {Origin.CACHE})

    def _attempt(
        self, attempt: Attempt, index: int, sources: Sources, reliability: Reliability
    ) -> Attempt:
        """The fields that settle an attempt."""
        spec = reliability.spec
        judgments: list[JudgmentRecord] = []
        figures: Attempt = {}
        metrics = {name: [value] for name, value in attempt.get("metrics", {}).items()}
        failures: list[Failure] = []
        doubts: list[Failure] = []
        try:
            for ballot in (
                b
                for brief in secrets.map_texts(
                    self.environment.restore(attempt["briefs"]), lifelike
                )
                for b in ballots_of(brief, spec)
            ):
                sourced = sources.votes_on(ballot, index)
                judgment = sourced.judgment
                self._origins.add(sourced.origin)
                judge = sources.graders.name_of(ballot)
                judgments.append(judgment.record() | {"origin": sourced.origin, "judge": judge})
                if sourced.model:
                    judgments[-1]["model"] = sourced.model
                if ballot.purpose is Purpose.RUBRIC:
                    figures["score"] = judgment.score
                for name, value in judgment.metrics.items():
                    metrics.setdefault(name, []).append(value)
                    figures["metrics"] = mean_of_each(metrics)
                if doubted := reliability.doubts(judgment, sourced.origin):
                    doubts += doubted
                    self._unsettled = True
                    continue
                failures += [*judgment.failures(spec), *self._drop(judgment, spec)]
                if sources.frozen and sources.updating:
                    sources.frozen.add(judgment)
        except Unverified as error:
            self._unsettled = True
            flag: Attempt = {"outOfBudget": True} if isinstance(error, OutOfBudget) else {}
            failure = Failure.of_error(error, "judge").record()
            return {
                "status": Status.UNVERIFIED,
                "failures": [failure],
                "judgments": judgments,
                **flag,
            }
        status = Status.FAIL if failures else Status.INCONCLUSIVE if doubts else Status.PASS
        found = [failure.record() for failure in failures + doubts]
        return {**figures, "status": status, "failures": found, "judgments": judgments}

    def _baseline(self) -> JsonObject | None:
        case, options = self.environment.case, self.project.options
        if options.probe and "baseline" in case:
            return cast(Given, case)["baseline"]
        if options.update_baseline:
            return None
        record = standard_for(case, self.environment.root)
        return record.baseline(case.get("probeOf") or self.result["id"])

    def _drop(self, judgment: Judgment, spec: Any) -> Iterator[Failure]:
        if judgment.ballot.purpose is not Purpose.RUBRIC or not spec.get("baseline", True):
            return
        baseline = self._baseline()
        if not baseline or "score" not in baseline:
            return
        limit = max_drop(spec, self.environment.case.get("settings", {}))
        if Scale.of(baseline["checks"]) != judgment.ballot.scale:
            self.notices.append("its baseline is on another scale; renew it with `heyllm record`")
        elif baseline["score"] - judgment.score > limit + EPSILON:
            yield Failure(
                "baseline",
                f"the score fell from {baseline['score']:g} to {judgment.score:g}, more than "
                f"maxDrop ({limit:g}); if that is acceptable, run `heyllm record --accept`",
            )


class Session:
    def __init__(self, options: Options, start: Start) -> None:
        self._options = options
        self._environments = Environments(options.root, options.concurrency)
        self._budget = Budget(options.max_spend, start)
        self._run = new_run_id()  # not the stream's: judging a saved stream again is another run
        self._stores = stores_for(keeps_no_state=options.probe, for_record=options.for_record)
        self._run_log = RunLog(
            start if options.resume else new_start(),  # Only heyllm-exec notes a new run.
            self._stores,
            resume=options.resume,
            changed_only=options.changed_only,
            for_record=options.for_record,
        )
        self._projects: dict[Path, ProjectState] = {}
        self._judges: dict[str, Case] = {}  # a case that uses each

    def count_upstream(self, tokens: int) -> None:
        if not self._budget.shared_as:
            self._budget.charge(tokens)

    def meet(self, case: Case) -> None:
        if judge := case.get("providers", {}).get("judge"):
            self._judges.setdefault(judge["name"], case)

    def admit(self, case: Case) -> CaseEnvironment:
        """Call on the reading thread, before `settle`."""
        environment = self._environments.of(case)
        self._budget.attach(environment.root)
        if environment.root not in self._projects:
            state = self._stores(environment.root), self._run_log
            self._projects[environment.root] = ProjectState(self._run, self._options, *state)
        self._run_log.policy(case, environment.root, ())  # so that no thread is the first
        return environment

    def at_once(self, environment: CaseEnvironment) -> int:
        """An embedder gets one call at a time, however many cases wait for it."""
        has_judge = "judge" in environment.case.get("providers", ())
        return environment.concurrency if has_judge else CASES_AT_ONCE

    def settle(self, result: Result) -> tuple[Result, list[str]]:
        environment = self._environments.of(result["case"])
        settlement = Settlement(
            result, environment, Meter(self._budget), self._projects[environment.root]
        )
        return settlement.settle(), settlement.notices

    def closing_records(self, file: str | None) -> Iterator[Record]:
        if file:
            rows = calibrating.read(file)
            environments = [self.admit(case) for case in self._judges.values()]
            for environment in (
                environments if environments and calibrating.need_a_judge(rows) else [None]
            ):
                record = calibrating.calibrate(file, rows, environment, self._budget)
                yield record
                if problem := calibrating.shortcoming(record):
                    yield notice("error", problem, tool=JUDGE)
        if self._budget.has_blind_spots:
            yield notice("warning", UNCOUNTED, tool=JUDGE)
