"""Reads a request in any of the four formats into one shape. A misfit raises a common error."""

import hashlib
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote

from heyllm_core.model.calls import Sent, SentMessage
from heyllm_core.model.chat import ToolCall
from heyllm_core.model.values import JsonObject
from heyllm_core.text import jsontext
from heyllm_core.wire.serving import role_of

MISFITS = (LookupError, TypeError, AttributeError, ValueError)
SYSTEM_KEYS = ("system", "instructions", "systemInstruction", "system_instruction")
NO_PARAMS = frozenset(
    [*SYSTEM_KEYS, *"model messages input contents tools stream stream_options".split()]
)
SCHEMA_KEYS = ("parameters", "input_schema", "parametersJsonSchema", "parameters_json_schema")
_NOT_SAID = ("tool_use", "tool_result", "thinking", "redacted_thinking")


def read(name: str, path: str, body: JsonObject) -> Sent:
    """`name` is that of the format."""
    messages = list(_READERS[name](body))
    systems = [text_of(body[key]) for key in SYSTEM_KEYS if body.get(key)]
    systems += [message["content"] for message in messages if message["role"] == "system"]
    names = {c["id"]: c["name"] for m in messages for c in m.get("toolCalls", ()) if "id" in c}
    for message in messages:
        if message.get("id") in names:
            message["name"] = names[message["id"]]
    return {
        "model": str(body.get("model") or model_in(path)),
        "system": "\n\n".join(systems),
        "messages": [message for message in messages if message["role"] != "system"],
        "tools": [tool_of(tool) for tool in declared_tools(body)],
        "params": {key: value for key, value in body.items() if key not in NO_PARAMS},
    }


def model_in(path: str) -> str:
    """Gemini and Azure name it there."""
    path = path.partition("?")[0]
    if "/deployments/" in path:
        return unquote(path.partition("/deployments/")[2].partition("/")[0])
    return unquote(path.rpartition("/")[2].rpartition(":")[0])


def declared_tools(body: JsonObject) -> Iterator[JsonObject]:
    for tool in body.get("tools") or ():
        listed = tool.get("functionDeclarations", tool.get("function_declarations"))
        yield from [tool.get("function", tool)] if listed is None else listed


def tool_of(declared: JsonObject) -> JsonObject:
    """A vendor's own tool may have no name but its type."""
    tool = {"name": declared.get("name") or declared.get("type") or next(iter(declared))}
    if declared.get("description"):
        tool["description"] = declared["description"]
    if schemas := [declared[key] for key in SCHEMA_KEYS if declared.get(key)]:
        tool["parameters"] = schemas[0]
    rest = {k: v for k, v in declared.items() if k not in ("name", "description", *SCHEMA_KEYS)}
    if rest.get("type") in ("function", "custom", None):
        rest.pop("type", None)
    return tool | rest


def text_of(content: Any) -> str:
    """Any other part, such as an image, stands as a hash, so that a change to it shows."""
    if isinstance(content, dict) and "parts" in content:
        content = content["parts"]
    if not isinstance(content, list):
        return jsontext.as_text(content or "")
    return "\n".join(filter(None, map(_text_of_part, content)))


def _text_of_part(part: Any) -> str:
    if isinstance(part, str):
        return part
    is_a_call = not part.keys().isdisjoint(("functionCall", "functionResponse"))
    if is_a_call or part.get("type") in _NOT_SAID or part.get("thought"):
        return ""
    if "text" in part:
        return str(part["text"] or "")
    digest = hashlib.sha256(jsontext.dumps(part, sort=True)).hexdigest()[:12]
    return f"[{part.get('type', 'attachment')} {digest}]"


def _said(role: str, content: Any, calls: list[JsonObject]) -> Iterator[SentMessage]:
    message: SentMessage = {"role": role, "content": text_of(content)}
    if calls:
        message["toolCalls"] = calls
    if calls or message["content"]:
        yield message


def _call(call_id: Any, name: Any, arguments: Any) -> JsonObject:
    call = ToolCall.parse(call_id, name or "?", arguments)
    return {**({"id": call_id} if call_id else {}), "name": call.name, "args": call.args}


def _result(call_id: Any, name: Any, content: str) -> SentMessage:
    message: SentMessage = {"role": "tool", "content": content}
    if call_id:
        message["id"] = str(call_id)
    if name:
        message["name"] = str(name)
    return message


def _chat(body: JsonObject) -> Iterator[SentMessage]:
    for message in body["messages"]:
        if role_of(message) == "tool":
            content = text_of(message.get("content"))
            yield _result(message.get("tool_call_id"), message.get("name"), content)
            continue
        calls = [
            _call(call.get("id"), call["function"]["name"], call["function"].get("arguments"))
            for call in message.get("tool_calls") or ()
        ]
        yield from _said(role_of(message), message.get("content"), calls)


def _responses(body: JsonObject) -> Iterator[SentMessage]:
    items = body["input"]
    for item in [{"content": items}] if isinstance(items, str) else items:
        if item.get("type") == "function_call_output":
            yield _result(item.get("call_id"), None, text_of(item["output"]))
        elif item.get("type") == "function_call":
            call = _call(item.get("call_id"), item["name"], item.get("arguments"))
            yield from _said("assistant", "", [call])
        elif item.get("type", "message") == "message":
            yield from _said(role_of(item), item.get("content"), [])


def _anthropic(body: JsonObject) -> Iterator[SentMessage]:
    for message in body["messages"]:
        blocks = message["content"] if isinstance(message["content"], list) else []
        for block in (block for block in blocks if block["type"] == "tool_result"):
            yield _result(block.get("tool_use_id"), None, text_of(block.get("content")))
        calls = [_call(b["id"], b["name"], b["input"]) for b in blocks if b["type"] == "tool_use"]
        yield from _said(role_of(message), message["content"], calls)


def _gemini(body: JsonObject) -> Iterator[SentMessage]:
    for content in body["contents"]:
        parts = content["parts"]
        for answer in (part["functionResponse"] for part in parts if "functionResponse" in part):
            yield _result(answer.get("id"), answer["name"], jsontext.as_text(answer["response"]))
        made = (part["functionCall"] for part in parts if "functionCall" in part)
        calls = [_call(call.get("id"), call["name"], call.get("args")) for call in made]
        yield from _said(role_of(content), parts, calls)


_READERS: dict[str, Callable[[JsonObject], Iterator[SentMessage]]] = {
    "chat": _chat,
    "responses": _responses,
    "anthropic": _anthropic,
    "gemini": _gemini,
}
