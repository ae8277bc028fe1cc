"""Joins the tools with OS pipes, exactly as a shell would."""

import contextlib
import shlex
import signal
import subprocess
from collections.abc import Mapping
from typing import Any, NamedTuple

from heyllm import _tools
from heyllm_core.cli import flags, lifecycle
from heyllm_core.cli.entry import STOP_SIGNALS

RUN_TOOLS = (flags.LINT, flags.EXEC, flags.REPORT)


class Stage(NamedTuple):
    tool: str
    arguments: list[str]


def plan(options: Mapping[str, Any]) -> list[Stage]:
    return [Stage(tool, flags.arguments_for(tool, options)) for tool in RUN_TOOLS]


def shell_line(stages: list[Stage]) -> str:
    return " | ".join(shlex.join([_tools.shell_name(s.tool), *s.arguments]) for s in stages)


def run(stages: list[Stage]) -> int:
    """The last stage's exit code, unless a stage died."""
    children: list[subprocess.Popen[bytes]] = []

    def forward(number: int, _: object = None) -> None:
        for child in children:
            with contextlib.suppress(OSError):
                child.send_signal(number)

    lifecycle.at_exit(lambda: forward(signal.SIGTERM))
    lifecycle.on_signals(forward)
    # Held back until every stage exists, and in each stage until it can end without a traceback.
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    for stage in stages:
        source = children[-1].stdout if children else None
        children.append(
            subprocess.Popen(
                [_tools.require(stage.tool), *stage.arguments],
                stdin=source or subprocess.DEVNULL,
                stdout=None if stage is stages[-1] else subprocess.PIPE,
                close_fds=False,  # --report-file may name a descriptor, as >(...) does
            )
        )
        if source:
            source.close()
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    verdict = children[-1].wait()
    if verdict not in (0, 1):
        forward(signal.SIGTERM)  # nobody is reading what further calls would pay for
    return _exit_code(stages, [child.wait() for child in children])


def _exit_code(stages: list[Stage], codes: list[int]) -> int:
    verdict = codes[-1]
    if verdict in (0, 1) and not any(codes[:-1]):
        return verdict
    for stage, code in zip(stages, codes, strict=True):
        stopped_by_us = verdict not in (0, 1) and -code in STOP_SIGNALS and stage is not stages[-1]
        explained = verdict == lifecycle.NOT_VERIFIED and code == lifecycle.NOT_VERIFIED
        if code and not stopped_by_us and not explained and (stage is not stages[-1] or code != 1):
            how = f"was killed by signal {-code}" if code < 0 else f"exited with {code}"
            lifecycle.say(f"NOT VERIFIED: {stage.tool} {how}")
    return lifecycle.NOT_VERIFIED
