"""Calls providers and prompt scripts with the arguments that promptfoo gave them."""

from __future__ import annotations

import contextlib
import json
import os
import re
import subprocess
import sys
from typing import Any

from . import calling

_BLANK_PROMPT = "blankPrompt"  # holds a prompt that a case could not send as its message
_PLACEHOLDER = re.compile(r"\{\{ *(\w+) *\}\}")


def prompt_of(request: dict[str, Any]) -> str:
    if _BLANK_PROMPT in (request["params"].get("data") or {}):
        return str(request["params"]["data"][_BLANK_PROMPT])
    system = [{"role": "system", "content": request["system"]}] if request.get("system") else []
    return calling.prompt_of([*system, *request["messages"]])


def python(request: dict[str, Any], file: str, name: str, config: Any) -> dict[str, Any]:
    function = calling.python_function(file, name)
    return _reply(calling.awaited(function(*_arguments(request, config))))


def javascript(request: dict[str, Any], name: str) -> dict[str, Any]:
    return _reply(calling.node("providers.cjs", name, prompt_of(request), _data(request)))


def command(request: dict[str, Any], words: list[str], folder: str, config: Any) -> str:
    prompt, options, context = _arguments(request, config)
    return _printed([*_from_env(words), prompt, json.dumps(options), json.dumps(context)], folder)


def with_context(request: dict[str, Any], reply: Any, name: str) -> dict[str, Any]:
    """The reply with the answer and the context that a `retrieval` of providers.cjs picks."""
    reply = reply if isinstance(reply, dict) else {"text": reply}
    picked = calling.node("providers.cjs", name, reply, prompt_of(request), _data(request))
    return {**reply, **picked}


def _data(request: dict[str, Any]) -> Any:
    data = request["params"].get("data") or {}
    return {name: value for name, value in data.items() if name != _BLANK_PROMPT}


def _arguments(request: dict[str, Any], config: Any) -> tuple[str, Any, Any]:
    prompt, values = prompt_of(request), _data(request)
    context = {"vars": values, "prompt": {"raw": prompt}, "test": {"vars": values}}
    return prompt, {"config": _from_env(config)}, context


def _from_env(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _from_env(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_from_env(item) for item in value]
    if isinstance(value, str):
        return _PLACEHOLDER.sub(lambda found: os.environ.get(found[1], found[0]), value)
    return value


def _printed(words: list[str], folder: str = ".") -> str:
    done = subprocess.run(
        words, cwd=calling.ROOT / folder, stdin=subprocess.DEVNULL, capture_output=True
    )
    if done.returncode:
        said = done.stderr.decode(errors="replace")[-1000:]
        raise RuntimeError(f"{words[0]} ended with status {done.returncode}: {said}")
    return done.stdout.decode().strip()


def _reply(result: Any) -> dict[str, Any]:
    if not isinstance(result, dict) or result.get("error") or result.get("output") is None:
        error = result.get("error") if isinstance(result, dict) else None
        raise RuntimeError(error or "the provider returned no `output`")
    reply: dict[str, Any] = {"text": calling.as_text(result["output"])}
    reply["data"] = {key: each for key, each in result.items() if key != "output"}
    used = result.get("tokenUsage") or {}
    if all(isinstance(used.get(key), int) for key in ("prompt", "completion")):
        reply["usage"] = {"inputTokens": used["prompt"], "outputTokens": used["completion"]}
    return reply


def _made_by_script(file: str, name: str, values: dict[str, Any]) -> Any:
    context = {"vars": values, "provider": {"id": "", "label": ""}, "config": {}}
    if not file.endswith(".py"):
        return calling.node("support.cjs", "callFile", file, name, context)
    if not name:
        return _printed([sys.executable, file, json.dumps(context)])
    with contextlib.redirect_stdout(sys.stderr):
        return calling.awaited(calling.python_function(file, name)(context))


def _messages(made: Any, values: dict[str, Any]) -> list[dict[str, str]]:
    def filled(text: str) -> str:
        return _PLACEHOLDER.sub(lambda found: calling.as_text(values.get(found[1], "")), text)

    if isinstance(made, dict) and made.get("config"):
        raise SystemExit("the prompt returns a `config`; move that to the provider in heyllm.yaml")
    made = made.get("prompt", made) if isinstance(made, dict) else made
    with contextlib.suppress(ValueError):
        listed = json.loads(calling.as_text(made))
        if isinstance(listed, list) and all(isinstance(m, dict) and "role" in m for m in listed):
            return [each | {"content": filled(each["content"])} for each in listed]
    if not made:
        raise SystemExit("the script made no prompt")
    return [{"role": "user", "content": filled(calling.as_text(made))}]


if __name__ == "__main__":  # Prints the messages that a prompt script makes.
    script, function_name, given = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
    print(json.dumps(_messages(_made_by_script(script, function_name, given), given)))
