"""Notes that a run has ended with every case checked, so that `--resume` does not replay it."""

import threading
from pathlib import Path

from heyllm_core.model.records import End, Record, Result, Start, is_error
from heyllm_core.model.status import RED, Status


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
        if result["status"] not in self._done:
            self.give_up()
        elif "case" in result:
            self._roots.add(self._root or result["case"].get("root", ""))

    def _end(self, end: End) -> None:
        start = self._start
        if start is None or start["run"] != end["run"] or self._results != end.get("results"):
            return
        from heyllm_core.store import local, runs  # A judge with nothing to do starts without it.

        for root in self._roots:
            is_whole = self._results == start.get("cases")
            runs.finish(local.store_at(Path(root).absolute()), start, is_whole=is_whole)
