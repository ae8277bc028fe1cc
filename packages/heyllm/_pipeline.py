"""Joins the tools with OS pipes, exactly as a shell would.

Lint's first line says how many `heyllm-exec | heyllm-judge` pairs the suite needs. So that the
other tools can start up meanwhile, we read that line and relay lint's output ourselves.
"""

import contextlib
import os
import shlex
import signal
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any

from heyllm._stage import Child, Stage
from heyllm_core.cli import flags, lifecycle, programs, report_files
from heyllm_core.cli.entry import STOP_SIGNALS
from heyllm_core.runtime.guardian import Guardian
from heyllm_core.text import jsontext

_CHECKING = (flags.LINT, flags.EXEC, flags.JUDGE)
RUN_TOOLS = (*_CHECKING, flags.GATE, flags.TRIAGE, flags.RECORD, flags.REPORT)
MUTATE_TOOLS = (*_CHECKING, flags.GATE, flags.MUTATE, flags.REPORT)
RECORD_TOOLS = (*_CHECKING, flags.GATE_RECORD)


class Plan:
    def __init__(self, tools: Sequence[str], options: Mapping[str, Any]) -> None:
        self._options = options = {**options, "writes": report_files.written_by(options)}
        # `heyllm record` freezes in its last stage, once nothing is left to accept.
        is_recording = options.get("for_record")
        early = {**options, "calls": None, "judgments": None} if is_recording else options
        self.lint, *self.rest = (
            Stage(tool, flags.arguments_for(tool, options if tool == tools[-1] else early))
            for tool in tools
        )
        self.lint.arguments.extend(flags.operands(options.get("targets", ())))

    def earlier_pairs(self, first_line: bytes) -> list[Stage]:
        """The stages that go between lint and the rest."""
        has_no_gates = any(map(self._options.get, ("keep_going", "dry_run", "for_record")))
        pairs = 1 if has_no_gates else jsontext.loads_or(first_line, {}).get("pairs", 1)
        once = {**self._options, "calibrate": None}
        return [Stage(t, flags.arguments_for(t, once)) for t in (flags.EXEC, flags.JUDGE)] * (
            pairs - 1
        )

    def shell_line(self) -> str:
        command, nothing = self.lint.words(programs.require), subprocess.DEVNULL
        with subprocess.Popen(
            command, stdin=nothing, stdout=subprocess.PIPE, stderr=nothing
        ) as lint:
            assert lint.stdout
            stages = [self.lint, *self.earlier_pairs(lint.stdout.readline()), *self.rest]
        return " | ".join(shlex.join(s.words(programs.shell_name)) for s in stages)


class Pipeline:
    def __init__(self) -> None:
        self._children: list[Child] = []
        self._guardian = Guardian("TERM", own_session=False)
        lifecycle.at_exit(self._guardian.dismiss)
        lifecycle.at_exit(lambda: self._forward(signal.SIGTERM))
        lifecycle.on_signals(self._forward)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If it is ignored, exit codes are lost.

    def through(self, plan: Plan) -> int:
        """The last stage's exit code, unless a stage died."""
        from_lint, to_us = os.pipe()
        os.close(self._chain([plan.lint], to_us))
        to_rest = self._chain(plan.rest, os.dup(1))
        last = self._children[-1]
        with contextlib.suppress(BrokenPipeError), open(from_lint, "rb") as source:
            chunk = source.readline()
            with open(self._chain(plan.earlier_pairs(chunk), to_rest), "wb") as sink:
                while chunk:
                    sink.write(chunk)
                    sink.flush()
                    chunk = source.read1(1 << 16)
        if last.wait() not in (0, 1):
            self._forward(signal.SIGTERM)  # nobody is reading what further calls would pay for
        return self._exit_code(last)

    def _chain(self, stages: list[Stage], stdout: int) -> int:
        """Takes over `stdout`, and returns the descriptor that feeds the first stage."""
        # Held back here until the stage is known, and there until it can end without a traceback.
        signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        self._guardian.start()
        pipes = [os.pipe() for _ in stages]
        inlets = [*(inlet for _, inlet in pipes), stdout]
        for stage, (source, _), sink in zip(stages, pipes, inlets[1:], strict=True):
            self._children.append(Child(stage, source, sink))
            os.close(source)
            os.close(sink)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        self._guardian.watch(lambda: (child.pid for child in self._children))
        return inlets[0]

    def _forward(self, number: int, _: object = None) -> None:
        for child in self._children:
            child.send_signal(number)

    def _exit_code(self, last: Child) -> int:
        refused = lifecycle.NOT_VERIFIED
        verdict = last.wait()
        for child in self._children:
            code = child.wait()
            if code == 0 or (child is last and code in (1, refused)):
                continue
            # After exit 2 the report has said why, and has had the others stopped.
            if verdict != refused or (code != refused and -code not in STOP_SIGNALS):
                how = f"was killed by signal {-code}" if code < 0 else f"exited with {code}"
                lifecycle.say(f"NOT VERIFIED: {child.tool} {how}")
            verdict = refused
        return verdict
