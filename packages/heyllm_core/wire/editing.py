"""Edits a request of any format in place of the app: some of its parts, or its layout.

The layout is what the parts leave out: which messages there are, in which order, under which roles
and with which further fields. Each text stands in it as a mark, such as `<user message>`.
"""

import copy
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from heyllm_core.model.calls import Layouts, Parts, named_parts
from heyllm_core.model.values import JsonObject
from heyllm_core.suite.templates import KeyPath, strings
from heyllm_core.text import jsontext
from heyllm_core.text.secrets import map_texts
from heyllm_core.text.trees import children, nodes
from heyllm_core.text.words import hunks
from heyllm_core.wire import views
from heyllm_core.wire.contract import WireFormat
from heyllm_core.wire.views import NO_NAMES, Names

ID_KEYS = ("id", "call_id", "tool_call_id", "tool_use_id", "toolUseId")
_ROOTS = (*views.SYSTEM_KEYS, *views.MESSAGE_KEYS)
_TEXT_KEYS = (*views.SYSTEM_KEYS, "input", "content", "text", "output")
_ARGUMENT_KEYS = ("arguments", "args", "input")
_ENCODED = re.compile(r"(data:[\w/+.;=-]+,)?[\w+/=-]{100,}", re.ASCII)
_MARK = "\0"


def with_parts(
    spoken: WireFormat, path: str, request: JsonObject, parts: Parts, names: Names = NO_NAMES
) -> JsonObject:
    """The caller reads the result again, as a check. May raise one of `views.MISFITS`."""
    body = views.tools_lifted(copy.deepcopy(request))
    places = _places_by_part(spoken, path, body, names)
    for part, value in parts.items():
        if part == "params":
            body = {k: v for k, v in body.items() if k in views.NO_PARAMS} | value
        elif part == "tools":
            _set_tools(spoken, body, value)
        elif part != "system" or (value and places[part]):
            _spread(body, places[part], value)
    # These come last, since they move the texts.
    for key in views.SYSTEM_KEYS:
        _drop_empty_blocks(body.get(key))
    if "system" in parts and not (parts["system"] and places["system"]):
        _remove_system(body)
        if parts["system"]:
            spoken.add_system(body, parts["system"])
    if (within := spoken.TOOLS_WITHIN) and "tools" in body:
        body[within] = {"tools": body.pop("tools"), **body.get(within, {})}
    return body


def layout_of(
    spoken: WireFormat, path: str, request: JsonObject, names: Names = NO_NAMES
) -> JsonObject:
    return _taken_apart(spoken, path, request, names)[0]


def with_layout(
    spoken: WireFormat, path: str, request: JsonObject, layouts: Layouts, names: Names = NO_NAMES
) -> JsonObject:
    """Makes the changes that turn one layout into the other. Raises ValueError if they misfit."""
    now, then = layouts["now"], layouts["then"]
    live, contents = _taken_apart(spoken, path, request, names)
    wanted = {
        key: _merged(now.get(key), then.get(key), live.get(key)) for key in {**then, **now, **live}
    }
    wanted = {key: value for key, value in wanted.items() if value is not None}
    marks = [text for _, text in strings(wanted) if re.fullmatch(r"<[^<>\n]+>", text)]
    if any(marks.count(mark) != len(contents.get(mark, ())) for mark in marks):
        raise ValueError("the request lacks what the old layout holds")
    filled = map_texts(wanted, lambda text: contents[text].pop(0) if text in marks else text)
    return {key: value for key, value in request.items() if key not in _ROOTS} | dict(filled)


