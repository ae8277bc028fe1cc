"""The `--max-spend` counter that the tools of one run share, since a pipe runs only one way."""

import time
from pathlib import Path

from heyllm_core.store.local import store_at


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
