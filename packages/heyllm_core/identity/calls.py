"""When two requests to a provider are the same, and how they differ if not."""

import contextlib
import difflib
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from heyllm_core import wire
from heyllm_core.identity.changes import without_ignored
from heyllm_core.model.calls import Recording, Sent
from heyllm_core.runtime.env_vars import EnvVars
from heyllm_core.text import jsontext, secrets
from heyllm_core.text.differences import changed_lines, lines_of
from heyllm_core.text.display import excerpt
from heyllm_core.wire import editing, views

_MOST_LINES = 30


def call_key(method: str, path: str, request: Any, spec: Mapping[str, Any]) -> str:
    """Of a request whose secrets are masked."""
    request = _with_numbered_calls(path, _without_boundary(request))
    return jsontext.digest(secrets.comparable([method, path, without_ignored(request, spec)]))


def comparable_body(request: Any) -> Any:
    """For a step. An upload may be large and is no use to a reader, so it stands as a hash."""
    if not isinstance(request, str) or not request:
        return request
    upload = _without_boundary(request)
    return f"[{len(upload):,} bytes, {jsontext.digest(upload)[:12]}]"


def _without_boundary(request: Any) -> Any:
    """Clients part the fields of an upload with a random line, which is also its first."""
    boundary = re.match(r"--[^\r\n]+(?=\r\n)", request) if isinstance(request, str) else None
    return request.replace(boundary[0], "--") if boundary else request


def _with_numbered_calls(path: str, request: Any) -> Any:
    """The id of a tool call only ties a result to it, and the app may have made it up."""
    ids: list[str] = []
    with contextlib.suppress(*views.MISFITS):
        if spoken := wire.at_path(path):
            made = (c for each in spoken.read_messages(request) for c in each.get("toolCalls", ()))
            ids = [call["id"] for call in made if "id" in call]

    def numbered(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {name: numbered(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [numbered(item) for item in value]
        return ids.index(value) if key in editing.ID_KEYS and value in ids else value

    return numbered(request) if ids else request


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
    with contextlib.suppress(*views.MISFITS):
        if spoken:
            return {"path": path, **dict(parts_of(views.view_of(spoken, path, request)))}
    return {"path": path, "body": request}


def _likeness(old: Mapping[str, Any], new: Mapping[str, Any]) -> tuple[bool, float]:
    before, after = (
        [line for each in side.values() for line in lines_of(each)] for side in (old, new)
    )
    return old.keys() == new.keys(), difflib.SequenceMatcher(None, before, after).quick_ratio()
