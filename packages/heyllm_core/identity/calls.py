"""When two requests to a provider are the same, and how they differ if not."""

import contextlib
import difflib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from heyllm_core import wire
from heyllm_core.identity.changes import without_ignored
from heyllm_core.model.calls import Recording, Sent
from heyllm_core.runtime.env_vars import EnvVars
from heyllm_core.text import jsontext, secrets
from heyllm_core.text.differences import changed_lines, lines_of
from heyllm_core.text.display import excerpt
from heyllm_core.wire import sent

_MOST_LINES = 30


def call_key(method: str, path: str, request: Any, spec: Mapping[str, Any]) -> str:
    """Of a request whose secrets are masked."""
    return jsontext.digest(secrets.comparable([method, path, without_ignored(request, spec)]))


def stored_call_key(stored: Recording, spec: Mapping[str, Any], env_vars: EnvVars) -> str:
    """The machine that stored it may have had other secrets than this one."""
    path, request = secrets.as_masked_here([stored["path"], stored["request"]], env_vars.get)
    return call_key(stored["method"], path, request, spec)


def parts_of(request: Sent) -> Iterator[tuple[str, Any]]:
    """Each part of a request under its name. Ids differ from run to run, and are left out."""
    yield "model", request["model"]
    yield "system", request["system"]
    yield "tools", request["tools"]
    yield "params", request["params"]
    for number, message in enumerate(request["messages"], 1):
        calls = (
            f"{c['name']}({jsontext.as_text(c['args'])})" for c in message.get("toolCalls", ())
        )
        name = message["role"] if message["role"] != "tool" else f"result of {message.get('name')}"
        yield f"message {number} ({name})", "\n".join(filter(None, [message["content"], *calls]))


def nearest_difference(
    path: str, request: Any, stored: Iterable[Recording], spec: Mapping[str, Any]
) -> list[str]:
    """The changed lines against the likest recording, under the name of each part."""
    new = readable_parts(path, without_ignored(request, spec))
    olds = (
        (each, readable_parts(each["path"], without_ignored(each["request"], spec)))
        for each in stored
    )
    nearest, old = max(olds, key=lambda pair: _likeness(pair[1], new), default=(None, {}))
    if nearest is None:
        return []
    if old == new:  # It is in something that the parts leave out.
        old, new = {"body": nearest["request"]}, {"body": request}
    lines = []
    for name in dict.fromkeys([*old, *new]):
        if changed := changed_lines(old.get(name), new.get(name)):
            lines += [
                f"{name}:",
                *(f"  {excerpt(each, 400)}" for each in changed if each[:2] != "@@"),
            ]
    return lines if len(lines) <= _MOST_LINES else [*lines[:_MOST_LINES], "and more"]


def readable_parts(path: str, request: Any) -> dict[str, Any]:
    spoken = wire.at_path(path)
    with contextlib.suppress(*sent.MISFITS):
        if spoken:
            return {"path": path, **dict(parts_of(sent.read(spoken.NAME, path, request)))}
    return {"path": path, "body": request}


def _likeness(old: Mapping[str, Any], new: Mapping[str, Any]) -> tuple[bool, float]:
    before, after = (
        [line for each in side.values() for line in lines_of(each)] for side in (old, new)
    )
    return old.keys() == new.keys(), difflib.SequenceMatcher(None, before, after).quick_ratio()
