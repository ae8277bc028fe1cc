"""Splits a case into what it sends and what it checks, and joins such halves again."""

import contextlib
import functools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from heyllm_core.matchers.match import as_list
from heyllm_core.text import encoding, jsontext

Spec = dict[str, Any]

_INPUTS = (
    "system prompt messages conversation tools toolResponses maxRounds params "
    "output question transcript "
    "request body turns userField historyField historyContentKey replyPath"
).split()
_NEITHER = ("provider", "subject", "judge", "maxCacheAgeDays", "fingerprintIgnore")
_SOURCE_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb")


def split(spec: Mapping[str, Any]) -> tuple[Spec, Spec]:
    """The inputs and the checks. A turn's checks go to `checks.turns`."""
    flat = {**spec.get("input", {}), **{k: v for k, v in spec.items() if k != "input"}}
    inputs = {key: flat[key] for key in filter(flat.__contains__, _INPUTS)}
    checks = {k: v for k, v in flat.items() if k not in inputs and k not in _NEITHER}
    for key in inputs.keys() & {"conversation", "turns"}:
        checks["turns"] = [{k: v for k, v in turn.items() if k != "user"} for turn in inputs[key]]
        inputs[key] = [{"user": turn["user"]} for turn in inputs[key]]
    return inputs, checks


def join(kind: str, inputs: Spec, checks: Spec) -> Spec:
    inputs, checks = dict(inputs), dict(checks)
    per_turn = checks.pop("turns", [])
    for key in inputs.keys() & {"conversation", "turns"}:
        padded: list[Spec] = [*per_turn, *[{}] * len(inputs[key])]
        inputs[key] = [turn | more for turn, more in zip(inputs[key], padded, strict=False)]
    asks_subject = kind == "judge" and not inputs.keys() & {"output", "transcript"}
    return ({"input": inputs} if asks_subject else inputs) | checks


def code_hash(provider: Mapping[str, Any], root: Path) -> str | None:
    """A hash of the user's own code behind a provider, if there is any."""
    if provider["kind"] == "python":
        return _python_hash(root)
    scripts = source_files(provider, root) if provider["kind"] == "command" else None
    return jsontext.digest(scripts)[:16] if scripts else None


@functools.cache
def _python_hash(root: Path) -> str:
    """A function may import any of the project's code, so an edit to any of it is a change."""
    hashes = []
    for folder, inner, names in os.walk(root):
        is_foreign = "pyvenv.cfg" in names or "conda-meta" in inner
        own = (name for name in inner if name[0] != "." and name != "node_modules")
        inner[:] = [] if is_foreign else sorted(own)
        for name in sorted(name for name in names if name.endswith(".py")):
            with contextlib.suppress(OSError):
                hashes.append(jsontext.digest(Path(folder, name).read_text("latin-1")))
    return jsontext.digest(hashes)[:16]


def source_files(settings: Mapping[str, Any], folder: Path) -> dict[str, str]:
    """The text of the scripts that a reducer or a command provider names, by name."""
    cwd = folder / settings.get("cwd", ".")
    words = [settings.get("command", ""), *as_list(settings.get("args", []))]
    paths = {str(word): cwd / str(word) for word in words if str(word).endswith(_SOURCE_SUFFIXES)}
    if "/" in (command := settings.get("command", "")) and not os.path.isabs(command):
        paths[command] = cwd / command
    if "module" in settings:
        paths = {settings["module"]: folder / settings["module"]}
    sources = {}
    for name, path in paths.items():
        try:
            sources[name] = encoding.decode(path.read_bytes(), strict=False)
        except (OSError, ValueError):
            continue  # running it will say what is wrong
    return sources
