"""The view of a request: one shape for all formats. A misfit raises one of `MISFITS`."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, unquote

from heyllm_core.model.calls import Sent, SentMessage
from heyllm_core.model.chat import ToolCall
from heyllm_core.model.observation import Offer
from heyllm_core.model.values import JsonObject
from heyllm_core.text import jsontext
from heyllm_core.wire.contract import WireFormat

MISFITS = (LookupError, TypeError, AttributeError, ValueError)
SYSTEM_KEYS = ("system", "instructions", "systemInstruction", "system_instruction")
MESSAGE_KEYS = ("messages", "input", "contents")
NO_PARAMS = frozenset([*SYSTEM_KEYS, *MESSAGE_KEYS, "model", "tools", "stream", "stream_options"])
ATTACHMENT = re.compile(r"\[\w+ [0-9a-f]{12}\]")  # the line that stands for one in a text
SCHEMA_KEYS = ("parameters", "input_schema", "parametersJsonSchema", "parameters_json_schema")
_NOT_SAID = ("tool_use", "tool_result", "thinking", "redacted_thinking")
# Gemini and Bedrock give a part no type, but one key that says what it is.
_NOT_SAID_UNDER = frozenset(
    "functionCall functionResponse toolUse toolResult reasoningContent cachePoint".split()
)
_ON_BEDROCK = re.compile(r"/model/(.+)/(?:converse|invoke|count-tokens)[\w-]*$")
_VERSION = re.compile(r"(_use)?(_preview)?(_\d{4}_\d\d_\d\d)?$")
_FOUND_BY_THE_PROVIDER = re.compile(r"mcp|toolset|tool_search")
_KEPT_BY_THE_PROVIDER = ("mcp_servers", "prompt", "cachedContent", "promptVariables")

Names = Mapping[str, str]  # of the tools that were called, by the id of the call
NO_NAMES: Names = {}


def view_of(spoken: WireFormat, path: str, body: JsonObject, tool_names: Names = NO_NAMES) -> Sent:
    messages = list(spoken.read_messages(body))
    systems = [text_of(body[key]) for key in SYSTEM_KEYS if body.get(key)]
    systems += [message["content"] for message in messages if message["role"] == "system"]
    names = {c["id"]: c["name"] for m in messages for c in m.get("toolCalls", ()) if "id" in c}
    for message in (message for message in messages if "id" in message):
        if name := names.get(message["id"]) or tool_names.get(message["id"]):
            message["name"] = name
    return {
        "model": str(body.get("model") or model_in(path)),
        "system": "\n\n".join(systems),
        "messages": [message for message in messages if message["role"] != "system"],
        "tools": [tool_of(tool) for tool in declared_tools(body)],
        "params": {key: value for key, value in tools_lifted(body).items() if key not in NO_PARAMS},
    }


def model_in(path: str) -> str:
    """Google, Azure and Bedrock name it there."""
    path = path.partition("?")[0]
    if found := _ON_BEDROCK.search(path):
        return unquote(found[1])
    if "/deployments/" in path:
        return unquote(path.partition("/deployments/")[2].partition("/")[0])
    return unquote(path.rpartition("/")[2].rpartition(":")[0])


def with_model(path: str, model: str) -> str:
    """With that model, if the path names one."""
    name = quote(model.removeprefix("models/"), safe="@")
    if found := _ON_BEDROCK.search(path.partition("?")[0]):
        return path[: found.start(1)] + name + path[found.end(1) :]
    return re.sub(r"(?<=/deployments/)[^/]+|(?<=/models/)[^/]+(?=:\w+(\?|$))", name, path, count=1)


def role_of(message: JsonObject) -> str:
    """One of system, user, assistant and tool."""
    role: str = message.get("role", "user")
    return {"developer": "system", "model": "assistant", "function": "tool"}.get(role, role)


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
    if part.keys() & _NOT_SAID_UNDER or part.get("type") in _NOT_SAID or part.get("thought"):
        return ""
    if "citationsContent" in part:
        return text_of(part["citationsContent"].get("content"))
    part = part.get("guardContent", {}).get("text", part)
    if "text" in part:
        return str(part["text"] or "")
    digest = hashlib.sha256(jsontext.dumps(part, sort=True)).hexdigest()[:12]
    return f"[{part.get('type', 'attachment')} {digest}]"


def said(role: str, content: Any, calls: list[JsonObject]) -> Iterator[SentMessage]:
    message: SentMessage = {"role": role, "content": text_of(content)}
    if calls:
        message["toolCalls"] = calls
    if calls or message["content"]:
        yield message


def call_made(call_id: Any, name: Any, arguments: Any) -> JsonObject:
    call = ToolCall.parse(call_id, name or "?", arguments)
    return {**({"id": call_id} if call_id else {}), "name": call.name, "args": call.args}


def tool_result(call_id: Any, name: Any, content: str) -> SentMessage:
    message: SentMessage = {"role": "tool", "content": content}
    if call_id:
        message["id"] = str(call_id)
    if name:
        message["name"] = str(name)
    return message


def tools_lifted(body: JsonObject) -> JsonObject:
    """With Bedrock's `tools` at the top, where all other formats have them."""
    config = body.get("toolConfig")
    if not isinstance(config, dict) or "tools" not in config:
        return body
    rest = {key: value for key, value in config.items() if key != "tools"}
    lifted = body | {"tools": config["tools"], "toolConfig": rest}
    return {key: value for key, value in lifted.items() if key != "toolConfig" or rest}


