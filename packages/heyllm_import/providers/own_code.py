"""Providers that run the user's code. Each becomes a function that calls it as promptfoo does."""

import json
import re
import shlex
from dataclasses import replace
from typing import Any, NamedTuple

from heyllm_core.model.values import JsonObject
from heyllm_core.suite.templates import as_written, strings
from heyllm_import import javascript, keys, scripts
from heyllm_import.providers.provider import Provider, Written
from heyllm_import.source import FILE, At, NotCarried, script_in
from heyllm_import.values import IMAGE
from heyllm_import.workspace import FOLDER, Topic, Workspace

ECHO = "echo"
_BLANK_PROMPT = "blankPrompt"  # provider_support.py reads this.


def is_own_code(provider_id: str) -> bool:
    return provider_id == ECHO or provider_id.startswith("exec:") or bool(script_in(provider_id))


def translate(written: Written) -> Provider:
    if written.id == ECHO:
        return _function(written, "echo", "support.prompt_of(request)")
    workspace, at = written.workspace, written.at
    written.take("pythonExecutable", "workers", "timeout")
    config = {name: written.take(name) for name in list(written.config)}
    if written.id.startswith("exec:"):
        try:
            command = shlex.split(written.filled(written.id[5:], at, "command"))
        except ValueError as error:
            raise NotCarried(at, f"its command cannot be read: {error}") from error
        folder = workspace.from_root(at.folder)
        provider = _function(
            written, "command", f"support.command(request, {command!r}, {folder!r}, {config!r})"
        )
    else:
        path, name = script_in(written.id.removeprefix("python:")) or ("", "")
        file = workspace.from_root(at.files(path.removeprefix(FILE))[0])
        if path.endswith(".py"):
            said = "if your Python provider needs packages, name its interpreter in settings.python"
            workspace.remarks.add(Topic.TO_DO, said)
            call = f"support.python(request, {file!r}, {name or 'call_api'!r}, {config!r})"
            provider = _function(written, "python", call)
        else:
            made = f" = support.provider({', '.join(map(json.dumps, [file, name, config]))});"
            function = workspace.scripts.add(scripts.JAVASCRIPT_PROVIDERS, "provider", made, at)
            provider = through_node(written, function)
    said = "your own code sees a variable of .env only if its layer lists that under `env`"
    workspace.remarks.add(Topic.TO_DO, said)

    def adapt(values: JsonObject, text: str | None) -> JsonObject:
        if any(IMAGE in text for _, text in strings(values)):
            raise NotCarried(
                at, "it is given an image as a var; send that as a part of the message"
            )
        if text is not None and not text.strip():
            # The code works from the vars alone, but a case must say something.
            data = as_written(values | {_BLANK_PROMPT: text})
            return {"prompt": message_from(values), "params": {"data": data}}
        return {"params": {"data": as_written(values)}} if values else {}

    provider.adapt, provider.is_own_code = adapt, True
    return provider


def message_from(values: JsonObject) -> Any:
    texts = (value for value in values.values() if isinstance(value, str) and value.strip())
    return as_written(next(texts, "(no prompt)"))


def fixed_output(written: Written) -> Provider:
    """Stands in for the call of a test that has a `providerOutput`."""
    return _function(written, "fixed", 'request["params"]["data"]["output"]')


def through_node(written: Written, function: str) -> Provider:
    return _function(written, "javascript", f"support.javascript(request, {function!r})")


def _function(written: Written, stem: str, call: str) -> Provider:
    workspace = written.workspace
    body = f"(request):\n    return {call}"
    name = workspace.scripts.add(scripts.PYTHON_PROVIDERS, stem, body, written.at)
    settings: dict[str, Any] = {"kind": "python", "function": f"{FOLDER}.providers:{name}"}
    if written.id == ECHO:
        return Provider(written.at, settings=settings)
    env = {}
    for variable, at in written.env.items():
        if keys.is_key_name(variable) or workspace.keys.are_in(at.value):
            written.variables.append(variable)
            said = f"set {variable} to the key that is written here, which was not copied"
            workspace.remarks.add(Topic.TO_DO, said, at)
        else:
            env[variable] = written.filled(at.value, at, variable)
    settings |= {"env": env} if env else {}
    if (folder := workspace.from_root(written.at.folder)).startswith(".."):
        # Outside its root, heyllm watches only what git tracks.
        settings["watch"] = [f"{folder}/**", f"{FOLDER}/*"]
    return Provider(written.at, settings=settings, parses="compact")


class Steps(NamedTuple):
    context: At  # picks the context, after the provider's own transform
    later: list[At]  # the transforms of the test and of the assertion, which pick the answer


def around(inner: Provider, steps: Steps, workspace: Workspace) -> Provider:
    """`inner` is a function in providers.py."""

    def code(at: At) -> str:
        source = at.text("a transform")
        if not inner.is_own_code and re.search(r"\bvars\b", source):
            raise NotCarried(at, "its code reads the vars, which this provider is not given")
        return javascript.function_of(source, at, workspace)

    fields = {
        "first": f"[{code(inner.transform) if inner.transform else ''}]",
        "context": code(steps.context),
        "later": f"[{', '.join(map(code, steps.later))}]",
        "parses": json.dumps(inner.parses),
        "hasVars": json.dumps(inner.is_own_code),
    }
    given = ", ".join(f"{name}: {value}" for name, value in fields.items())
    made = f" = support.retrieval({{ {given} }});"
    picker = workspace.scripts.add(scripts.JAVASCRIPT_PROVIDERS, "retrieval", made, steps.context)
    asked = inner.settings["function"].rpartition(":")[2]
    body = f"(request):\n    return support.with_context(request, {asked}(request), {picker!r})"
    name = workspace.scripts.add(scripts.PYTHON_PROVIDERS, "retrieval", body, steps.context)
    return replace(inner, settings=inner.settings | {"function": f"{FOLDER}.providers:{name}"})
