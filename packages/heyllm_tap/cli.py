"""The heyllm-tap command: it runs the user's command, and prints each call once it is over."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click
import psutil

from heyllm_core.cli import flags, lifecycle, programs, usage
from heyllm_core.cli.flags import TAP
from heyllm_core.errors import Refusal, Unverified, suggest
from heyllm_core.exchange.budget import Budget, Meter
from heyllm_core.exchange.cassette import FolderCassette, Miss
from heyllm_core.exchange.steps import step_of
from heyllm_core.kinds.unseen import is_an_app
from heyllm_core.model.records import new_start
from heyllm_core.model.steps import FOR_REPLAY
from heyllm_core.model.values import JsonObject
from heyllm_core.providers.model import Model
from heyllm_core.runtime import processes
from heyllm_core.runtime.child_settings import ChildSettings
from heyllm_core.runtime.env_vars import EnvVars
from heyllm_core.runtime.guardian import Guardian
from heyllm_core.runtime.sessions import signal_session
from heyllm_core.stream import writer
from heyllm_core.suite.templates import PLACEHOLDER, replaced, strings
from heyllm_core.tap.line import Call, Carrier, Line
from heyllm_core.tap.upstreams import Upstreams
from heyllm_core.text import jsontext, secrets
from heyllm_core.text.display import count

_GRACE_SECONDS = 2.0


def run_command(command: tuple[str, ...], variables: dict[str, str]) -> int:
    """On a terminal it stays in our session, or it could not read what is typed."""
    has_own_session = not os.isatty(0)
    guardian = Guardian("TERM", own_session=has_own_session)
    guardian.start()
    lifecycle.at_exit(guardian.dismiss)

    def name_itself() -> None:
        # The child does this before the command runs, since we may be killed at any moment.
        guardian.watch(lambda: [-os.getpid() if has_own_session else os.getpid()])

    early: list[int] = []
    lifecycle.on_signals(lambda number, _: early.append(number))
    try:
        child = subprocess.Popen(
            command,
            stdout=sys.stderr,
            env=os.environ | variables,
            start_new_session=has_own_session,
            preexec_fn=name_itself,
        )
    except OSError as error:
        raise Refusal(f"cannot start {command[0]}: {error.strerror}") from error

    def pass_on(number: int, _: object = None) -> None:
        if has_own_session:
            signal_session(child.pid, number)
        elif number != signal.SIGINT and child.returncode is None:  # The terminal sends that one.
            _signal_with_descendants(child.pid, number)

    lifecycle.at_exit(lambda: pass_on(signal.SIGTERM))
    lifecycle.on_signals(pass_on)
    for number in early:
        pass_on(number)
    child.wait()
    return processes.exit_code(child)


def _signal_with_descendants(pid: int, number: int) -> None:
    with contextlib.suppress(psutil.Error):
        parent = psutil.Process(pid)
        for process in [parent, *parent.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                process.send_signal(number)


class Printer:
    def __init__(self, carrier: Carrier) -> None:
        self.carrier = carrier
        self.misses = self._begun = self._open = 0
        self._changed = threading.Condition()

    def admit(self, call: Call) -> None:
        with self._changed:
            self._begun += 1
            self._open += 1

    def finish(self, call: Call) -> None:
        if call.error:
            lifecycle.say(f"{TAP}: {call.method} {call.path}: {call.error.message}")
        line = jsontext.dumps(secrets.mask(_record_of(call)))
        with self._changed:
            try:
                writer.stdout.forward(line)
            except OSError as error:
                lifecycle.crash(error)
            self.misses += isinstance(call.error, Miss)
            self._open -= 1
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            if not self._changed.wait_for(lambda: not self._open, _GRACE_SECONDS):
                lifecycle.say(
                    f"{TAP}: the command ended with {count(self._open, 'call')} unanswered"
                )
        if withheld := self.carrier.cassette and self.carrier.cassette.withheld:
            replies = count(withheld, "reply was", "replies were")
            lifecycle.say(f"{TAP}: {replies} not recorded, since a secret could not be masked")
        if not self._begun:
            lifecycle.say(f"{TAP}: no call came through; the command may be going around the tap")


def _record_of(call: Call) -> JsonObject:
    record: JsonObject = {k: v for k, v in step_of(call).items() if k not in FOR_REPLAY}
    if call.view:
        said = [each["content"] for each in call.view["messages"] if each["role"] == "user"]
        made = call.reply.calls if call.reply else ()
        record["input"] = said[-1] if said else ""  # as `heyllm ingest` reads it
        record["toolCalls"] = [{"name": each.name, "args": each.args} for each in made]
    return record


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


def providers_of(options: Mapping[str, Any]) -> list[Model]:
    printed = programs.lint({key: options[key] for key in ("config", "profile")}, "--providers")
    if printed is None:
        raise Refusal("the tap needs a valid config, which names its provider")
    config = jsontext.loads(printed)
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
    for path, text in list(strings(settings)):
        names = PLACEHOLDER.findall(text)
        for name in (name for name in names if is_asked and env_vars.get(name) is None):
            raise Refusal(env_vars.why_missing(name))
        filled = PLACEHOLDER.sub(lambda found: env_vars.get(found[1]) or "", text)
        settings = replaced(settings, path, filled) if path[-1] != text else settings
    return settings
