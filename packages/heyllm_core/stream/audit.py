"""Proves that a stream is complete, since a shell reports only its last command's exit code."""

from dataclasses import dataclass, field

from heyllm_core.model.cases import Case
from heyllm_core.model.records import End, Result, Start, is_error
from heyllm_core.model.status import Status
from heyllm_core.stream.reader import Line
from heyllm_core.text.display import count, some


@dataclass
class AuditedRun:
    """One `start` ... `end` stretch."""

    start: Start
    results: int = 0  # results seen, and cases in place of results
    mutants: int = 0


@dataclass
class Audit:
    """Feed it every line, then call `finish`.

    `losses` are records that should be there and are not, which `--partial` may forgive.
    `faults` are never forgiven.
    """

    runs: list[AuditedRun] = field(default_factory=list)
    losses: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    _open: AuditedRun | None = None
    _lines: int = 0
    _outside: int = 0
    _seen: dict[str, set[str]] = field(default_factory=dict)  # ids by suite
    _repeated: list[str] = field(default_factory=list)
    _unrun: list[str] = field(default_factory=list)
    _unjudged: list[str] = field(default_factory=list)
    _bad_lines: int = 0

    @property
    def complete(self) -> bool:
        return not self.losses and not self.faults

    def add(self, line: Line) -> None:
        self._lines += 1
        record = line.record
        if record is None:
            self._bad_lines += 1
            if self._bad_lines <= 3:
                self.faults.append(line.problem)
        elif record["type"] == "start":
            self._abandon()
            self._open = AuditedRun(record)
            self.runs.append(self._open)
        elif record["type"] == "end":
            self._end(record)
        elif record["type"] in ("case", "result"):
            self._count(record)
        elif record["type"] == "mutant":
            if self._open:
                self._open.mutants += 1
            else:
                self._outside += 1
        elif record["type"] == "notice" and is_error(record):
            tool = record.get("tool")
            self.faults.append(f"{tool}: {record['message']}" if tool else record["message"])

    def finish(self) -> None:
        self._abandon()
        if not self._lines:
            self.faults.append("the input is empty: an earlier tool failed, or sent nothing")
        if self._bad_lines > 3:
            self.faults.append(f"{count(self._bad_lines - 3, 'more line')} held no record")
        if self._outside:
            self.losses.append(f"{count(self._outside, 'record')} came without a `start`")
        if self._repeated:
            self.faults.append(f"more than one result for {some(self._repeated)}")
        if self._unjudged:
            self.faults.append(
                f"{count(len(self._unjudged), 'result')} still pending ({some(self._unjudged)}); "
                "put heyllm-judge after heyllm-exec in the pipe"
            )
        if self._unrun:
            pairs = max((run.start.get("pairs", 1) for run in self.runs), default=1)
            tools = f"`heyllm-exec | heyllm-judge` {pairs} times" if pairs > 1 else "heyllm-exec"
            self.faults.append(
                f"{count(len(self._unrun), 'case')} never ran ({some(self._unrun)}); "
                f"the pipe needs {tools}"
            )

    def _count(self, record: Case | Result) -> None:
        if self._open:
            self._open.results += 1
        else:
            self._outside += 1
        suite = str(self._open.start.get("suite")) if self._open else ""
        seen = self._seen.setdefault(suite, set())
        if record["id"] in seen:
            self._repeated.append(record["id"])
        seen.add(record["id"])
        if record["type"] == "case":
            self._unrun.append(record["id"])
        elif record["status"] == Status.PENDING:
            self._unjudged.append(record["id"])

    def _end(self, record: End) -> None:
        run = self._open
        if run is None or run.start["run"] != record["run"]:
            self._abandon()
            self.losses.append(f"run {record['run']} has an `end` but no `start`")
            return
        self._open = None
        if run.mutants != (sent := record.get("mutants", 0)):
            gaps = self.losses if run.mutants < sent else self.faults
            gaps.append(f"{count(run.mutants, 'mutant')} came, but {sent:,} were sent")
        due = record.get("results")
        if due is None:
            if not self._unrun:
                self.faults.append(f"run {record['run']} never passed through heyllm-exec")
        elif run.results < due:
            self.losses.append(f"{due - run.results:,} of {count(due, 'result')} went missing")
        elif run.results > due and not self._repeated:
            self.faults.append(f"{count(run.results, 'result')} came, but only {due:,} were sent")

    def _abandon(self) -> None:
        if self._open:
            self.losses.append(
                f"the stream is incomplete: it stops after {count(self._open.results, 'result')}, "
                "without its `end`"
            )
        self._open = None
