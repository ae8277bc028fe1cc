"""Splits a case into what it sends and what it checks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from heyllm_core.matchers.match import as_list
from heyllm_core.text import encoding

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
    inputs = {key: flat[key] for key in _INPUTS if key in flat}
    checks = {k: v for k, v in flat.items() if k not in inputs and k not in _NEITHER}
    for key in inputs.keys() & {"conversation", "turns"}:
        checks["turns"] = [{k: v for k, v in turn.items() if k != "user"} for turn in inputs[key]]
        inputs[key] = [{"user": turn["user"]} for turn in inputs[key]]
    return inputs, checks


def source_files(settings: Mapping[str, Any], folder: Path) -> dict[str, str]:
    """The text of the scripts that a reducer or a command provider names, by name."""
    cwd = folder / settings.get("cwd", ".")
    words = [settings.get("command", ""), *as_list(settings.get("args", []))]
    paths = {str(word): cwd / str(word) for word in words if str(word).endswith(_SOURCE_SUFFIXES)}
    if "module" in settings:
        paths = {settings["module"]: folder / settings["module"]}
    sources = {}
    for name, path in paths.items():
        try:
            sources[name] = encoding.decode(path.read_bytes(), strict=False)
        except (OSError, ValueError):
            continue  # running it will say what is wrong
    return sources
