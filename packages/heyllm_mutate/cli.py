"""The heyllm-mutate command."""

from typing import Any

import click

from heyllm_core.cli import flags, lifecycle, usage
from heyllm_core.cli.filters import run_filter
from heyllm_core.stream import writer
from heyllm_mutate import estimate
from heyllm_mutate.filter import Filter
from heyllm_mutate.mutant_runner import Options


@usage.command(flags.MUTATE, "heyllm-mutate results.jsonl | heyllm-report --min-coverage 0.8")
@click.argument("files", nargs=-1)
def mutate(files: tuple[str, ...], **options: Any) -> int:
    """Find the instructions that nothing tests, for the results in FILES or on stdin.

    It removes one instruction of a system prompt at a time, and asks the green cases again.
    With --faults it makes each call of a tapped app fail instead, and says what the app then does.
    """
    if options.pop("dry_run"):
        lifecycle.writes_stream(False)
        tell = estimate.tell_of_faults if options["faults"] else estimate.tell
        return run_filter(files, lambda incoming: tell(incoming, Options(**options)))
    return run_filter(files, Filter(Options(**options), writer.stdout).consume)


def main() -> None:
    lifecycle.serve(mutate, stream=True)
