"""The heyllm-tap command."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

import click

from heyllm_core.cli import flags, lifecycle, usage
from heyllm_core.errors import Refusal, Unverified
from heyllm_core.model.records import new_start
from heyllm_core.providers.budget import Budget, Meter
from heyllm_core.runtime import processes
from heyllm_core.runtime.guardian import Guardian
from heyllm_core.tap.call import Carrier
from heyllm_core.tap.line import Line
from heyllm_core.tap.upstreams import Upstreams
from heyllm_tap.config import providers_of
from heyllm_tap.folder import Folder
from heyllm_tap.printer import Printer


@usage.command(
    flags.TAP,
    "heyllm-tap --provider model -- pytest > calls.jsonl\n"
    "heyllm-tap --replay tests/calls -- npm test",
)
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def tap(command: tuple[str, ...], record: str | None, replay: str | None, **options: Any) -> int:
    """Run COMMAND behind the tap, and print each call that it makes as a line of JSON.

    Its own output goes to stderr, and its exit code is kept.
    """
    if record and replay:
        raise click.UsageError("give --record or --replay, and not both")
    if replay and not Path(replay).is_dir():
        raise Refusal(f"--replay {replay}: no such folder; make it with --record")
    if record:
        try:
            Path(record).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise Refusal(f"--record {record}: {error.strerror}; name a folder") from error
    providers = providers_of(options | {"replay": replay})
    upstreams = Upstreams(providers, adds_keys=not options["port"])
    folder = record or replay
    tape = Folder(Path(folder), providers[0].env_vars, is_frozen=bool(replay)) if folder else None
    meter = Meter(Budget(options["max_spend"], new_start()))
    try:
        line = Line(options["port"] or 0)
    except Unverified as error:
        raise Refusal(error.message) from error
    printer = line.holder = Printer(Carrier(upstreams, meter, tape))
    code = _run(command, upstreams.variables(line.url, os.environ.get))
    printer.close()
    return code


def _run(command: tuple[str, ...], variables: dict[str, str]) -> int:
    """On a terminal it stays in our process group, or it could not read what is typed."""
    has_own_group = not os.isatty(0)
    try:
        child = subprocess.Popen(
            command,
            stdout=sys.stderr,
            env=os.environ | variables,
            process_group=0 if has_own_group else None,
        )
    except OSError as error:
        raise Refusal(f"cannot start {command[0]}: {error.strerror}") from error
    guardian = Guardian("TERM", own_session=has_own_group)
    guardian.watch(lambda: [-child.pid if has_own_group else child.pid])

    def pass_on(number: int, _: object = None) -> None:
        if has_own_group:
            processes.signal_group(child.pid, number)
        elif number != signal.SIGINT:  # The terminal has sent that to both of us.
            child.send_signal(number)

    lifecycle.at_exit(guardian.dismiss)
    lifecycle.at_exit(lambda: pass_on(signal.SIGTERM))

    lifecycle.on_signals(pass_on)
    child.wait()
    return processes.exit_code(child)


def main() -> None:
    tap.context_settings = {**tap.context_settings, "allow_interspersed_args": False}
    lifecycle.serve(tap)
