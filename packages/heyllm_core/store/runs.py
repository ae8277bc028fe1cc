"""When runs began, so that `--resume` knows which stored replies belong to the last one."""

import contextlib
import math
from pathlib import Path
from typing import NamedTuple

from heyllm_core.store.local import StoreError, store_at
from heyllm_core.stream.records import Record
from heyllm_core.text import jsontext


class Run(NamedTuple):
    since: float  # when it began or, if it was itself resumed, when the first of its line did
    selection: Record


def lane_of(shard: Record | None) -> str:
    """Shards may run side by side in one checkout, and each has a last run of its own."""
    return f"{shard['index']}/{shard['count']}" if shard else ""


def last(root: Path, lane: str, before: float = math.inf) -> Run | None:
    if not (store := store_at(root)).path.exists():
        return None
    with store.transaction(write=False) as db:
        query = "SELECT since, selection FROM runs WHERE lane = ? AND at < ? ORDER BY at DESC"
        row = db.execute(query, (lane, before)).fetchone()
    return row and Run(row[0], jsontext.loads(row[1]))


class Lineage:
    """A run's place in that record, for each project that it touches."""

    def __init__(self, start: Record, *, resume: bool) -> None:
        self._start = start
        self._resume = resume
        self._since: dict[Path, float | None] = {}

    def since(self, root: Path) -> float | None:
        """From when stored replies may be taken over; None for none. Also notes this run."""
        if root not in self._since:
            self._since[root] = None
            with contextlib.suppress(StoreError):  # storing the first reply will say so
                self._enter(root)
        return self._since[root]

    def _enter(self, root: Path) -> None:
        if (began := self._start.get("startedAt")) is None:
            return
        lane = lane_of(self._start.get("shard"))
        earlier = last(root, lane, began) if self._resume else None
        self._since[root] = earlier.since if earlier else None
        row = (
            lane,
            began,
            self._since[root] or began,
            jsontext.dumps(self._start.get("selection", {})),
        )
        with store_at(root).transaction() as db:
            db.execute("INSERT OR IGNORE INTO runs VALUES (?, ?, ?, ?)", row)
