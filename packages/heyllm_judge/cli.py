"""The heyllm-judge command."""

import sys
from typing import Any

import click

from heyllm_core.cli import flags, lifecycle, usage
from heyllm_core.cli.filters import run_filter
from heyllm_core.stream import writer
from heyllm_judge.filter import Filter
from heyllm_judge.options import Options


@usage.command(
    flags.JUDGE, "heyllm-lint | heyllm-exec | heyllm-judge | heyllm-gate | heyllm-report"
)
@click.argument("files", nargs=-1)
def judge(files: tuple[str, ...], **options: Any) -> int:
    """Settle the pending results in FILES or on stdin, and pass all else on.

    Also: `heyllm-judge doctor` and `heyllm-judge calibrate`, each with its own --help.
    """
    return run_filter(files, Filter(Options(**options), writer.stdout).consume)


@usage.command(flags.DOCTOR, "heyllm doctor --reset 'tone/apology#empathy'")
def doctor(**options: Any) -> int:
    """Show each judged item's range and stability over its last runs, without a model call.

    Exits 1 if any item is unstable.
    """
    from heyllm_judge import reliability

    return reliability.run(options)


@usage.command(flags.CALIBRATE, "heyllm-judge calibrate labels.jsonl --min-kappa 0.7")
@click.argument("file")
def calibrate(file: str, **options: Any) -> int:
    """Measure how well a judge agrees with the `human` labels in a JSONL or CSV file.

    Each row has a `judge` label too, or an `output` and a `criterion` for the suite's judge.
    """
    from heyllm_judge import calibrating

    return calibrating.run(file, options)


def main() -> None:
    if subcommand := {"doctor": doctor, "calibrate": calibrate}.get("".join(sys.argv[1:2])):
        del sys.argv[1]
        lifecycle.serve(subcommand)
    lifecycle.serve(judge, stream=True)
