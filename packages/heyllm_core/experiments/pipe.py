"""Gets probes from one `heyllm-exec --probe | heyllm-judge --probe`, which all cases share."""

import contextlib
import itertools
import queue
import subprocess
import threading
from collections.abc import Callable
from pathlib import Path

from heyllm_core.cli import flags, lifecycle, programs
from heyllm_core.cli.filters import FilterOptions
from heyllm_core.errors import Unverified
from heyllm_core.model.cases import Case
from heyllm_core.model.records import (
    BudgetRecord,
    Record,
    Result,
    Start,
    is_error,
    new_run_id,
    new_start,
)
from heyllm_core.model.values import JsonObject
from heyllm_core.store.limits import SharedCounter
from heyllm_core.store.local import StoreError
from heyllm_core.stream import reader
from heyllm_core.text import jsontext

Box = queue.SimpleQueue[Result | None]  # where the result of one probe arrives


class ProbePipe:
    def __init__(self, options: FilterOptions, start: Start, spent: int, root: Path | None) -> None:
        """`start` is that of the run, which has `spent` this many tokens."""
        budget = _budget(start.get("budget"), options.max_spend, spent, root)
        self._options = options
        self._start: Start = {**new_start(), "layers": []}
        if budget:
            self._start["budget"] = budget
        self._children: list[subprocess.Popen[bytes]] = []
        self._waiting: dict[str, Box] = {}
        self._numbers = itertools.count(1)
        self._sending = threading.Lock()
        self._death: str | None = None

    def send(self, case: Case, *, keeps_its_id: bool = False) -> Box:
        """One that has `resolved` runs as it stands. Only under its own id can it save."""
        with self._sending:
            probe_id = case["id"] if keeps_its_id else f"{case['id']}#{next(self._numbers)}"
            box = self._waiting.setdefault(probe_id, queue.SimpleQueue())
            self._send({**case, "id": probe_id, "probeOf": case["id"]})
        return box

    def wait_for(self, box: Box, meanwhile: Callable[[], None]) -> Result:
        """Raises Unverified if the pipe has broken."""
        while not self._death or not box.empty():
            # A signal that another thread took would not end one long wait.
            with contextlib.suppress(queue.Empty):
                if result := box.get(timeout=0.5):
                    return result
            meanwhile()
        raise Unverified(f"the probes stopped: {self._death}")

    def close(self) -> None:
        if self._children:
            self._send({"type": "end", "run": self._start["run"], "cases": 0})
            with contextlib.suppress(OSError):
                self._children[0].stdin.close()  # type: ignore[union-attr]
            for child in self._children:
                child.wait()

    def _send(self, record: Record) -> None:
        if not self._children:
            self._launch()
        pipe = self._children[0].stdin
        assert pipe
        with contextlib.suppress(OSError):  # the reading thread will find out why
            pipe.write(jsontext.dumps(record) + b"\n")
            pipe.flush()

    def _launch(self) -> None:
        options = self._options
        values: JsonObject = {"probe": True, "concurrency": options.concurrency}
        values["freeze"] = options.freeze
        for name, mode in (("calls", options.calls), ("judgments", options.judgments)):
            values[name] = mode if mode == "frozen" or options.freeze else None
        for tool in (flags.EXEC, flags.JUDGE):
            source = self._children[-1].stdout if self._children else None
            command = [programs.require(tool), *flags.arguments_for(tool, values)]
            child = subprocess.Popen(
                command, stdin=source or subprocess.PIPE, stdout=subprocess.PIPE
            )
            lifecycle.at_exit(child.terminate)
            self._children.append(child)
            if source:
                source.close()
        threading.Thread(target=self._receive, daemon=True).start()
        self._send(self._start)

    def _receive(self) -> None:
        output, cause = self._children[-1].stdout, "heyllm-exec or heyllm-judge ended"
        assert output
        for line in reader.parse(output, "probes"):
            if line.record is None:
                cause = line.problem
                break
            if line.record["type"] == "notice" and is_error(line.record):
                cause = line.record["message"]
                break
            if line.record["type"] == "result" and line.record["id"] in self._waiting:
                self._waiting.pop(line.record["id"]).put(line.record)
        self._death = cause
        for box in self._waiting.copy().values():
            box.put(None)
        for child in self._children:
            child.terminate()


def _budget(
    shared: BudgetRecord | None, limit: int | None, spent: int, root: Path | None
) -> BudgetRecord | None:
    """The run's own counter, or a new one that starts from what the run has spent."""
    if limit is None or root is None:
        return shared
    budget: BudgetRecord = {"id": shared["id"] if shared else new_run_id(), "limit": limit}
    if not shared:
        try:
            SharedCounter(root, budget["id"]).add(spent)
        except StoreError:
            budget["limit"] = 0  # what cannot be counted is not spent
    return budget
