"""The heyllm-snap command."""

import sys
from typing import Any

import click

from heyllm_core.cli import flags, lifecycle, usage
from heyllm_core.cli.filters import run_filter
from heyllm_core.stream import writer
from heyllm_snap.record import Recorder


@usage.command(flags.RECORD, "heyllm-snap record results.jsonl | heyllm-report")
@click.argument("files", nargs=-1)
def record(files: tuple[str, ...], **options: Any) -> int:
    """Pass the stream on, keeping its history and, if asked, its baselines."""
    return run_filter(files, Recorder(writer.stdout, **options).consume)


def main() -> None:
    if sys.argv[1:2] == ["record"]:  # part of every run, so it loads nothing else
        del sys.argv[1]
        lifecycle.serve(record, stream=True)
    from heyllm_snap.manage import COMMANDS

    about = "Keep and manage history, baselines and frozen judgments. Never calls a model."
    commands = {"record": record, **COMMANDS}
    lifecycle.serve(usage.group(flags.SNAP, commands, about, "heyllm-snap diff main ."))
