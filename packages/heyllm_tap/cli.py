"""The heyllm-tap command."""

import os
from pathlib import Path
from typing import Any

import click

from heyllm_core.cli import flags, lifecycle, usage
from heyllm_core.errors import Refusal, Unverified
from heyllm_core.exchange.budget import Budget, Meter
from heyllm_core.exchange.cassette import FolderCassette
from heyllm_core.model.records import new_start
from heyllm_core.tap.carrier import Carrier
from heyllm_core.tap.line import Line
from heyllm_core.tap.upstreams import Upstreams
from heyllm_core.text.display import count
from heyllm_tap.child import run_command
from heyllm_tap.config import providers_of
from heyllm_tap.printer import Printer


@usage.command(
    flags.TAP,
    "heyllm-tap --provider model -- pytest > calls.jsonl\n"
    "heyllm-tap --replay tests/calls -- npm test",
)
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def tap(command: tuple[str, ...], record: str | None, replay: str | None, **options: Any) -> int:
    """Run COMMAND behind the tap, and print each call that it makes as a line of JSON.

    Its own output goes to stderr, and its exit code is kept. But if a call had no recording
    under --replay, 0 becomes 2.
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
    cassette = (
        FolderCassette(Path(folder), providers[0].env_vars, is_frozen=bool(replay))
        if folder
        else None
    )
    meter = Meter(Budget(options["max_spend"], new_start()))
    try:
        line = Line(options["port"] or 0)
    except Unverified as error:
        raise Refusal(error.message) from error
    printer = line.holder = Printer(Carrier(upstreams, meter, cassette))
    code = run_command(command, upstreams.variables(line.url, os.environ.get))
    printer.close()
    if printer.misses and code == 0:
        lifecycle.say(
            f"{flags.TAP}: NOT VERIFIED: the command passed, but {count(printer.misses, 'call')} "
            "had no recording"
        )
        return lifecycle.NOT_VERIFIED
    return code


def main() -> None:
    tap.context_settings = {**tap.context_settings, "allow_interspersed_args": False}
    lifecycle.serve(tap)
