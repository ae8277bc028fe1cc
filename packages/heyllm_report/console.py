"""The console report: a line for each result as it comes; then the answer, and the details."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from typing import TextIO

from heyllm_core.cli import lifecycle
from heyllm_core.model.records import Record, Result
from heyllm_core.model.results import case_of, layer_of, telling_attempt
from heyllm_core.model.status import RED, Status
from heyllm_core.stream import calibration
from heyllm_core.text.display import count
from heyllm_core.text.jsontext import is_number
from heyllm_report import findings, summary
from heyllm_report.details import Details
from heyllm_report.explanations import MOST_ALIKE, Explanations
from heyllm_report.findings import Finding
from heyllm_report.finished import Finished
from heyllm_report.terminal import Style, is_interactive

_ERASE = "\r\x1b[K"


class Progress:
    def __init__(self, terminal: TextIO) -> None:
        self.done = self.red = self.total = self.mutants = 0
        self._terminal = terminal
        self._started = time.monotonic()
        self._lock = threading.RLock()
        self._shown = self._stopped = False
        threading.Thread(target=self._tick, daemon=True).start()

    @contextlib.contextmanager
    def hidden(self) -> Iterator[None]:
        with self._lock:
            if self._shown:
                self._write(_ERASE)
            self._shown = False
            yield

    def stop(self) -> None:
        with self.hidden():
            self._stopped = True

    def _tick(self) -> None:
        with contextlib.suppress(OSError):
            while not self._stopped:
                time.sleep(0.2)
                with self._lock:
                    # Before the first record, the terminal belongs to lint's messages.
                    if not self._stopped and (self.total or self.done):
                        self._write(_ERASE + self._line())
                        self._shown = True

    def _line(self) -> str:
        line = f"{self.done:,}" + (f" of {self.total:,}" if self.total else "") + " done"
        line += f", {self.mutants:,} mutants tried" * bool(self.mutants)
        line += (
            f", {self.red:,} red" * bool(self.red) + f", {time.monotonic() - self._started:.0f} s"
        )
        return line[: (os.get_terminal_size(self._terminal.fileno()).columns or 80) - 1]

    def _write(self, text: str) -> None:
        self._terminal.write(text)
        self._terminal.flush()


class Console:
    def __init__(self, out: TextIO, *, verbose: bool, no_color: bool) -> None:
        self._out = out
        self._verbose = verbose
        self._style = Style(out, no_color=no_color)
        self._details = Details(self._style, verbose)
        self._layer: str | None = None
        self._explanations = Explanations(
            lambda result: "\n".join(self._details.lines(result)), self._style, verbose=verbose
        )
        self._progress = Progress(sys.stderr) if is_interactive(sys.stderr) else None
        if self._progress:
            lifecycle.at_exit(self._progress.stop)

    def count(self, record: Record) -> None:
        """Call for each record as it arrives, to show progress."""
        if not self._progress:
            return
        if record["type"] == "start":
            self._progress.total += record.get("cases", 0)
        elif record["type"] == "mutant":
            self._progress.mutants += 1
        elif record["type"] == "result":
            self._progress.done += 1
            self._progress.red += record["status"] in RED

    def add(self, result: Result) -> None:
        if result["status"] != Status.HALTED or self._verbose:
            self._announce(result)
        is_folded = (findings.group_of(result) or "excused" in result) and not self._verbose
        if result["status"] in (*RED, Status.UNVERIFIED) and not is_folded:
            self._explanations.add(result)

    def finish(self, run: Finished) -> None:
        if self._progress:
            self._progress.stop()
        self._print([""] if self._layer is not None else [])
        self._print(run.answer.lines(self._style))
        self._print(run.tally.coverage.faults.lines(self._style, verbose=self._verbose))
        for part in self._explanations.in_order(run.tally):
            if isinstance(part, Finding):
                self._print(["", *self._finding(part, run)])
            else:
                self._print(["", part.text, *part.alike])
        for record in run.tally.calibrations:
            self._print(["", *calibration.describe(record, None if self._verbose else MOST_ALIKE)])
        self._print([""])
        # A terminal shows the end, so what decided is named there once more.
        self._print(summary.decided_by(run, self._style))
        self._print(summary.lines(run, self._style, verbose=self._verbose))

    def _finding(self, finding: Finding, run: Finished) -> Iterator[str]:
        title = run.tally.findings.sentence(finding)
        if run.answer.tells_of(finding.group["id"]):  # Its figures stand just above.
            title = f"The evidence for {finding.triage['verdict'].upper()}"
            title += f", on {count(finding.reds, 'red')}"
        yield self._style(title, "bold")
        if not self._verbose:
            yield from findings.beneath(finding, self._style, MOST_ALIKE)

    def _announce(self, result: Result) -> None:
        style, status, layer = self._style, result["status"], layer_of(result)["name"]
        lines = [] if layer == self._layer else [style(layer, "bold")]
        self._layer = layer
        attempts = result.get("attempts", [])
        passes = sum(attempt.get("status") == Status.PASS for attempt in attempts)
        notes = [
            status if status not in (Status.PASS, Status.FAIL) else "",
            f"excused: {result['excused']}" if "excused" in result else "",
            result.get("reason"),
            "frozen verdict"
            if any(
                j.get("origin") == "frozen" for j in telling_attempt(result).get("judgments", ())
            )
            else "",
            f"score {result['score']:g}" if is_number(result.get("score")) else "",
            "replayed" if result.get("replayed") else "cached" if result.get("cached") else "",
            f"{passes} of {len(attempts)} attempts" if len(attempts) > 1 else "",
            f"{result['durationMs']} ms" if self._verbose and "durationMs" in result else "",
        ]
        note = ", ".join(str(note) for note in notes if note)
        line = f"  {style.mark(status)} {style(result.get('name', result['id']))}"
        lines.append(f"{line} {style(f'({note})', 'dim')}" if note else line)
        if self._verbose and status == Status.PASS:
            if description := case_of(result).get("description"):
                lines.append(f"    {style(description.strip(), 'dim')}")
            lines += self._details.judgments(telling_attempt(result))
        self._print(lines)

    def _print(self, lines: Iterable[str]) -> None:
        with self._progress.hidden() if self._progress else contextlib.nullcontext():
            self._out.write("".join(f"{line}\n" for line in lines))
            self._out.flush()