def _taken_apart(
    spoken: WireFormat, path: str, request: JsonObject, names: Names
) -> tuple[JsonObject, dict[str, list[Any]]]:
    """The layout, and what each mark stands for."""
    by_part = _places_by_part(spoken, path, request, names)
    part_at = {place: part for part, places in by_part.items() for place in places}
    contents: dict[str, list[Any]] = defaultdict(list)

    def marked(value: Any, place: KeyPath) -> Any:
        if name := part_at.get(place) or _name_of_the_varying(value, place):
            contents[f"<{name}>"].append(value)
            return f"<{name}>"
        if isinstance(value, dict):
            return {key: marked(item, (*place, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [marked(item, (*place, number)) for number, item in enumerate(value)]
        return value

    return {key: marked(request[key], (key,)) for key in request if key in _ROOTS}, contents


def _name_of_the_varying(value: Any, place: KeyPath) -> str | None:
    """For what differs with each reply of the model, or is too large to keep."""
    if place[-1] in ID_KEYS:
        return "id"
    if place[-1] in _ARGUMENT_KEYS and len(place) > 1:
        return "arguments"
    return "data" if isinstance(value, str) and _ENCODED.fullmatch(value) else None


def _merged(now: Any, then: Any, live: Any) -> Any:
    """A live request may go on for longer than the one that `now` is of."""
    if now in (then, live):
        return live if now == then else then
    if not all(isinstance(each, list) for each in (now, then, live)):
        raise ValueError("the layout has changed where it is to be put back")
    merged = list(live)
    before, after = ([jsontext.digest(item) for item in side] for side in (now, then))
    for old, new in reversed(list(hunks(before, after))):
        # What is added goes after a message that must be there too.
        around = slice(max(0, old.start - (not old)), old.stop)
        if live[around] != now[around] or len(now) == old.stop < len(live):
            raise ValueError("the messages have changed where they are to be put back")
        merged[old.start : old.stop] = then[new.start : new.stop]
    return merged


def _places_by_part(
    spoken: WireFormat, path: str, body: JsonObject, names: Names
) -> dict[str, list[KeyPath | str]]:
    """The texts that make up each part, with the lines between them, such as an image's.

    Each text is swapped for a mark, and the reader says in which part that mark ends up.
    """
    marked = copy.deepcopy(body)
    places = [place for key in _ROOTS if key in body for place in _texts_in(body[key], (key,))]
    # The view leaves out a message that says nothing, and a mark would bring it in.
    places = [place for place in places if not _is_empty_message(_holder(body, place))]
    for number, place in enumerate(places):
        _holder(marked, place)[place[-1]] = f"{_MARK}{number}"
    return {
        part: [places[int(t[1:])] if t.startswith(_MARK) else t for t in text.split("\n")]
        if text
        else []
        for part, text in named_parts(views.view_of(spoken, path, marked, names)).items()
        if isinstance(text, str)
    }


def _texts_in(value: Any, path: KeyPath) -> Iterator[KeyPath]:
    is_text = isinstance(value, str) and path[-1] in _TEXT_KEYS
    if is_text or _is_data(path):
        yield path
    else:
        for key, item in children(value):
            yield from _texts_in(item, (*path, key))


def _is_data(place: KeyPath) -> bool:
    """Whether a tool's result stands there as a JSON value, and not as text."""
    is_bedrocks = place[-1] == "json" and place[-4:-2] == ("toolResult", "content")
    return is_bedrocks or place[-2:] == ("functionResponse", "response")


def _is_empty_message(holder: JsonObject) -> bool:
    return holder.get("content") == "" and holder.keys() <= {"role", "content", "type"}


def _holder(body: JsonObject, place: KeyPath) -> Any:
    holder: Any = body
    for step in place[:-1]:
        holder = holder[step]
    return holder


def _spread(body: JsonObject, places: list[KeyPath | str], text: str) -> None:
    """Each line goes into the text that held it, or that held the line which it replaces."""
    lines: list[str] = []
    owners: list[KeyPath | None] = []
    for place in places:
        own = place if isinstance(place, str) else jsontext.as_text(_holder(body, place)[place[-1]])
        lines += own.split("\n")
        owners += [None if isinstance(place, str) else place] * (own.count("\n") + 1)
    new_lines, new_owners = text.split("\n"), list(owners)
    for hunk in reversed(list(hunks(lines, new_lines))):
        nearby = [*owners[hunk.old.start : hunk.old.stop], *owners[hunk.old.start :: -1], *owners]
        owner = next(filter(None, nearby), None)
        new_owners[hunk.old.start : hunk.old.stop] = [owner] * len(hunk.new)
    for place in (place for place in places if not isinstance(place, str)):
        own = "\n".join(t for t, by in zip(new_lines, new_owners, strict=True) if by == place)
        _holder(body, place)[place[-1]] = _as_data(own, place) if _is_data(place) else own


def _as_data(text: str, place: KeyPath) -> Any:
    """Gemini takes nothing but an object."""
    value = jsontext.loads_or(text, {"output": text})
    return value if isinstance(value, dict) or place[-1] == "json" else {"output": value}


def _drop_empty_blocks(value: Any) -> None:
    """Providers refuse an empty text among several."""
    for blocks in nodes(value):
        if isinstance(blocks, list) and len(blocks) > 1:
            blocks[:] = [b for b in blocks if not isinstance(b, dict) or b.get("text") != ""]


def _remove_system(body: JsonObject) -> None:
    for key in views.SYSTEM_KEYS:
        body.pop(key, None)
    for key in (key for key in views.MESSAGE_KEYS if isinstance(body.get(key), list)):
        body[key] = [message for message in body[key] if views.role_of(message) != "system"]


def _set_tools(spoken: WireFormat, body: JsonObject, tools: list[JsonObject]) -> None:
    """A tool that has not changed stays as the app declared it."""
    declared = list(views.declared_tools(body))
    todays = {jsontext.digest(views.tool_of(each)): each for each in declared}
    schema_key = next((k for each in declared for k in views.SCHEMA_KEYS if k in each), None)
    functions, built_in = [], []
    for tool in tools:
        unchanged = todays.get(jsontext.digest(tool))
        if tool["name"] in (tool.get("type"), *tool.keys() - {"name", "description", "parameters"}):
            built_in.append(unchanged or {k: v for k, v in tool.items() if k != "name"})
        elif "type" in tool:
            built_in.append(unchanged or tool)
        else:
            functions.append(unchanged or views.with_schema_under(schema_key or "parameters", tool))
    body["tools"] = spoken.list_tools(functions, built_in)
    if not body["tools"]:
        del body["tools"]
