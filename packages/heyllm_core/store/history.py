"""Each case's recent results."""

from collections.abc import Sequence
from typing import NamedTuple

from heyllm_core.store.local import LocalStore, storable

RUNS_KEPT = 50


class Visit(NamedTuple):
    case_id: str
    run: str
    at: float
    status: str
    cached: bool
    passes: int
    attempts: int  # those that passed or failed
    tokens: int
    model: str | None  # the version that was served
    score: float | None
    setup: str | None  # a hash of the inputs, checks and providers
    files: str | None = None  # hashes of the files behind the user's own code


class History:
    def __init__(self, store: LocalStore) -> None:
        self._store = store

    def add(self, visits: Sequence[Visit]) -> None:
        # SQLite refuses half of a surrogate pair, in whichever field.
        rows = [[storable(v) if isinstance(v, str) else v for v in visit] for visit in visits]
        with self._store.transaction() as db:
            db.executemany(f"INSERT OR REPLACE INTO history VALUES (?{', ?' * 11})", rows)
            db.executemany(
                "DELETE FROM history WHERE rowid IN (SELECT rowid FROM history WHERE case_id = ? "
                f"ORDER BY at DESC LIMIT -1 OFFSET {RUNS_KEPT})",
                [row[:1] for row in rows],
            )

    def statuses_since(self, moment: float) -> dict[str, str]:
        """The latest of each case that has had a result since then."""
        query = "SELECT case_id, status FROM history WHERE at >= ? ORDER BY at"
        return dict(self._store.read(query, (moment,)))

    def of(self, case_id: str) -> list[Visit]:
        """Oldest first."""
        if not self._store.exists():
            return []
        rows = self._store.read(
            "SELECT * FROM history WHERE case_id = ? ORDER BY at", (storable(case_id),)
        )
        return [Visit(*row) for row in rows]
