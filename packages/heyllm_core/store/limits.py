"""The counters that several tools and runs share: for `--max-spend` and `requestsPerMinute`."""

import time
from collections.abc import Callable
from pathlib import Path

from heyllm_core.store.local import LocalStore, store_at


class SharedCounter:
    def __init__(self, root: Path, budget: str) -> None:
        self._store = store_at(root)
        self._budget = budget
        with self._store.transaction() as db:
            db.execute("INSERT OR IGNORE INTO spend VALUES (?, 0, ?)", (budget, time.time()))

    def total(self) -> int:
        row = self._store.read_one("SELECT tokens FROM spend WHERE budget = ?", (self._budget,))
        return int(row[0]) if row else 0

    def add(self, tokens: int) -> None:
        with self._store.transaction() as db:
            db.execute(
                "UPDATE spend SET tokens = tokens + ? WHERE budget = ?", (tokens, self._budget)
            )


def claim_turn(store: LocalStore, provider: str, wait_after: Callable[[float], float]) -> float:
    """The time still to wait, by `wait_after` the last call. With none, the turn is taken."""
    with store.transaction() as db:
        row = db.execute("SELECT at FROM pace WHERE provider = ?", (provider,)).fetchone()
        left = wait_after(row[0] if row else 0)
        if left <= 0:
            db.execute("INSERT OR REPLACE INTO pace VALUES (?, ?)", (provider, time.time()))
    return left
