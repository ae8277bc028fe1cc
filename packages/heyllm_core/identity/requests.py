"""Tells whether two requests to a provider are the same, or which old one a new one stands for."""

import contextlib
import difflib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from heyllm_core import wire
from heyllm_core.identity.changes import without_ignored
from heyllm_core.model.calls import Parts, Recording, Sent, SentMessage, named_parts
from heyllm_core.model.chat import Reply
from heyllm_core.model.steps import CallStep
from heyllm_core.model.values import Spec
from heyllm_core.runtime.env_vars import EnvVars
from heyllm_core.text import jsontext, secrets
from heyllm_core.text.display import excerpt
from heyllm_core.text.words import (
    DATE,
    changed_lines,
    likeness,
    lines_of,
    without_figures,
    words_of,
)
from heyllm_core.wire import editing, views

_MOST_LINES = 30
_ALIKE = 0.5
_ID = re.compile(r"(?=[\w.:-]*\d)[\w.:-]{8,}", re.ASCII)


def call_key(method: str, path: str, request: Any, spec: Mapping[str, Any]) -> str:
    """Of a request whose secrets are masked."""
    request = without_ignored(steady_form(path, request), spec)
    return jsontext.digest(secrets.comparable([method, path, request]))


def steady_form(path: str, request: Any) -> Any:
    """Without what an app may do otherwise on each run, and mean the same."""
    return _with_numbered_calls(path, _without_boundary(request))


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
    messages: list[SentMessage] = []
    with contextlib.suppress(*views.MISFITS):
        if spoken := wire.at_path(path):
            messages = list(spoken.read_messages(request))
    ids = [call["id"] for each in messages for call in each.get("toolCalls", ()) if "id" in call]

    def numbered(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {name: numbered(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return _with_results_in_order([numbered(item) for item in value])
        return ids.index(value) if key in editing.ID_KEYS and value in ids else value

    return numbered(request) if ids or any(each["role"] == "tool" for each in messages) else request


def _with_results_in_order(items: list[Any]) -> list[Any]:
    """Tools that run side by side may finish in any order."""
    ordered = []
    for is_a_result, run in groupby(items, key=lambda item: _call_answered_by(item) is not None):
        own = list(run)
        ordered += (
            sorted(own, key=lambda each: str(_call_answered_by(each))) if is_a_result else own
        )
    return ordered


def _call_answered_by(item: Any) -> object:
    """Its number or, where calls have no ids, its tool. None if the item is no tool's result."""
    if not isinstance(item, dict):
        return None
    if isinstance(result := item.get("functionResponse", item.get("function_response")), dict):
        return result.get("id", result.get("name"))
    if isinstance(result := item.get("toolResult"), dict):
        return result.get("toolUseId")
    if item.get("type") == "function_call_output":
        return item.get("call_id")
    return item.get("tool_call_id", item.get("tool_use_id", item.get("tool_name")))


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
    nearest, old = max(olds, key=lambda pair: _likeness_of_lines(pair[1], new), default=(None, {}))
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


def _likeness_of_lines(old: Mapping[str, Any], new: Mapping[str, Any]) -> tuple[bool, float]:
    before, after = (
        [line for each in side.values() for line in lines_of(each)] for side in (old, new)
    )
    return old.keys() == new.keys(), difflib.SequenceMatcher(None, before, after).quick_ratio()


def likest(request: Parts, candidates: Sequence[Parts]) -> int:
    """Its position. Where nothing speaks for another, it is the first."""
    if request in candidates:
        return candidates.index(request)
    return max(range(len(candidates)), key=lambda number: _likeness(request, candidates[number]))


def _likeness(one: Parts, other: Parts) -> float:
    """Each part counts alike, since parallel calls may differ only in a short one."""
    total = 0.0
    for name in one.keys() & other.keys():
        texts = [jsontext.as_text(side[name]) for side in (one, other)]
        share = 1.0 if one[name] == other[name] else likeness(*map(words_of, texts))
        total += share if share >= _ALIKE else 0
    return total - len(one.keys() ^ other.keys())


class OldCalls:
    """Hands out each old call once, to the new request that is most like it."""

    def __init__(self, calls: Sequence[CallStep]) -> None:
        self.left = dict(enumerate(calls))  # by position
        self._parts = [named_parts(call) for call in calls]

    def take(self, path: str, request: Sent) -> int | None:
        kind = wire.kind_at(path)
        fitting = [n for n, call in self.left.items() if wire.kind_at(call["path"]) == kind]
        if not fitting:
            return None
        taken = fitting[likest(named_parts(request), [self._parts[n] for n in fitting])]
        del self.left[taken]
        return taken


def in_step(old: Sequence[CallStep], new: Sequence[CallStep]) -> Iterator[tuple[int, int]]:
    """The positions of calls that stand for each other, for as long as the replies are the same."""
    unmatched = OldCalls(old)
    for position, call in enumerate(new):
        if (taken := unmatched.take(call["path"], call)) is None:
            return
        yield taken, position
        then, now = str(said_in(old[taken])), str(said_in(call))
        # An old reply that was played is the same, even with a fresh value bound in it.
        is_played = call.get("replayed") and without_figures(then) == without_figures(now)
        if then != now and not is_played:
            return


def said_in(call: CallStep) -> object:
    """Its reply, without the ids."""
    if wire.at_path(call["path"]) is None or "reply" not in call:
        return call["text"]
    reply = reply_in(call)
    return reply.text, [(each.name, each.args) for each in reply.calls]


def reply_in(call: CallStep) -> Reply:
    """It was accepted once, whatever word the server has for an ending."""
    spoken = wire.at_path(call["path"])
    assert spoken
    return spoken.parse(call["reply"], {"finishReasons": _AnyEnding(call.get("finish", "stop"))})


class _AnyEnding:
    def __init__(self, finish: str) -> None:
        self._finish = finish

    def get(self, _word: str) -> str:
        return self._finish


def without_ids(value: Any, spec: Spec) -> str:
    """A rough form that is the same from run to run, for when the app cannot be run again."""
    text = jsontext.dumps(without_ignored(value, spec), sort=True).decode()
    return _ID.sub("", DATE.sub("", text))


def outline_of(request: Sent) -> Parts:
    """All of a request that does not depend on what has been said."""
    return {name: request[name] for name in ("model", "system", "tools", "params")}
