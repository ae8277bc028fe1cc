"""The heyllm-exec command."""

from typing import Any

import click

from heyllm_core.cli import flags, lifecycle, usage
from heyllm_core.identity import runs
from heyllm_core.runtime import http
from heyllm_core.stream import reader, writer
from heyllm_exec.context import Options
from heyllm_exec.scheduler import Scheduler


@usage.command(flags.EXEC, "heyllm-lint | heyllm-exec --concurrency 4 > results.jsonl")
@click.argument("files", nargs=-1)
def execute(files: tuple[str, ...], **options: Any) -> int:
    """Run the case records in FILES or on stdin, and write a result for each as it finishes.

    Layers run in order, and red in a gated layer halts those after it. A failing case is data:
    the exit code is 0 unless the input was broken.
    """
    usage.require_input(files)
    if not (options["dry_run"] or options["probe"]):  # Lint is still reading the suite.
        runs.own_code()  # Otherwise each of the first threads would work it out for itself.
        if not files and not options["changed_only"]:
            http.warm_up()
    scheduler = Scheduler(Options(**options), writer.stdout)
    return 0 if scheduler.consume(reader.read_lines(files)) else lifecycle.NOT_VERIFIED


def main() -> None:
    lifecycle.serve(execute, stream=True)
