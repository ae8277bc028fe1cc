"""When runs began and ended, so that `--resume` knows which stored replies are its own."""

import contextlib
import math
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from heyllm_core.model.cases import Case, ShardNumber
from heyllm_core.model.records import End, Record, Result, Start, is_error, shard_label
from heyllm_core.model.status import RED, Status
from heyllm_core.model.values import JsonObject
from heyllm_core.model.weighing import Ruling, ruling_of
from heyllm_core.store.cache import Policy
from heyllm_core.store.local import LocalStore, StoreError, Stores, store_at
from heyllm_core.text import jsontext


class PastRun(NamedTuple):
    since: float  # when it began or, if it was itself resumed, when the first of its line did
    changed_only: bool
    selection: JsonObject


def lane_of(shard: ShardNumber | None) -> str:
    """Shards may run side by side in one checkout, and each has a last run of its own."""
    return shard_label(shard) if shard else ""


def last_unfinished(store: LocalStore, lane: str, before: float = math.inf) -> PastRun | None:
    if not store.exists():
        return None
    query = "SELECT * FROM runs WHERE lane = ? AND at < ? AND NOT finished ORDER BY at DESC LIMIT 1"
    row = store.read_one(query, (lane, before))
    return PastRun(row[2], bool(row[3]), jsontext.loads(row[4])) if row else None


def finish(store: LocalStore, start: Start, *, is_whole: bool) -> None:
    """Nothing is left of this run to resume, nor of earlier ones whose cases it has all run."""
    if "startedAt" not in start or not store.exists():
        return
    lane, began = lane_of(start.get("shard")), start["startedAt"]
    selection, layers = start.get("selection", {}), set(_layers_of(start))
    with contextlib.suppress(StoreError), store.transaction() as db:
        query = "SELECT at, selection, layers FROM runs WHERE lane = ? AND at <= ? AND NOT finished"
        for at, its_selection, its_layers in db.execute(query, (lane, began)).fetchall():
            has_its_cases = not selection or selection == jsontext.loads(its_selection)
            has_its_layers = layers.issuperset(jsontext.loads(its_layers or "[]"))
            if at == began or (is_whole and has_its_cases and has_its_layers):
                db.execute("UPDATE runs SET finished = 1 WHERE lane = ? AND at = ?", (lane, at))


def _layers_of(start: Start) -> list[str]:
    return [layer["name"] for layer in start.get("layers", ())]


def start_of_last(store: LocalStore) -> float | None:
    """When the last run began. If that was a shard, its siblings count as part of it."""
    if not store.exists():
        return None
    lanes = store.read("SELECT lane, since, max(at) FROM runs GROUP BY lane ORDER BY 3")
    split = lanes[-1][0].partition("/")[2] if lanes else ""
    return min((since for lane, since, _ in lanes if lane.partition("/")[2] == split), default=None)


class RunLog:
    """A run's place in that record, for each project that it touches."""

    def __init__(
        self,
        start: Start,
        stores: Stores,
        *,
        resume: bool,
        changed_only: bool,
        for_record: bool = False,
    ) -> None:
        self._for_record = for_record
        self._stores = stores
        self._start = start
        self._resume = resume
        self._changed_only = changed_only
        self._resumed: dict[Path, PastRun | None] = {}

    def policy(self, case: Case, root: Path, always: Sequence[str]) -> Policy:
        """What the case may take from the store. The first call also notes this run."""
        if self._for_record:
            return Policy.for_record(case, always)
        if root not in self._resumed:
            self._resumed[root] = None
            with contextlib.suppress(StoreError):  # storing the first reply will say so
                self._enter(root)
        run = self._resumed[root]
        changed_only = self._changed_only or bool(run and run.changed_only)
        return Policy.of(case, changed_only, run.since if run else None, always)

    def _enter(self, root: Path) -> None:
        if (began := self._start.get("startedAt")) is None:
            return
        lane = lane_of(self._start.get("shard"))
        self._resumed[root] = run = (
            last_unfinished(self._stores(root), lane, began) if self._resume else None
        )
        since, changed_only = (run.since, run.changed_only) if run else (began, False)
        selection = jsontext.dumps(self._start.get("selection", {}))
        layers = jsontext.dumps(_layers_of(self._start))
        row = lane, began, since, changed_only or self._changed_only, selection, layers
        self._stores(root).write("INSERT OR IGNORE INTO runs VALUES (?, ?, ?, ?, ?, ?, 0)", row)


class RunEnds:
    """Feed it the records that leave a tool."""

    def __init__(self, root: str | None, *, after_triage: bool) -> None:
        """Before triage a red is unfinished work too, since its probes may yet be cut short."""
        self._root = root
        self._done = {Status.PASS, Status.SKIPPED, *(RED if after_triage else ())}
        self._start: Start | None = None
        self._roots: set[str] = set()
        self._results = 0
        self._lock = threading.Lock()

    def add(self, record: Record) -> None:
        if record["type"] == "result":
            self._add_result(record)
        elif record["type"] == "start":
            self._start, self._roots, self._results = record, set(), 0
        elif record["type"] == "end":
            self._end(record)
        elif record["type"] == "case" or is_error(record):
            self.give_up()

    def give_up(self) -> None:
        self._start = None

    def _add_result(self, result: Result) -> None:
        with self._lock:
            self._results += 1
        if result["status"] not in self._done or ruling_of(result) == Ruling.OPEN:
            self.give_up()
        elif "case" in result:
            self._roots.add(self._root or result["case"].get("root", ""))

    def _end(self, end: End) -> None:
        start = self._start
        if start is None or start["run"] != end["run"] or self._results != end.get("results"):
            return
        for root in self._roots:
            is_whole = self._results == start.get("cases")
            finish(store_at(Path(root).absolute()), start, is_whole=is_whole)
