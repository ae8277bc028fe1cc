"""The calls that a tapped case's baseline holds."""

from pathlib import Path
from typing import cast

import msgspec

from heyllm_core.model.attempts import Attempt
from heyllm_core.model.steps import STEP_TYPES, Step
from heyllm_core.model.values import JsonObject
from heyllm_core.store import files
from heyllm_core.text import jsontext

_DIFFERS_BETWEEN_RUNS = ("latencyMs", "firstTokenMs", "replayed")


def stored(attempt: Attempt) -> list[JsonObject]:
    """A reply stands as JSON text, since files are sorted and an app may depend on its order."""
    calls = []
    for step in attempt.get("steps", ()):
        if step["type"] in ("call", "relay") and "error" not in step:
            call = {key: value for key, value in step.items() if key not in _DIFFERS_BETWEEN_RUNS}
            if "reply" in call:
                call["reply"] = jsontext.dumps(call["reply"]).decode()
            calls.append(call)
    return calls


def loaded(calls: object, path: Path) -> list[Step]:
    try:
        steps = msgspec.convert(calls, list[JsonObject])
        for step in steps:
            msgspec.convert(step, STEP_TYPES[step["type"]])
            if "reply" in step:
                step["reply"] = jsontext.loads(step["reply"])
    except (msgspec.ValidationError, LookupError, TypeError, ValueError) as error:
        raise files.Unreadable(path, "its `calls` are damaged; restore it from git") from error
    return cast(list[Step], steps)
