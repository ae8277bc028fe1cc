"""The heyllm-corpus command."""

from typing import Any

import click

from heyllm_core.cli import flags, lifecycle, usage
from heyllm_corpus import ingest, scaffold


@usage.command(flags.INIT, "heyllm init\nheyllm run")
@click.argument("folder", default=".")
def init(folder: str, app: bool) -> None:
    """Write a small project into FOLDER (default: here) that runs without keys.

    It overwrites nothing.
    """
    scaffold.write(folder, "app" if app else "model")


@usage.command(flags.CAPTURE, 'heyllm capture "It came broken. Refund?" --tags refunds')
@click.argument("text", metavar="INPUT")
def capture(text: str, **options: Any) -> None:
    """Append a case for what a user said (`-` is stdin) to the capture file.

    It starts from settings.capture.defaults. Without a check there, it is a skipped stub.
    """
    ingest.capture_one(text, options)


@usage.command(flags.INGEST, "heyllm ingest tickets.csv --map input=message --map id=ticket")
@click.argument("file")
def ingest_file(file: str, **options: Any) -> None:
    """Import the rows of FILE (JSONL, a JSON array or CSV; `-` is stdin) as skipped stubs.

    Rows that the suite has already are left out, so a second import writes nothing.
    """
    ingest.run(file, options)


def main() -> None:
    lifecycle.serve(
        usage.group(
            flags.CORPUS,
            {"init": init, "capture": capture, "ingest": ingest_file},
            "Start a suite, and grow it from what users said. Never calls a model.",
            'heyllm-corpus capture "Where is my order?"',
        )
    )
