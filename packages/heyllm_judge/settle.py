"""Settles one pending result."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from heyllm_core import kinds
from heyllm_core.checks.grading import Scale, max_drop
from heyllm_core.cli.lifecycle import describe_bug
from heyllm_core.errors import Refusal, Unverified
from heyllm_core.exchange.budget import Meter, OutOfBudget
from heyllm_core.identity.judging import ledger_case
from heyllm_core.model import pass_rate
from heyllm_core.model.attempts import Attempt, JudgmentRecord
from heyllm_core.model.failure import Failure
from heyllm_core.model.records import Result
from heyllm_core.model.results import mean_of_each, scores_over
from heyllm_core.model.status import Status
from heyllm_core.model.usage import Usage
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_core.store.baselines import Baselines
from heyllm_core.store.cache import Cache
from heyllm_core.store.ledger import Ledger
from heyllm_core.store.local import LocalStore, StoreError
from heyllm_core.store.runs import RunLog
from heyllm_core.text import secrets
from heyllm_core.text.key_shapes import lifelike
from heyllm_judge import prompt
from heyllm_judge.ballots import Purpose, ballots_of
from heyllm_judge.graders import Graders
from heyllm_judge.options import Options
from heyllm_judge.reliability import Reliability
from heyllm_judge.scoring import EPSILON, Judgment
from heyllm_judge.sources import Origin, Sources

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
    baselines: Baselines | None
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
        sources = Sources(
            self.environment,
            graders,
            self.project.store,
            self.project.options.judgments,
            policy,
            self.notices,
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
        status, failures = pass_rate.fold(made, resolved)
        if status == Status.PASS and (note := pass_rate.unchecked_note(made)):
            self.notices.append(note)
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
            failure = Failure(error.path or "judge", error.message).record()
            return {
                "status": Status.UNVERIFIED,
                "failures": [failure],
                "judgments": judgments,
                **flag,
            }
        status = Status.FAIL if failures else Status.INCONCLUSIVE if doubts else Status.PASS
        found = [failure.record() for failure in failures + doubts]
        return {**figures, "status": status, "failures": found, "judgments": judgments}

    def _drop(self, judgment: Judgment, spec: Any) -> Iterator[Failure]:
        baselines = None if self.project.options.update_baseline else self.project.baselines
        if judgment.ballot.purpose is not Purpose.RUBRIC or not spec.get("baseline", True):
            return
        baseline = baselines and baselines.get(
            self.environment.case.get("probeOf") or self.result["id"]
        )
        if not baseline or "score" not in baseline:
            return
        limit = max_drop(spec, self.environment.case.get("settings", {}))
        if Scale.of(baseline["checks"]) != judgment.ballot.scale:
            self.notices.append("its baseline is on another scale; renew it with --update-baseline")
        elif baseline["score"] - judgment.score > limit + EPSILON:
            yield Failure(
                "baseline",
                f"the score fell from {baseline['score']:g} to {judgment.score:g}, more than "
                f"maxDrop ({limit:g}); if that is acceptable, run with --update-baseline",
            )
