"""The cache behind `--changed-only`: each case's latest replies and votes, with secrets masked."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from heyllm_core.store.local import LocalStore, storable
from heyllm_core.stream.records import Record
from heyllm_core.text import jsontext

_MAX_AGE_DAYS = 7


@dataclass
class Policy:
    """What a case may take from the cache, and put in it."""

    changed_only: bool
    since: float | None  # under --resume: when the last run began
    max_age_days: float
    keeps_outputs: bool
    always: bool

    @classmethod
    def of(
        cls, case: Record, changed_only: bool, since: float | None, always: Sequence[str]
    ) -> "Policy":
        settings = case.get("settings", {}).get("changedOnly", {})
        days = case["spec"].get("maxCacheAgeDays", settings.get("maxCacheAgeDays", _MAX_AGE_DAYS))
        layers = {name.strip() for value in always for name in (value, *value.split(","))}
        return cls(changed_only, since, days, keeps_outputs(case), case["layer"]["name"] in layers)

    @property
    def replay(self) -> bool:
        return self.changed_only or self.since is not None

    def objection(self, at: float) -> str | None:
        """Why what was stored at that time is not replayed."""
        if self.always:
            return "--always"
        if not self.changed_only and at < (self.since or 0):
            return "the last run did not finish it"
        if not 0 <= time.time() - at < self.max_age_days * 86400:
            return f"the cache is older than {self.max_age_days:g} days"
        return None


def keeps_outputs(case: Record) -> bool:
    return bool(case.get("settings", {}).get("changedOnly", {}).get("cacheOutputs", True))


@dataclass
class Entry:
    parts: dict[str, str]  # a hash for each part of what was sent, and of where to
    replies: list[Any] | None  # the turns of each attempt; None if outputs are not kept
    checks: str  # a hash
    passed: Record | None  # the figures of the result, if it passed those checks
    at: float


class Cache:
    def __init__(self, store: LocalStore, case_id: str) -> None:
        self._store = store
        self._id = storable(case_id)

    def get(self) -> Entry | None:
        with self._store.transaction(write=False) as db:
            query = "SELECT parts, replies, checks, passed, at FROM replies WHERE case_id = ?"
            row = db.execute(query, (self._id,)).fetchone()
        if row is None:
            return None
        parts, replies, checks, passed, at = row
        return Entry(
            jsontext.loads(parts), jsontext.loads(replies), checks, jsontext.loads(passed), at
        )

    def put(self, entry: Entry) -> None:
        parts, replies, passed = map(jsontext.dumps, (entry.parts, entry.replies, entry.passed))
        row = self._id, parts, replies, entry.checks, passed, entry.at
        self._store.write("INSERT OR REPLACE INTO replies VALUES (?, ?, ?, ?, ?, ?)", row)

    def settle(self, checks: str, passed: Record | None) -> None:
        """Record a judge's verdict on an entry whose outputs were not kept."""
        with self._store.transaction() as db:
            query = "UPDATE replies SET passed = ? WHERE case_id = ? AND checks = ?"
            db.execute(query, (jsontext.dumps(passed), self._id, checks))

    def get_votes(self, slot: str, fingerprint: str) -> tuple[Any, float] | None:
        with self._store.transaction(write=False) as db:
            query = "SELECT votes, at FROM votes WHERE case_id = ? AND slot = ? AND fingerprint = ?"
            row = db.execute(query, (self._id, slot, fingerprint)).fetchone()
        return row and (jsontext.loads(row[0]), row[1])

    def put_votes(self, slot: str, fingerprint: str, votes: Any) -> None:
        row = self._id, slot, fingerprint, jsontext.dumps(votes), time.time()
        self._store.write("INSERT OR REPLACE INTO votes VALUES (?, ?, ?, ?, ?)", row)
