"""Decides whether a case is replayed under `--changed-only`, and fills the cache on every run."""

import contextlib
import math
import time
from collections.abc import Iterator
from typing import Self, TypeVar, cast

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
from heyllm_core.model.calls import Recording
from heyllm_core.model.cases import has_grader, subject_of
from heyllm_core.model.earlier_releases import lacks_usage, upgraded_turn
from heyllm_core.model.results import scores_over
from heyllm_core.model.status import Status
from heyllm_core.model.values import Spec
from heyllm_core.providers.model import Model
from heyllm_core.store.against import standard_for
from heyllm_core.store.cache import Cache, CacheEntry, Passed
from heyllm_core.store.local import StoreError
from heyllm_core.suite.endpoints import has_think_tags, is_endpoint
from heyllm_core.suite.templates import mentions
from heyllm_core.text import jsontext, secrets
from heyllm_exec.checkpoint import Outcome
from heyllm_exec.context import Context

_Stored = TypeVar("_Stored")


def _all_checks(context: Context, checks: Spec) -> object:
    """All that a bare pass stood on. None if that cannot be known without the replies."""
    if context.kind.reducer(context.resolved):
        return None
    if not has_grader(context.case):
        return checks
    if context.session.options.judgments in ("frozen", "update"):
        return None
    baseline = standard_for(context.case, context.root).baseline(context.case["id"]) or {}
    return judged_checks(checks, context.environment, baseline.get("score"))


def key_of_plain_case(context: Context) -> str:
    """Empty unless the result follows from the case and a model's replies alone."""
    case, role = context.case, context.kind.model_role
    if not role or case.get("providers", {}).keys() != {role} or not context.policy.keeps_outputs:
        return ""
    if case["providers"][role]["kind"] not in wire.BY_PROVIDER_KIND:
        return ""
    if context.session.options.calls in ("update", "frozen") or "inputs" in case["layer"]:
        return ""
    if context.kind.reducer(context.resolved) or mentions(context.resolved, b'"$check":'):
        return ""
    return plain_case_key(context.resolved, role, context.environment)


def earlier_pass(context: Context, key: str) -> Outcome | None:
    """The last result, if it passed under this key, which covers all that a pass stands on."""
    cache, policy = Cache(context.store, context.case["id"]), context.policy
    with contextlib.suppress(StoreError):  # Storing the new result will say so.
        if not (found := key and cache.result_under(key)) or policy.objection(found[1]):
            return None
        passed, at = found
        if passed is None and (verdict := cache.get_verdict(verdict_key(key, at))) is not None:
            passed = cast(Passed, verdict)
        if passed is not None:
            context.replays_older_run = at < (policy.since or 0)
            attempts = passed.pop("attempts", [])
            return Outcome(Status.PASS, attempts=attempts, cached=True, scores=passed)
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

    def calls(self, attempts: int) -> list[list[Recording]] | None:
        """Those of each attempt, if the cache has enough."""
        stored = self._enough(self._entry.calls if self._entry else None, attempts)
        was_retried = any("retried" in call for calls in stored or () for call in calls)
        return None if was_retried and self._needs_usage() else stored

    def turns(self, attempts: int) -> list[list[StoredTurn]] | None:
        """Those of each attempt, if a probe has brought them or an earlier release cached them."""
        context = self._context
        stored = self._enough(self._entry.turns if self._entry else None, attempts)
        if stored and lacks_usage(stored) and self._needs_usage():
            stored = None
        if "replies" in context.given:
            stored = [context.given["replies"]] * attempts
        if stored is None:
            return None
        thinks = has_think_tags(subject_of(context.case) or {}, is_tapped=context.is_tapped)
        return [
            [upgraded_turn(turn, has_think_tags=thinks) for turn in each]
            for each in context.environment.restore(stored)
        ]

    def _needs_usage(self) -> bool:
        """Whether the case must be asked again, given that the cache lacks some of its usage."""
        if is_checked := mentions(self._context.resolved, b'"tokens":', b'"cost":'):
            self._context.reason = "the cache has no usage figures for it"
        return is_checked

    def _enough(self, stored: list[_Stored] | None, attempts: int) -> list[_Stored] | None:
        if stored is None or not self._policy.keeps_outputs:
            return None
        if len(stored) < attempts:
            self._context.reason = f"the cache has {len(stored)} of {attempts} usable replies"
            return None
        return stored[:attempts]

    def bare_pass(self) -> Outcome | None:
        """For a case whose outputs are not kept: its last result, if that passed these checks."""
        entry = None if self._context.session.options.for_record else self._entry
        has_outputs = entry and (entry.calls is not None or entry.turns is not None)
        if entry is None or (has_outputs and self._policy.keeps_outputs):
            return None
        if has_outputs or not (outcome := earlier_pass(self._context, self._checks)):
            self._context.reason = "it has not passed these checks, and no reply was kept"
            return None
        return outcome

    def store(self, outcome: Outcome, calls: list[list[Recording]] | None = None) -> None:
        entry, checks = CacheEntry(self.parts, calls, time.time()), self._checks
        passed = None
        if outcome.status == Status.PASS:
            passed = cast(Passed, scores_over(outcome.attempts))
            if calls and (checks := self._key_of_whole_result(outcome, calls)):
                passed["attempts"] = [{**each, "cached": True} for each in outcome.attempts]
        if calls is None and outcome.status == Status.PENDING:  # The judge knows whether it passed.
            outcome.cache_key = verdict_key(checks, entry.at)
        with self._tolerant():
            self._cache.put(entry, checks, passed)

    def _key_of_whole_result(self, outcome: Outcome, calls: list[list[Recording]]) -> str:
        """Empty unless each attempt passed and was kept, with nothing to say of it or to mask."""
        passes = sum(each["status"] == Status.PASS for each in outcome.attempts)
        if not passes == len(calls) == len(outcome.attempts) or self._context.notices:
            return ""
        has_secret = secrets.may_be_in(jsontext.dumps(outcome.attempts))
        return "" if has_secret else key_of_plain_case(self._context)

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
