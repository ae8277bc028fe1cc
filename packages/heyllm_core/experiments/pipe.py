"""Gets probes from one `heyllm-exec --probe | heyllm-judge --probe`, which all cases share."""

import contextlib
import queue
import subprocess
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import cast

from heyllm_core.cli import flags, lifecycle, programs
from heyllm_core.cli.filters import FilterOptions
from heyllm_core.errors import Unverified
from heyllm_core.model.cases import Case, Given
from heyllm_core.model.records import (
    BudgetRecord,
    Record,
    Result,
    Start,
    is_error,
    new_run_id,
    new_start,
)
from heyllm_core.model.usage import Usage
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
        self._served: dict[str, str] = {}  # by the id of a saver, that of the probe that needs it
        self._of_savers: dict[str, Usage] = defaultdict(Usage)
        self._sent: Counter[str] = Counter()
        self._sending = threading.Lock()
        self._death: str | None = None

    def send(self, case: Case, *, keeps_its_id: bool = False) -> Box:
        """One that has `resolved` runs as it stands. Only under its own id can it save."""
        with self._sending:
            probe_id = case["id"] if keeps_its_id else self._next_id(case)
            box = self._waiting.setdefault(probe_id, queue.SimpleQueue())
            renamed: dict[str, str] = {}
            for saver in cast(Given, case).get("savers", ()):
                saver_id = self._next_id(saver)
                self._served[saver_id] = probe_id
                self._send(_as_probe(cast(Case, {**saver, "skipJudge": True}), saver_id, renamed))
                renamed[saver["id"]] = saver_id
            self._send(_as_probe(case, probe_id, renamed))
        return box

    def _next_id(self, case: Case) -> str:
        """The same on each run, so that `heyllm record` finds what it paid for before."""
        stem = f"{case['id']}#{'played ' if 'steering' in case else ''}"
        self._sent[stem] += 1
        return f"{stem}{self._sent[stem]}"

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
        values |= {"freeze": options.freeze, "for_record": options.for_record}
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
            if line.record["type"] == "result":
                self._deliver(line.record)
        self._death = cause
        for box in self._waiting.copy().values():
            box.put(None)
        for child in self._children:
            child.terminate()

    def _deliver(self, result: Result) -> None:
        usage = Usage.from_record(result.get("usage"))
        if probe_id := self._served.pop(result["id"], None):
            self._of_savers[probe_id] += usage
        elif box := self._waiting.pop(result["id"], None):
            usage += self._of_savers.pop(result["id"], Usage())
            box.put(result | {"usage": usage.record()})


def _as_probe(case: Case, probe_id: str, renamed: Mapping[str, str]) -> Case:
    probe = cast(Case, {key: value for key, value in case.items() if key != "savers"})
    if renamed and "needs" in case:
        probe["needs"] = {name: renamed[saver] for name, saver in case["needs"].items()}
    return probe | {"id": probe_id, "probeOf": case.get("probeOf", case["id"])}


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
