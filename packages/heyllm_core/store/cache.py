"""What `--changed-only` and `--resume` replay: replies, votes and mutants, with secrets masked."""

import contextlib
import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from heyllm_core.model.attempts import Attempt, Scores, StoredTurn
from heyllm_core.model.calls import Recording
from heyllm_core.model.cases import Case
from heyllm_core.store.local import LocalStore, StoreError, storable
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
    red_at: float = 0  # when the case, as it is, last ended red

    @classmethod
    def of(
        cls, case: Case, changed_only: bool, since: float | None, always: Sequence[str]
    ) -> "Policy":
        settings = case.get("settings", {}).get("changedOnly", {})
        days: Any = case["spec"].get(
            "maxCacheAgeDays", settings.get("maxCacheAgeDays", _MAX_AGE_DAYS)
        )
        layers = [name.strip() for value in always for name in (value, *value.split(","))]
        return cls(changed_only, since, days, keeps_outputs(case), case["layer"]["name"] in layers)

    @classmethod
    def for_record(cls, case: Case, always: Sequence[str]) -> "Policy":
        """All in its store was paid for by a `heyllm record` that did not get to write it."""
        policy = cls.of(case, False, 1 if keeps_outputs(case) else None, always)
        return replace(policy, max_age_days=1)

    @property
    def replay(self) -> bool:
        return self.changed_only or self.since is not None

    def objection(self, at: float) -> str | None:
        """Why what was stored at that time is not replayed."""
        if self.always:
            return "--always"
        if not self.changed_only and at < (self.since or 0):
            return "the last run did not finish it"
        if self.changed_only and at <= self.red_at and at < (self.since or math.inf):
            return "it was red last time"
        if not 0 <= time.time() - at < self.max_age_days * 86400:
            return f"the cache is older than {self.max_age_days:g} days"
        return None


def keeps_outputs(case: Case) -> bool:
    return bool(case.get("settings", {}).get("changedOnly", {}).get("cacheOutputs", True))


class Passed(Scores, total=False):
    attempts: list[Attempt]  # if outputs are kept


@dataclass
class CacheEntry:
    parts: dict[str, str]  # a hash for each part of what was sent, and of where to
    calls: list[list[Recording]] | None  # of each attempt; None if outputs are not kept
    at: float
    turns: list[list[StoredTurn]] | None = None  # what earlier releases kept in place of calls


class Cache:
    def __init__(self, store: LocalStore, case_id: str) -> None:
        self._store = store
        self._id = storable(case_id)

    def get(self) -> CacheEntry | None:
        query = "SELECT parts, coalesce(calls, 'null'), at, replies FROM replies WHERE case_id = ?"
        if (row := self._store.read_one(query, (self._id,))) is None:
            return None
        parts, calls, at, turns = row
        return CacheEntry(jsontext.loads(parts), jsontext.loads(calls), at, jsontext.loads(turns))

    def result_under(self, checks: str) -> tuple[Passed | None, float] | None:
        """If the entry has this key: what stands of its result if that was a pass, and its time."""
        query = "SELECT passed, at FROM replies WHERE case_id = ? AND checks = ?"
        row = self._store.read_one(query, (self._id, checks))
        return row and (jsontext.loads(row[0]), row[1])

    def put(self, entry: CacheEntry, checks: str, passed: Passed | None) -> None:
        parts, calls, result = map(jsontext.dumps, (entry.parts, entry.calls, passed))
        row = self._id, parts, checks, result, entry.at, calls
        query = "INSERT OR REPLACE INTO replies VALUES (?, ?, 'null', ?, ?, ?, ?)"
        self._store.write_evidence(query, row)

    def forget(self) -> None:
        """The case's replies, calls and votes, so that the next run asks again."""
        for table in ("replies", "votes", "verdicts"):
            self._store.write_evidence(f"DELETE FROM {table} WHERE case_id = ?", (self._id,))

    def get_verdict(self, key: str) -> Scores | None:
        """The scores, if the judge passed the replies of an entry that does not hold them."""
        query = "SELECT passed FROM verdicts WHERE case_id = ? AND key = ?"
        row = self._store.read_one(query, (self._id, key))
        return cast(Scores | None, row and jsontext.loads(row[0]))

    def put_verdict(self, key: str, passed: Scores | None) -> None:
        row = self._id, key, jsontext.dumps(passed), time.time()
        self._store.write_evidence("INSERT OR REPLACE INTO verdicts VALUES (?, ?, ?, ?)", row)

    def get_votes(self, slot: str, fingerprint: str) -> tuple[Any, float] | None:
        query = "SELECT votes, at FROM votes WHERE case_id = ? AND slot = ? AND fingerprint = ?"
        row = self._store.read_one(query, (self._id, slot, fingerprint))
        return row and (jsontext.loads(row[0]), row[1])

    def put_votes(self, slot: str, fingerprint: str, votes: Any) -> None:
        row = self._id, slot, fingerprint, jsontext.dumps(votes), time.time()
        self._store.write_evidence("INSERT OR REPLACE INTO votes VALUES (?, ?, ?, ?, ?)", row)


