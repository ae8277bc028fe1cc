"""The heyllm-tap command."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from heyllm_core.cli import flags, lifecycle, programs, usage
from heyllm_core.errors import Refusal, Unverified, suggest
from heyllm_core.exchange.budget import Budget, Meter
from heyllm_core.kinds.unseen import is_an_app
from heyllm_core.model.records import new_start
from heyllm_core.model.values import JsonObject
from heyllm_core.providers.model import Model
from heyllm_core.runtime.child_settings import ChildSettings
from heyllm_core.runtime.env_vars import EnvVars
from heyllm_core.runtime.network import Network
from heyllm_core.suite.templates import PLACEHOLDER
from heyllm_core.tap.carrier import Carrier
from heyllm_core.tap.line import Line
from heyllm_core.tap.services import Service, ServiceCarrier
from heyllm_core.tap.upstreams import Upstreams
from heyllm_core.text import jsontext
from heyllm_core.text.display import count
from heyllm_core.text.trees import map_strings
from heyllm_tap.child import run_command
from heyllm_tap.folder import FolderCassette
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
    config = config_of(options)
    providers = providers_of(config, options | {"replay": replay})
    upstreams = Upstreams(providers, adds_keys=not options["port"])
    folder = record or replay
    cassette = (
        FolderCassette(
            Path(folder), providers[0].env_vars, config["redact"], is_frozen=bool(replay)
        )
        if folder
        else None
    )
    meter = Meter(Budget(options["max_spend"], new_start()))
    env_vars = providers[0].env_vars
    network = Network.of_an_app(env_vars.get)
    try:
        listed = _filled(config["services"], env_vars, is_asked=True).items()
        services = ServiceCarrier([Service.of(*each) for each in listed], network, cassette)
        line = Line(options["port"] or 0)
    except Unverified as error:
        raise Refusal(error.message) from error
    printer = line.holder = Printer(Carrier(upstreams, meter, cassette, network=network), services)
    code = run_command(command, line.prepare_for(printer, os.environ.get))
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


def config_of(options: Mapping[str, Any]) -> JsonObject:
    printed = programs.lint({key: options[key] for key in ("config", "profile")}, "--providers")
    if printed is None:
        raise Refusal("the tap needs a valid config, which names its provider")
    return dict(jsontext.loads(printed))


def providers_of(config: JsonObject, options: Mapping[str, Any]) -> list[Model]:
    models = {name: each for name, each in config["providers"].items() if not is_an_app(each)}
    names = options["provider"] or list(models)
    if not options["provider"] and len(names) != 1:
        raise Refusal(f"name a model with --provider; {suggest('', models)}")
    for name in (name for name in names if name not in models):
        raise Refusal(f"the config has no model named '{name}'; {suggest(name, models)}")
    root = Path(config["root"])
    env_vars = EnvVars(root, config["envFile"])
    env_vars.register_secrets(config["secrets"])
    is_asked = not options.get("replay")
    return [
        Model(
            {"name": name, **_filled(models[name], env_vars, is_asked)},
            env_vars,
            ChildSettings(root, {}),
        )
        for name in names
    ]


def _filled(settings: Any, env_vars: EnvVars, is_asked: bool) -> Any:
    """There is no layer to declare its variables, so any may be used."""

    def value_of(found: re.Match[str]) -> str:
        if (value := env_vars.get(found[1])) is None and is_asked:
            raise Refusal(env_vars.why_missing(found[1]))
        return value or ""

    return map_strings(settings, lambda text: PLACEHOLDER.sub(value_of, text))
