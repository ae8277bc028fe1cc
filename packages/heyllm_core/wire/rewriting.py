"""Writes parts back into a request, in any format. The caller reads it again, as a check."""

import copy
from collections.abc import Iterator
from typing import Any

from heyllm_core.model.calls import Parts, named_parts
from heyllm_core.model.values import JsonObject
from heyllm_core.suite.templates import KeyPath
from heyllm_core.text import jsontext
from heyllm_core.text.words import hunks
from heyllm_core.wire import sent
from heyllm_core.wire.serving import role_of

_MESSAGE_KEYS = ("messages", "input", "contents")
_TEXT_KEYS = (*sent.SYSTEM_KEYS, "input", "content", "text", "output")
_MARK = "\0"


def rewritten(name: str, path: str, request: JsonObject, parts: Parts) -> JsonObject:
    """`name` is that of the format. May raise one of `sent.MISFITS`."""
    body = copy.deepcopy(request)
    places = _places_by_part(name, path, body)
    for part, value in parts.items():
        if part == "params":
            body = {k: v for k, v in body.items() if k in sent.NO_PARAMS} | value
        elif part == "tools":
            _set_tools(name, body, value)
        elif part != "system" or (value and places[part]):
            _spread(body, places[part], value)
    # These come last, since they move the texts.
    for key in sent.SYSTEM_KEYS:
        _drop_empty_blocks(body.get(key))
    if "system" in parts and not (parts["system"] and places["system"]):
        _replace_system(name, body, parts["system"])
    return body


def _places_by_part(name: str, path: str, body: JsonObject) -> dict[str, list[KeyPath | str]]:
    """The texts that make up each part, with the lines between them, such as an image's.

    Each text is swapped for a mark, and the reader says in which part that mark ends up.
    """
    marked = copy.deepcopy(body)
    roots = (key for key in (*sent.SYSTEM_KEYS, *_MESSAGE_KEYS) if key in body)
    places = [place for key in roots for place in _texts_in(body[key], (key,))]
    for number, place in enumerate(places):
        _holder(marked, place)[place[-1]] = f"{_MARK}{number}"
    return {
        part: [places[int(t[1:])] if t.startswith(_MARK) else t for t in text.split("\n")]
        if text
        else []
        for part, text in named_parts(sent.read(name, path, marked)).items()
        if isinstance(text, str)
    }


def _texts_in(value: Any, path: KeyPath) -> Iterator[KeyPath]:
    is_text = isinstance(value, str) and path[-1] in _TEXT_KEYS
    if is_text or path[-2:] == ("functionResponse", "response"):
        yield path
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _texts_in(item, (*path, key))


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
        is_data = place[-1] == "response"
        _holder(body, place)[place[-1]] = jsontext.loads(own) if is_data else own


def _drop_empty_blocks(value: Any) -> None:
    """Providers refuse an empty text among several."""
    if isinstance(value, list) and len(value) > 1:
        value[:] = [each for each in value if not isinstance(each, dict) or each.get("text") != ""]
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _drop_empty_blocks(item)


def _replace_system(name: str, body: JsonObject, text: str) -> None:
    for key in sent.SYSTEM_KEYS:
        body.pop(key, None)
    for key in (key for key in _MESSAGE_KEYS if isinstance(body.get(key), list)):
        body[key] = [message for message in body[key] if role_of(message) != "system"]
    if text and name == "chat":
        body["messages"].insert(0, {"role": "system", "content": text})
    elif text and name == "gemini":
        body["systemInstruction"] = {"parts": [{"text": text}]}
    elif text:
        body["system" if name == "anthropic" else "instructions"] = text


def _set_tools(name: str, body: JsonObject, tools: list[JsonObject]) -> None:
    todays = {jsontext.digest(sent.tool_of(each)): each for each in sent.declared_tools(body)}
    functions: list[JsonObject] = []
    built_in: list[JsonObject] = []
    listed: list[JsonObject] = []
    for tool in tools:
        declared = todays.get(jsontext.digest(tool)) or _declared(name, tool, list(todays.values()))
        is_function = "name" in declared and "type" not in tool
        (functions if is_function else built_in).append(declared)
        is_wrapped = is_function and name == "chat"
        listed.append({"type": "function", "function": declared} if is_wrapped else declared)
    if name == "gemini":
        listed = ([{"functionDeclarations": functions}] if functions else []) + built_in
    body["tools"] = listed
    if not listed:
        del body["tools"]


def _declared(name: str, tool: JsonObject, others: list[JsonObject]) -> JsonObject:
    if tool["name"] in (tool.get("type"), *tool.keys() - {"name", "description", "parameters"}):
        return {key: value for key, value in tool.items() if key != "name"}
    usual = "input_schema" if name == "anthropic" else "parameters"
    schema_key = next((key for each in others for key in sent.SCHEMA_KEYS if key in each), usual)
    declared = {schema_key if key == "parameters" else key: value for key, value in tool.items()}
    return {"type": "function", **declared} if name == "responses" else declared