def forget_with_probes(
    store: LocalStore, case_ids: Iterable[str], *, but_probes: bool = False
) -> None:
    """All that is kept of these cases. A probe has the id of its case, a # and a suffix."""
    rows = [
        (each, f"{each}#", each if but_probes else f"{each}$") for each in map(storable, case_ids)
    ]
    with store.transaction() as db:
        for table in ("replies", "votes", "verdicts", "journal"):
            query = f"DELETE FROM {table} WHERE case_id = ? OR (case_id >= ? AND case_id < ?)"
            db.executemany(query, rows)


class Journal:
    """What is finished within a case, stored at once for `--resume`.

    The cache has a case's replies only when all have come. So where a case takes several calls,
    each goes here first; and so does the result of a case that asks no model. A store that
    cannot be used is reported by the cache.
    """

    def __init__(self, store: LocalStore, case_id: str, policy: Policy) -> None:
        self._store = store
        self._id = storable(case_id)
        self._policy = policy

    def get(self, slot: str, fingerprint: str, not_before: float = 0) -> Any:
        if self._policy.since is None:
            return None
        with contextlib.suppress(StoreError):
            query = (
                "SELECT value, at FROM journal WHERE case_id = ? AND slot = ? AND fingerprint = ?"
            )
            row = self._store.read_one(query, (self._id, slot, fingerprint))
            if (
                row
                and row[1] >= max(self._policy.since, not_before)
                and not self._policy.objection(row[1])
            ):
                return jsontext.loads(row[0])
        return None

    def all_under(self, prefix: str, fingerprint: str) -> list[Any]:
        """The values of the slots that start so, oldest first."""
        if self._policy.since is None:
            return []
        query = (
            "SELECT value, at FROM journal WHERE case_id = ?1 AND substr(slot, 1, length(?2)) = ?2 "
            "AND fingerprint = ?3 AND at >= ?4 ORDER BY at"
        )
        with contextlib.suppress(StoreError):
            rows = self._store.read(query, (self._id, prefix, fingerprint, self._policy.since))
            return [jsontext.loads(value) for value, at in rows if not self._policy.objection(at)]
        return []

    def put(self, slot: str, fingerprint: str, masked: bytes) -> None:
        with contextlib.suppress(StoreError):
            row = self._id, slot, fingerprint, masked, time.time()
            self._store.write_evidence("INSERT OR REPLACE INTO journal VALUES (?, ?, ?, ?, ?)", row)

    def forget(self, prefix: str = "") -> None:
        with contextlib.suppress(StoreError):
            query = "DELETE FROM journal WHERE case_id = ?1 AND substr(slot, 1, length(?2)) = ?2"
            self._store.write_evidence(query, (self._id, prefix))


class Mutants:
    """It is a convenience, so a store that cannot be used only costs calls."""

    def __init__(self, store: LocalStore, policy: Policy) -> None:
        self._store = store
        self._policy = policy

    def get(self, key: str) -> bool | None:
        if not self._policy.replay:
            return None
        with contextlib.suppress(StoreError):
            row = self._store.read_one("SELECT red, at FROM mutants WHERE key = ?", (key,))
            return bool(row[0]) if row and not self._policy.objection(row[1]) else None
        return None

    def put(self, key: str, red: bool) -> None:
        with contextlib.suppress(StoreError):
            row = key, red, time.time()
            self._store.write_evidence("INSERT OR REPLACE INTO mutants VALUES (?, ?, ?)", row)
