"""Reads what a reply holds besides its text and its function calls.

A provider may run tools itself, such as a web search or those of an MCP server. Whatever is not
known to be harmless is named under `unread`, so that no check takes it for nothing.
"""

from collections.abc import Callable, Iterable
from typing import Any

from heyllm_core.model.chat import Reply, Settings, ToolCall
from heyllm_core.model.values import JsonObject
from heyllm_core.wire.shared import WireFormat

_SECOND_CHOICE = "a second choice"
_PLAIN_ITEMS = ("message", "reasoning", "function_call", "compaction", "mcp_approval_response")
_NO_ARGUMENTS = ("type", "id", "call_id", "status", "name", "result", "results", "outputs")
_PLAIN_BLOCKS = ("text", "thinking", "redacted_thinking", "tool_use", "compaction")
_PLAIN_PARTS = frozenset(
    "text thought thoughtSignature functionCall inlineData fileData codeExecutionResult".split()
)


def whole_reply(spoken: WireFormat, body: JsonObject, settings: Settings) -> Reply:
    """What the format's own parser reads, and all the rest."""
    reply = spoken.parse(body, settings)
    _READERS[spoken.NAME](reply, body)
    reply.unread = tuple(dict.fromkeys(reply.unread))
    return reply


def _call(reply: Reply, name: str, args: Any, result: Any = None) -> None:
    call = ToolCall.parse(None, name, args)
    call.result = result
    reply.hosted = [*reply.hosted, call]


def _skip(reply: Reply, what: str) -> None:
    reply.unread = [*reply.unread, what]


def _list(reply: Reply, tools: Iterable[JsonObject] | None) -> None:
    reply.listed_tools = [*reply.listed_tools, *(tool["name"] for tool in tools or ())]


def _chat(reply: Reply, body: JsonObject) -> None:
    first, *others = body["choices"]
    if others:
        _skip(reply, _SECOND_CHOICE)
    message = first.get("message") or {}
    cited = any(each.get("type") == "url_citation" for each in message.get("annotations") or ())
    if cited or body.get("citations") or body.get("search_results"):
        _call(reply, "web_search", {})
    for key in (key for key in message if "tool" in key and key != "tool_calls" and message[key]):
        _skip(reply, f"the field {key}")
    for part in message["content"] if isinstance(message.get("content"), list) else ():
        if part.get("type", "text") not in ("text", "thinking", "image_url"):
            _skip(reply, f"a part of the type {part['type']}")


def _responses(reply: Reply, body: JsonObject) -> None:
    for item in body["output"]:
        kind = item["type"]
        if kind == "message" and item.get("phase") == "commentary":
            parts = item.get("content") or ""
            said = parts if isinstance(parts, str) else "".join(p.get("text", "") for p in parts)
            reply.commentary += said
        elif kind in ("mcp_call", "mcp_approval_request"):
            _call(reply, item["name"], item.get("arguments"), item.get("output"))
        elif kind == "mcp_list_tools":
            _list(reply, item.get("tools"))
        elif kind in _PLAIN_ITEMS or kind.endswith("_call_output"):
            continue
        elif kind.endswith("_call"):
            args = {key: value for key, value in item.items() if key not in _NO_ARGUMENTS}
            args |= args["action"] if isinstance(args.get("action"), dict) else {}
            name = item.get("name") or kind.removesuffix("_call")
            _call(reply, name, args, item.get("results") or item.get("outputs"))
        else:
            _skip(reply, f"an item of the type {kind}")


def _anthropic(reply: Reply, body: JsonObject) -> None:
    blocks = body["content"] if isinstance(body["content"], list) else []
    results = {block.get("tool_use_id"): block.get("content") for block in blocks}
    for block in blocks:
        kind = block["type"]
        if kind in ("server_tool_use", "mcp_tool_use"):
            # The code execution tool is called under the names of its parts.
            is_a_part = kind == "server_tool_use" and block["name"].endswith("_code_execution")
            name = "code_execution" if is_a_part else block["name"]
            _call(reply, name, block.get("input"), results.get(block["id"]))
        elif kind == "mcp_tool_listing":
            _list(reply, block.get("tools"))
        elif kind not in _PLAIN_BLOCKS and not kind.endswith("_tool_result"):
            _skip(reply, f"a block of the type {kind}")


def _gemini(reply: Reply, body: JsonObject) -> None:
    first, *others = body.get("candidates") or [{}]
    if others:
        _skip(reply, _SECOND_CHOICE)
    grounding = first.get("groundingMetadata") or {}
    queries = grounding.get("webSearchQueries") or grounding.get("imageSearchQueries")
    if queries:
        _call(reply, "google_search", {"queries": queries})
    if pages := (first.get("urlContextMetadata") or {}).get("urlMetadata"):
        _call(reply, "url_context", {"urls": [page.get("retrievedUrl") for page in pages]})
    sources = {key for chunk in grounding.get("groundingChunks") or () for key in chunk}
    if grounding.get("retrievalQueries") or sources - ({"web"} if queries or pages else set()):
        _skip(reply, "sources that one of Google's tools found")
    for part in (first.get("content") or {}).get("parts") or ():
        for key in (key for key in part if key not in _PLAIN_PARTS and part[key]):
            if key == "executableCode":
                _call(reply, "code_execution", part[key])
            elif not key.endswith("Metadata"):
                _skip(reply, f"a part with {key}")


_READERS: dict[str, Callable[[Reply, JsonObject], None]] = {
    "chat": _chat,
    "responses": _responses,
    "anthropic": _anthropic,
    "gemini": _gemini,
}
