"""Decides whether a case is replayed under `--changed-only`, and fills the cache on every run."""

import contextlib
import math
import time
from collections.abc import Iterator
from typing import Self

from heyllm_core import wire
from heyllm_core.identity.project_files import exact_files_hash
from heyllm_core.identity.runs import (
    Parts,
    behind_checks,
    checks_key,
    judged_checks,
    model_parts,
    plain_case_key,
    verdict_key,
)
from heyllm_core.model.attempts import StoredTurn
from heyllm_core.model.cases import has_grader, subject_of
from heyllm_core.model.earlier_releases import upgraded_turn
from heyllm_core.model.results import scores_over
from heyllm_core.model.status import Status
from heyllm_core.model.turns import steps_of
from heyllm_core.model.values import Spec
from heyllm_core.providers.model import Model
from heyllm_core.store.baselines import Baselines
from heyllm_core.store.cache import Cache, CacheEntry
from heyllm_core.store.local import StoreError
from heyllm_core.suite.endpoints import has_think_tags, is_endpoint
from heyllm_core.suite.templates import mentions
from heyllm_core.text import secrets
from heyllm_exec.checkpoint import Outcome
from heyllm_exec.context import Context


def _all_checks(context: Context, checks: Spec) -> object:
    """All that a bare pass stood on. None if that cannot be known without the replies."""
    if context.kind.reducer(context.resolved):
        return None
    if not has_grader(context.case):
        return checks
    if context.session.options.judgments in ("frozen", "update"):
        return None
    baseline = Baselines(context.root / ".heyllm").get(context.case["id"]) or {}
    return judged_checks(checks, context.environment, baseline.get("score"))


def _key_of_plain_case(context: Context) -> str:
    """Empty unless the result follows from the case and a model's replies alone."""
    case, role = context.case, context.kind.model_role
    if not role or case.get("providers", {}).keys() != {role}:
        return ""
    if case["providers"][role]["kind"] not in wire.BY_PROVIDER_KIND:
        return ""
    if context.session.options.calls in ("update", "frozen") or "inputs" in case["layer"]:
        return ""
    if context.kind.reducer(context.resolved) or mentions(context.resolved, b'"$check":'):
        return ""
    return plain_case_key(context.resolved, role, context.environment)


def replies_that_passed(context: Context) -> list[list[StoredTurn]] | None:
    """The cached replies, if this very case passed on them, so that it needs no checking."""
    policy = context.policy
    if not policy.changed_only or policy.since is not None or not policy.keeps_outputs:
        return None
    with contextlib.suppress(StoreError):  # Replay reports it.
        if (key := _key_of_plain_case(context)) and (
            found := Cache(context.store, context.case["id"]).passing_replies(key)
        ):
            replies, at = found
            return None if policy.objection(at) else replies
    return None