def declared_tools(body: JsonObject) -> Iterator[JsonObject]:
    for tool in tools_lifted(body).get("tools") or ():
        listed = tool.get("functionDeclarations", tool.get("function_declarations"))
        if listed is not None:
            yield from listed
        elif "toolSpec" in tool:
            spec = dict(tool["toolSpec"])
            schema = spec.pop("inputSchema")["json"]
            yield spec | {"parameters": schema}
        elif "systemTool" in tool:
            yield tool["systemTool"] | {"type": "systemTool"}
        elif "cachePoint" not in tool:
            yield tool.get("function", tool)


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


def with_schema_under(key: str, function: JsonObject) -> JsonObject:
    return {key if name == "parameters" else name: value for name, value in function.items()}


def add_to_offer(offer: Offer, tools: Iterable[JsonObject], params: JsonObject) -> None:
    """Adds the tools of a view, under the names that their calls would have."""
    of_the_model = declared_tools(params.get("additionalModelRequestFields") or {})
    for tool in (*tools, *(params.get("functions") or ()), *map(tool_of, of_the_model)):
        _add_tool(offer, tool)
    if "web_search_options" in params:
        offer.parameters.setdefault("web_search", None)
    offer.is_open |= any(params.get(key) for key in _KEPT_BY_THE_PROVIDER)


def _add_tool(offer: Offer, tool: JsonObject) -> None:
    name, kind = tool.get("name", ""), str(tool.get("type", ""))
    if kind == "namespace":
        add_to_offer(offer, tool.get("tools") or (), {})
    elif kind == "mcp" and isinstance(tool.get("allowed_tools"), list):
        offer.parameters |= dict.fromkeys(tool["allowed_tools"])
    elif _FOUND_BY_THE_PROVIDER.search(kind) or "mcpServers" in tool:
        offer.is_open = True
    elif name == kind:  # One of OpenAI's own has no name but its type.
        offer.parameters.setdefault(_VERSION.sub("", kind), None)
    elif name == "custom" and isinstance(tool.get(name), dict):
        _add_tool(offer, tool[name])
    elif name in tool and isinstance(tool[name], dict):  # Each key is one of Google's own.
        for key in tool.keys() - {"name"}:
            own = re.sub(r"[A-Z]", lambda capital: f"_{capital[0].lower()}", key)
            offer.parameters.setdefault(own.removesuffix("_retrieval"), None)
    else:
        offer.parameters[name] = tool.get("parameters")
