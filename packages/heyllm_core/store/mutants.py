"""Whether a case was red with a mutant. It holds no prompt and no reply."""

import contextlib
import time

from heyllm_core.store.cache import Policy
from heyllm_core.store.local import LocalStore, StoreError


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
