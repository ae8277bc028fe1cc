"""Decides whether a case is replayed under `--changed-only`, and fills the cache on every run."""

import contextlib
import functools
import hashlib
import time
from collections.abc import Iterator, Mapping
from typing import Any

from heyllm_core.providers.model import Model
from heyllm_core.store.baselines import Baselines
from heyllm_core.store.cache import Cache, Entry, keeps_outputs
from heyllm_core.store.local import StoreError, store_at
from heyllm_core.stream.records import Record, Status
from heyllm_core.suite import anatomy
from heyllm_core.suite.fingerprints import provider_identity, without_ignored
from heyllm_core.text import jsontext, secrets
from heyllm_exec.context import Context
from heyllm_exec.outcome import Outcome


def _hash(value: Any) -> str:
    """Key order counts: that of a schema's properties steers what a model writes."""
    return _hash_of(jsontext.dumps(value))


@functools.lru_cache(maxsize=32)  # most parts are the same from case to case
def _hash_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:20]


def _all_checks(context: Context, checks: dict[str, Any]) -> Any:
    """All that a bare pass stood on. None if that cannot be known without the replies."""
    if "judge" not in context.case["providers"]:
        return None if "dispatch" in checks else checks
    if "dispatch" in checks or context.session.options.judgments in ("frozen", "update"):
        return None
    baseline = Baselines(context.root / ".heyllm").get(context.case["id"]) or {}
    drop = baseline.get("score"), context.case["settings"].get("maxDrop")
    return checks, provider_identity(context.environment.provider("judge")), drop


class Replay:
    def __init__(self, context: Context, parts: Mapping[str, Any], checks: Any) -> None:
        """`parts` is what is sent, by name. With `checks` None, no bare pass can be reused."""
        options = context.session.options
        self._context = context
        self._policy = context.policy
        self._cache = Cache(store_at(context.root), context.case["id"])
        self.parts = {name: _hash(value) for name, value in parts.items()}
        self._checks = "" if checks is None else jsontext.digest([self.parts, checks])[:20]
        self._entry = self._look_up() if self._policy.replay and not options.probe else None

    @classmethod
    def of_model(cls, context: Context, model: Model) -> "Replay":
        inputs, checks = anatomy.split(context.resolved)
        params = {f"params.{key}": value for key, value in inputs.pop("params", {}).items()}
        parts = without_ignored(inputs | params, context.resolved) | provider_identity(
            model.settings
        )
        parts["provider code"] = anatomy.code_hash(model.settings, context.root)
        if model.settings["kind"] in ("python", "command"):  # they can read these
            parts["variables"] = context.environment.variables
        return cls(
            context, parts, None if keeps_outputs(context.case) else _all_checks(context, checks)
        )

    def replies(self, wanted: int) -> list[list[Record]] | None:
        """The turns of each attempt, if the cache has them."""
        if self._context.session.options.probe and "replies" in self._context.case:
            # A frozen output has no latency, and is not asked for one.
            given = self._context.environment.restore(self._context.case["replies"])
            return [[{"latencyMs": 0, **turn} for turn in given]] * wanted
        stored = self._entry.replies if self._entry and self._policy.keeps_outputs else None
        if stored is not None and len(stored) < wanted:
            self._context.reason = f"the cache has {len(stored)} of {wanted} usable replies"
            return None
        replies: list[list[Record]] | None = self._context.environment.restore(
            stored and stored[:wanted]
        )
        return replies

    def earlier_pass(self) -> Outcome | None:
        """For a case whose outputs are not kept: its last result, if that passed these checks."""
        entry = self._entry
        if entry is None or (entry.replies is not None and self._policy.keeps_outputs):
            return None
        if (
            entry.replies is None
            and entry.passed is not None
            and entry.checks == self._checks != ""
        ):
            return Outcome(Status.PASS, cached=True, fields=entry.passed)
        same = entry.checks == self._checks != ""
        self._context.reason = (
            "it did not pass last time" if same else "no reply was kept for these checks"
        )
        return None

    def store(self, outcome: Outcome, replies: list[list[Record]] | None = None) -> None:
        if self._context.session.options.probe:
            return
        kept = secrets.mask(replies) if self._policy.keeps_outputs else None
        passed: Record | None = {} if outcome.status == Status.PASS else None
        if kept is None and outcome.status == Status.PENDING:
            outcome.fields["cacheKey"] = self._checks  # the judge knows whether it passed
        with self._tolerant():
            self._cache.put(Entry(self.parts, kept, self._checks, passed, time.time()))

    def _look_up(self) -> Entry | None:
        entry = None
        with self._tolerant():
            entry = self._cache.get()
        if entry is None:
            reason = "not in the cache"
        elif changed := [
            k for k in self.parts | entry.parts if self.parts.get(k) != entry.parts.get(k)
        ]:
            reason = f"changed: {', '.join(changed)}"
        else:
            reason = self._policy.objection(entry.at) or ""
        self._context.reason = reason
        return None if reason else entry

    @contextlib.contextmanager
    def _tolerant(self) -> Iterator[None]:
        try:
            yield
        except StoreError as error:
            self._context.notice(f"the cache is off: {error}")
