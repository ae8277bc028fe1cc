"""Passes the stream on, weighing the reds of layers with `gate: auto`.

Those reds wait for the run's `end`, since a layer is weighed as a whole, and since probing sooner
could use up a budget or a rate limit that a case still needs.
"""

import zlib
from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING

from heyllm_core.cli import lifecycle
from heyllm_core.cli.filters import FilterOptions
from heyllm_core.kinds.repeating import as_it_ran, saves_values
from heyllm_core.model.cases import Case, is_auto
from heyllm_core.model.records import Record, Result, Start, new_start
from heyllm_core.model.results import case_of, is_live, layer_of
from heyllm_core.model.status import RED, Status
from heyllm_core.model.usage import Usage
from heyllm_core.stream.reader import PassThrough
from heyllm_core.stream.writer import Writer
from heyllm_core.text import jsontext

if TYPE_CHECKING:
    from heyllm_gate.run import GateRun


@dataclass
class Options(FilterOptions):
    strict: bool = False


class Filter:
    def __init__(self, options: Options, out: Writer) -> None:
        self._options, self._out = options, out
        self._is_interrupted = False
        self._end: bytes | None = None
        self._begin(None)

    def consume(self, incoming: PassThrough) -> None:
        try:
            with lifecycle.grace_period(self._interrupt, seconds=2.2):
                for record, raw in incoming:
                    self._handle(record, raw)
                if self._end or not self._start:  # Bare results are what a filter leaves.
                    self._finish()
        finally:
            self._release()

    def _interrupt(self) -> None:
        self._is_interrupted = True

    def _begin(self, start: Start | None) -> None:
        self._start = start
        self._run: GateRun | None = None
        self._held: dict[str, list[Result]] = defaultdict(list)  # by layer
        self._with_a_pass: set[str] = set()  # layers, also those with an unverified case
        self._servers: list[Case] = []  # the cases that left one running
        self._cached: list[bytes] = []  # passes, which count only beside a red
        self._savers: dict[str, Case] = {}
        self._spent, self._results, self._is_whole = Usage(), 0, False

    def _handle(self, record: Record, raw: bytes) -> None:
        if self._end:
            self._finish()
        if record["type"] == "result" and "against" in layer_of(record) and "resolved" in record:
            raw = jsontext.dumps(record) if self._active().marks_new_checks(record) else raw
        if record["type"] == "start":
            self._release()
            self._begin(record)
        elif record["type"] == "end":
            self._end, self._is_whole = raw, self._results == record.get("cases")
            # A server lives until heyllm-exec ends, and only then can it be started for probes.
            if not self._servers:
                self._finish()
            return
        elif record["type"] == "weighing" and not self._options.strict:
            return  # The stream is weighed anew.
        elif record["type"] == "result" and self._takes(record, raw):
            return
        self._out.hold(raw)

    def _takes(self, result: Result, raw: bytes) -> bool:
        """Notes the result, and says whether it is held back."""
        self._results += 1
        self._spent += Usage.from_record(result.get("usage"))
        case, status = case_of(result), result["status"]
        if result.get("leftRunning") and "case" in result:
            self._servers.append(as_it_ran(case, result.get("attempts", ())))
        if b'"save"' in raw and saves_values(case):
            self._savers[result["id"]] = as_it_ran(case, result.get("attempts", ()))
        if self._options.strict or not is_auto(case) or not {"root", "spec"} <= case.keys():
            return False
        name, is_recorded = case["layer"]["name"], case["layer"].get("recorded")
        if status not in (*RED, Status.SKIPPED):
            self._with_a_pass.add(name)
        if not is_recorded and name in self._with_a_pass:  # Its reds can only warn.
            for red in self._held.pop(name, ()):
                self._out.hold(jsontext.dumps(red))
            return False
        if status in RED:
            result.pop("excused", None)
            result.pop("weighed", None)
            self._held[name].append(result)
        if is_recorded and status == Status.PASS and not is_live(result):
            self._cached.append(zlib.compress(raw, 1))
        elif is_recorded and status in (Status.PASS, *RED):
            self._active().add(result)
        return status in RED

    def _active(self) -> "GateRun":
        """Many runs have nothing to weigh, and so never load the rule."""
        if self._run is None:
            from heyllm_gate.run import GateRun

            self._run = GateRun(self._options, lambda: self._is_interrupted)
        return self._run

    def _finish(self) -> None:
        reds = [red for held in self._held.values() for red in held]
        for packed in self._cached if reds else ():
            self._active().add(jsontext.loads(zlib.decompress(packed)))
        for red in (red for red in reds if not layer_of(red).get("recorded")):
            self._active().add(red)
        if self._run and self._run.has_cases and not self._is_interrupted:
            if not self._is_whole:
                self._run.distrust_the_results()
            self._run.give_savers(self._savers)
            start = self._start or new_start()
            weighings = self._run.weigh(start, self._spent, self._with_a_pass, self._servers)
            for red in reds:
                self._run.mark(red)
            self._release()
            for weighing in weighings:  # What it quotes was masked as the probes were written.
                self._out.forward(jsontext.dumps(weighing))
            self._out.write_all(self._run.notices)
        self._release()
        if self._end:
            self._out.forward(self._end)
        self._end, self._run, self._cached = None, None, []

    def _release(self) -> None:
        for name in list(self._held):
            for red in self._held.pop(name):
                self._out.forward(jsontext.dumps(red))
