"""Joins the tools with OS pipes, exactly as a shell would.

Lint's first line says how many `heyllm-exec | heyllm-judge` pairs the suite needs. So that the
other tools can start up meanwhile, we read that line and relay lint's output ourselves.
"""

import contextlib
import shlex
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from typing import IO, Any, NamedTuple

from heyllm_core.cli import flags, lifecycle, programs, report_files
from heyllm_core.cli.entry import STOP_SIGNALS
from heyllm_core.runtime.guardian import Guardian
from heyllm_core.text import jsontext

RUN_TOOLS = (flags.LINT, flags.EXEC, flags.JUDGE, flags.TRIAGE, flags.RECORD, flags.REPORT)

MUTATE_TOOLS = (flags.LINT, flags.EXEC, flags.JUDGE, flags.MUTATE, flags.REPORT)
Child = subprocess.Popen[bytes]


class Stage(NamedTuple):
    tool: str
    arguments: list[str]

    def words(self, find: Callable[[str], str]) -> list[str]:
        program, *subcommand = self.tool.split()
        return [find(program), *subcommand, *self.arguments]

    def start(
        self, stdin: IO[bytes] | int, stdout: IO[bytes] | int | None, **options: Any
    ) -> Child:
        command = self.words(programs.require)
        # Descriptors stay open because --report-file may name one, as >(...) does.
        return subprocess.Popen(command, stdin=stdin, stdout=stdout, close_fds=False, **options)


class Plan:
    def __init__(self, tools: Sequence[str], options: Mapping[str, Any]) -> None:
        self._options = options = {**options, "writes": report_files.written_by(options)}
        self.lint, *self.rest = (Stage(tool, flags.arguments_for(tool, options)) for tool in tools)
        self.lint.arguments.extend(flags.operands(options.get("targets", ())))

    def earlier_pairs(self, first_line: bytes) -> list[Stage]:
        """The stages that go between lint and the rest."""
        try:
            has_no_gates = self._options["keep_going"] or self._options.get("dry_run")
            pairs = 1 if has_no_gates else jsontext.loads(first_line).get("pairs", 1)
        except ValueError:
            pairs = 1
        once = {**self._options, "calibrate": None}
        return [Stage(t, flags.arguments_for(t, once)) for t in (flags.EXEC, flags.JUDGE)] * (
            pairs - 1
        )

    def shell_line(self) -> str:
        with self.lint.start(
            subprocess.DEVNULL, subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as lint:
            assert lint.stdout
            stages = [self.lint, *self.earlier_pairs(lint.stdout.readline()), *self.rest]
        return " | ".join(shlex.join(s.words(programs.shell_name)) for s in stages)


class Pipeline:
    def __init__(self) -> None:
        self._children: list[tuple[Stage, Child]] = []
        self._guardian = Guardian("TERM", own_session=False)
        lifecycle.at_exit(self._guardian.dismiss)
        lifecycle.at_exit(lambda: self._forward(signal.SIGTERM))
        lifecycle.on_signals(self._forward)

    def through(self, plan: Plan) -> int:
        """The last stage's exit code, unless a stage died."""
        (lint,) = self._chain([plan.lint], subprocess.DEVNULL, subprocess.PIPE)
        first, *_, last = self._chain(plan.rest, subprocess.PIPE, None)
        assert lint.stdout and first.stdin
        line, sink = lint.stdout.readline(), first.stdin
        if earlier := plan.earlier_pairs(line):
            with sink:
                first = self._chain(earlier, subprocess.PIPE, sink)[0]
        assert first.stdin
        with contextlib.suppress(BrokenPipeError), lint.stdout as source, first.stdin as sink:
            chunk = line
            while chunk:
                sink.write(chunk)
                sink.flush()
                chunk = source.read1(1 << 16)  # type: ignore[attr-defined]
        verdict = last.wait()
        if verdict not in (0, 1):
            self._forward(signal.SIGTERM)  # nobody is reading what further calls would pay for
        return self._exit_code(last)

    def _chain(
        self, stages: list[Stage], stdin: int, stdout: IO[bytes] | int | None
    ) -> list[Child]:
        # Held back here until the stage is known, and there until it can end without a traceback.
        signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        self._guardian.start()
        chain: list[Child] = []
        for number, stage in enumerate(stages, 1):
            source = chain[-1].stdout if chain else None
            chain.append(
                stage.start(source or stdin, stdout if number == len(stages) else subprocess.PIPE)
            )
            self._children.append((stage, chain[-1]))
            if source:
                source.close()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        self._guardian.watch(lambda: (child.pid for _, child in self._children))
        return chain

    def _forward(self, number: int, _: object = None) -> None:
        for _stage, child in self._children:
            with contextlib.suppress(OSError):
                child.send_signal(number)

    def _exit_code(self, last: Child) -> int:
        refused = lifecycle.NOT_VERIFIED
        verdict = last.returncode
        for stage, child in self._children:
            code = child.wait()
            if code == 0 or (child is last and code in (1, refused)):
                continue
            # After exit 2 the report has said why, and has had the others stopped.
            if last.returncode != refused or (code != refused and -code not in STOP_SIGNALS):
                how = f"was killed by signal {-code}" if code < 0 else f"exited with {code}"
                lifecycle.say(f"NOT VERIFIED: {stage.tool} {how}")
            verdict = refused
        return verdict
