"""The heyllm-gate command."""

import sys
from typing import Any

import click

from heyllm_core.cli import flags, lifecycle, usage
from heyllm_core.cli.filters import run_filter
from heyllm_core.stream import writer
from heyllm_gate.filter import Filter, Options


@usage.command(flags.GATE, "heyllm-lint | heyllm-exec | heyllm-judge | heyllm-gate | heyllm-report")
@click.argument("files", nargs=-1)
def gate(files: tuple[str, ...], **options: Any) -> int:
    """Weigh the reds in FILES or on stdin against the record, in layers with `gate: auto`.

    It asks again until it knows which are chance, and never changes a status. Also:
    `heyllm-gate record`, with its own --help.
    """
    return run_filter(files, Filter(Options(**options), writer.stdout).consume)


@usage.command(
    flags.GATE_RECORD, "heyllm-lint | heyllm-exec --for-record | heyllm-judge | heyllm-gate record"
)
@click.argument("files", nargs=-1)
def record(files: tuple[str, ...], **options: Any) -> int:
    """Record how the cases in FILES or on stdin usually do, asking only those that changed.

    \b
    0  the record is up to date
    1  something got worse and was not accepted, so nothing was written
    2  a case could not be checked
    """
    from heyllm_gate.recording import command

    usage.require_input(files)
    return command.run(files, command.Options(**options))


def main() -> None:
    if sys.argv[1:2] == ["record"]:
        del sys.argv[1]
        lifecycle.serve(record)
    lifecycle.serve(gate, stream=True)
