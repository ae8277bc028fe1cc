"""A program as a model: the prompt on its stdin, the answer on its stdout."""

import time

from heyllm_core.errors import crash, timed_out
from heyllm_core.matchers.paths import MISSING, lookup
from heyllm_core.model.chat import Message, Reply, Request, Settings
from heyllm_core.model.provider_error import ProviderError
from heyllm_core.model.usage import UNMETERED, Usage
from heyllm_core.runtime import processes
from heyllm_core.runtime.child_settings import ChildSettings
from heyllm_core.text import encoding, jsontext
from heyllm_core.text.display import show


def ask(settings: Settings, request: Request, child: ChildSettings) -> tuple[Reply, Usage]:
    argv = [settings["command"], *map(jsontext.as_text, settings.get("args", ()))]
    env = child.env_with(settings.get("env", {}))
    timeout = settings.get("timeoutMs", 300_000) / 1000
    command = processes.Command(argv, child.root / settings.get("cwd", "."), env, timeout)
    started = time.monotonic()
    try:
        finished = processes.run(command, encoding.encode(_prompt(request)))
    except processes.CannotStart as error:
        hint = "; put its arguments under `args`" if " " in argv[0] else ""
        raise ProviderError(f"{error}{hint}") from error
    if finished.code or finished.timed_out_after:
        failure = ProviderError(f"the command {finished.complaint()}", retry="retries" in settings)
        failure.obstacle = None  # It is the user's own code that failed.
        raise timed_out(failure) if finished.timed_out_after else crash(failure)
    text = encoding.decode(finished.stdout, strict=False).strip()
    text = _pick(text, settings["outputPath"]) if "outputPath" in settings else text
    return Reply(text, seconds=time.monotonic() - started), UNMETERED


def _prompt(request: Request) -> str:
    sections = [("system", request.system)] if request.system else []
    for turn in request.turns:
        if isinstance(turn, Message):
            sections.append((turn.role, turn.content))
        elif isinstance(turn, Reply):
            sections.append(("assistant", turn.text))
    return "\n\n".join(f"[{role.upper()}]\n{text}" for role, text in sections)


def _pick(output: str, path: str) -> str:
    try:
        value = lookup(jsontext.loads(output), path)
    except ValueError as error:
        raise ProviderError(f"outputPath needs JSON, but got {show(output)}") from error
    if value is MISSING or value is None:
        raise ProviderError(f"outputPath '{path}' finds nothing in {show(output)}")
    return jsontext.as_text(value)