class Replay:
    def __init__(self, context: Context, parts: Parts, checks: object, unseen: str = "") -> None:
        """`parts` is what is sent. With `checks` None, no bare pass can be reused.

        `unseen` says why the subject may have changed although `parts` has not.
        """
        self._unseen = unseen
        self._context = context
        self._policy = context.policy
        self._cache = Cache(context.store, context.case["id"])
        self.parts = parts
        if checks is not None and (behind := behind_checks(context.resolved, context.environment)):
            checks = checks, behind
        self._checks = checks_key(parts, checks)
        # With a cassette the case runs, and only its calls are replayed.
        has_cassette = context.kind.model_role and context.cassette
        self._entry = self._look_up() if self._policy.replay and not has_cassette else None

    @classmethod
    def of_model(cls, context: Context, model: Model) -> Self:
        inputs, checks = context.kind.split(context.resolved)
        parts = model_parts(inputs, context.resolved, model.settings, context.environment)
        keeps_outputs = context.policy.keeps_outputs
        unseen = ""
        if is_endpoint(model.settings) or context.needs_reported_calls:
            # Without such a check, a reply may lack its tool calls unnoticed.
            parts["checks on tool calls"] = str(context.needs_reported_calls)
        if is_endpoint(model.settings) and "watch" not in model.settings:
            unseen = "an endpoint without `watch` is asked anew"
            parts["a file of the project"] = exact_files_hash(context.environment)  # for --resume
        if context.is_tapped:  # So that no run without the tap takes these replies for its own.
            parts["the tap"] = "on"
        return cls(context, parts, None if keeps_outputs else _all_checks(context, checks), unseen)

    def replies(self, wanted: int) -> list[list[StoredTurn]] | None:
        """The turns of each attempt, if a probe has brought them or the cache has them."""
        stored = self._entry.replies if self._entry and self._policy.keeps_outputs else None
        if "replies" in self._context.given:
            stored = [self._context.given["replies"]] * wanted
        if stored is None:
            return None
        if len(stored) < wanted:
            self._context.reason = f"the cache has {len(stored)} of {wanted} usable replies"
            return None
        if "replies" not in self._context.given and self._lacks_usage(stored[:wanted]):
            self._context.reason = "the cache has no usage figures for it"
            return None
        replies = self._context.environment.restore(stored[:wanted])
        thinks = has_think_tags(
            subject_of(self._context.case) or {}, is_tapped=self._context.is_tapped
        )
        return [[upgraded_turn(turn, has_think_tags=thinks) for turn in each] for each in replies]

    def _lacks_usage(self, attempts: list[list[StoredTurn]]) -> bool:
        """Whether the case checks tokens or cost, and a cached reply has no usage figures."""
        if not mentions(self._context.resolved, b'"tokens":', b'"cost":'):
            return False
        steps = (step for turns in attempts for turn in turns for step in steps_of(turn))
        return any(step["type"] == "model" and "usage" not in step for step in steps)

    def earlier_pass(self) -> Outcome | None:
        """For a case whose outputs are not kept: its last result, if that passed these checks."""
        entry = self._entry
        if entry is None or (entry.replies is not None and self._policy.keeps_outputs):
            return None
        if not self._checks or entry.checks != self._checks:
            self._context.reason = "no reply was kept for these checks"
            return None
        scores = entry.passed
        if scores is None:
            with self._tolerant():
                scores = self._cache.get_verdict(verdict_key(entry.checks, entry.at))
        if scores is None or entry.replies is not None:
            self._context.reason = "it did not pass last time"
            return None
        return Outcome(Status.PASS, cached=True, scores=scores)

    def store(self, outcome: Outcome, replies: list[list[StoredTurn]] | None = None) -> None:
        is_kept = self._policy.keeps_outputs and not self._context.is_tapped
        kept = secrets.mask(replies) if is_kept else None
        if kept and kept is not replies and not secrets.is_restorable(replies):
            kept = []  # A check on what was overwritten could hold for that reason alone.
        passed = scores_over(outcome.attempts) if outcome.status == Status.PASS else None
        entry = CacheEntry(self.parts, kept, self._checks, passed, time.time())
        is_clean_pass = all(attempt["status"] == Status.PASS for attempt in outcome.attempts)
        if is_clean_pass and kept and kept is replies and not self._context.notices:
            entry.checks = _key_of_plain_case(self._context)
        if kept is None and outcome.status == Status.PENDING:  # The judge knows whether it passed.
            outcome.cache_key = verdict_key(entry.checks, entry.at)
        with self._tolerant():
            self._cache.put(entry)

    def _look_up(self) -> CacheEntry | None:
        entry = None
        with self._tolerant():
            entry = self._cache.get()
        if entry is None:
            reason = "not in the cache"
        elif changed := [
            k for k in self.parts | entry.parts if self.parts.get(k) != entry.parts.get(k)
        ]:
            reason = f"changed: {', '.join(changed)}"
        elif self._unseen and entry.at < (self._policy.since or math.inf):
            reason = self._unseen
        else:
            reason = self._policy.objection(entry.at) or ""
        self._context.reason = reason
        if entry is None or reason:
            return None
        self._context.replays_older_run = entry.at < (self._policy.since or 0)
        return entry

    @contextlib.contextmanager
    def _tolerant(self) -> Iterator[None]:
        try:
            yield
        except StoreError as error:
            self._context.notice(f"the cache is off: {error}")
