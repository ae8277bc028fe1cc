"""What is finished within a case, stored at once so that `--resume` need not pay for it again.

The cache has a case's replies only when all have come. So where a case takes several calls, each
goes here first; and so does the result of a case that asks no model.
"""

import contextlib
import time
from typing import Any

from heyllm_core.store.cache import Policy
from heyllm_core.store.local import LocalStore, StoreError, storable
from heyllm_core.text import jsontext


class Journal:
    """It is a convenience: a store that cannot be used is reported by the cache."""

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
