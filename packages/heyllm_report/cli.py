"""The heyllm-report command."""

import contextlib
import sys
from typing import IO, Any

import click

from heyllm_core.cli import flags, lifecycle, report_files
from heyllm_core.errors import Interrupted, Refusal
from heyllm_core.stream import reader
from heyllm_core.stream.audit import Audit
from heyllm_report.console import Console
from heyllm_report.tally import Tally
from heyllm_report.verdict import decide

_GRACE_SECONDS = 4  # longer than any filter before us


@flags.command(flags.REPORT, "heyllm-lint | heyllm-exec | heyllm-report --strict")
@click.argument("files", nargs=-1)
def report(files: tuple[str, ...], **options: Any) -> int:
    """Show the results in FILES or on stdin, and decide the exit code.

    \b
    0  PASS, or WARN if only warn-only layers are red
    1  FAIL: a gated layer is red
    2  NOT VERIFIED: something could not be checked, or the stream is incomplete
    """
    flags.require_input(files)
    targets = report_files.destinations(options["report"], options["report_file"], files)
    paths = [path for _, path in targets]
    out = sys.stderr if report_files.STDOUT in paths else sys.stdout
    console = Console(out, verbose=options["verbose"], no_color=options["no_color"])
    audit, tally = Audit(), Tally()
    with contextlib.ExitStack() as stack:
        copies = [_open(path, stack) for path in paths]
        try:
            with lifecycle.patience(seconds=_GRACE_SECONDS):
                for line in reader.read_lines(files):
                    for copy in copies:
                        copy.write(line.raw + b"\n")
                        copy.flush()
                    audit.add(line)
                    if line.record is not None:
                        tally.add(line.record)
                        console.add(line.record)
        except (Interrupted, Refusal) as error:
            audit.faults.append(str(error))
    audit.finish()
    verdict = decide(tally, audit, strict=options["strict"], partial=options["partial"])
    console.finish(tally, audit, verdict)
    return verdict.exit_code


def _open(path: str, stack: contextlib.ExitStack) -> IO[bytes]:
    # Emptied at once, so that a run that dies cannot leave an earlier green behind.
    return (
        sys.stdout.buffer if path == report_files.STDOUT else stack.enter_context(open(path, "wb"))
    )


def main() -> None:
    lifecycle.serve(report)
