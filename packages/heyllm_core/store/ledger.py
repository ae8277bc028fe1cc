"""The ledger: how a judge has scored each item in its last runs."""

import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from heyllm_core.store.local import LocalStore, storable

RUNS_KEPT = 10
_COLUMNS = "run, output, score, max_spread, split"


class LedgerEntry(NamedTuple):
    run: str
    output: str  # a hash
    score: float
    max_spread: float
    split: bool  # this run's own votes disagreed


@dataclass(frozen=True)
class ItemHistory:
    entries: list[LedgerEntry]  # oldest first

    @property
    def runs(self) -> int:
        return len({entry.run for entry in self.entries})

    @property
    def scores(self) -> list[float]:
        return [entry.score for entry in self.entries]

    @property
    def spread(self) -> float:
        return round(max(self.scores) - min(self.scores), 9)

    def by_output(self) -> dict[str, "ItemHistory"]:
        groups = defaultdict(list)
        for entry in self.entries:
            groups[entry.output].append(entry)
        return {output: ItemHistory(entries) for output, entries in groups.items()}


class Ledger:
    def __init__(self, store: LocalStore) -> None:
        self._store = store

    def add(self, case_id: str, item: str, inputs: str, entry: LedgerEntry) -> ItemHistory:
        """Record a score. If the hash of the `inputs` has changed, the item starts afresh."""
        key = storable(case_id), storable(item)
        mine = "case_id = ? AND item = ?"
        with self._store.transaction() as db:
            db.execute(f"DELETE FROM ledger WHERE {mine} AND inputs != ?", (*key, inputs))
            db.execute(
                f"INSERT INTO ledger (case_id, item, inputs, at, {_COLUMNS}) "
                "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (*key, inputs, time.time(), *entry),
            )
            db.execute(
                f"DELETE FROM ledger WHERE {mine} AND run NOT IN (SELECT run FROM ledger "
                f"WHERE {mine} GROUP BY run ORDER BY max(rowid) DESC LIMIT {RUNS_KEPT})",
                (*key, *key),
            )
        return self.history(case_id, item, inputs)

    def history(self, case_id: str, item: str, inputs: str) -> ItemHistory:
        query = (
            f"SELECT {_COLUMNS} FROM ledger "
            "WHERE case_id = ? AND item = ? AND inputs = ? ORDER BY rowid"
        )
        rows = self._store.read(query, (storable(case_id), storable(item), inputs))
        return ItemHistory([LedgerEntry(*row) for row in rows])

    def items(self) -> Iterator[tuple[str, str, ItemHistory]]:
        if not self._store.exists():
            return
        groups = defaultdict(list)
        for row in self._store.read(f"SELECT case_id, item, {_COLUMNS} FROM ledger ORDER BY rowid"):
            groups[row[:2]].append(LedgerEntry(*row[2:]))
        for (case_id, item), entries in sorted(groups.items()):
            yield case_id, item, ItemHistory(entries)

    def forget(self, case_id: str, item: str) -> None:
        with self._store.transaction() as db:
            db.execute("DELETE FROM ledger WHERE case_id = ? AND item = ?", (case_id, item))
