"""The calls that a tapped case's baseline holds."""

from pathlib import Path
from typing import cast

import msgspec

from heyllm_core.model.attempts import Attempt
from heyllm_core.model.earlier_releases import name_tool_results
from heyllm_core.model.steps import FOR_REPLAY, STEP_TYPES, Step
from heyllm_core.model.values import JsonObject
from heyllm_core.store import files
from heyllm_core.text import jsontext

_DIFFERS_BETWEEN_RUNS = ("latencyMs", "firstTokenMs", "replayed")


def stored(attempt: Attempt) -> list[JsonObject]:
    """What is played again stands as JSON text.

    Files are sorted, but an app may depend on a reply's order; and a list takes a line an item.
    """
    calls = []
    for step in attempt.get("steps", ()):
        if step["type"] in ("call", "relay") and "error" not in step:
            call = {key: value for key, value in step.items() if key not in _DIFFERS_BETWEEN_RUNS}
            for key in call.keys() & FOR_REPLAY:
                call[key] = jsontext.dumps(call[key]).decode()
            calls.append(call)
    return calls


def loaded(calls: object, path: Path) -> list[Step]:
    try:
        steps = msgspec.convert(calls, list[JsonObject])
        for step in steps:
            for key in step.keys() & FOR_REPLAY:
                step[key] = jsontext.loads(step[key])
            msgspec.convert(step, STEP_TYPES[step["type"]])
        name_tool_results(cast(list[Step], steps))
    except (AttributeError, msgspec.ValidationError, LookupError, TypeError, ValueError) as error:
        raise files.Unreadable(path, "its `calls` are damaged; restore it from git") from error
    return cast(list[Step], steps)
