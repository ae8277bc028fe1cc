"""The heyllm-triage command."""

from typing import Any

import click

from heyllm_core.cli import flags, lifecycle, usage
from heyllm_core.cli.filters import run_filter
from heyllm_core.stream import writer
from heyllm_triage.filter import Filter
from heyllm_triage.run import Options


@usage.command(flags.TRIAGE, "heyllm-triage results.jsonl | heyllm-report")
@click.argument("files", nargs=-1)
def triage(files: tuple[str, ...], **options: Any) -> int:
    """Say whose fault each red result in FILES or on stdin is: yours, the model's, the judge's, or
    chance.

    It asks the models again to find out, and never changes a status.
    """
    return run_filter(files, Filter(Options(**options), writer.stdout).consume)


def main() -> None:
    lifecycle.serve(triage, stream=True)
