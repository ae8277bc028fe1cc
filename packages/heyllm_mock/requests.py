"""Reads a request in any of the four wire formats into the facts that rules match on."""

from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote

from heyllm_core.text.jsontext import as_text

Turns = Iterator[tuple[str, str]]  # role (system, user, assistant or tool) and text


def format_of(path: str) -> str | None:
    endings = {
        "/chat/completions": "chat",
        "/responses": "responses",
        "/messages": "anthropic",
        ":generateContent": "gemini",
    }
    return next((name for ending, name in endings.items() if path.endswith(ending)), None)


def facts_of(wire: str, path: str, body: dict[str, Any]) -> dict[str, Any]:
    turns = [(role, text) for role, text in _READERS[wire](body) if text]
    talk = [turn for turn in turns if turn[0] != "system"]
    users = [index for index, (role, _) in enumerate(talk) if role == "user"]
    last = users[-1] if users else len(talk)
    tools = [t for tool in body.get("tools", ()) for t in tool.get("functionDeclarations", [tool])]
    return {
        "model": body.get("model") or unquote(path.rpartition("/")[2].rpartition(":")[0]),
        "system": "\n\n".join(text for role, text in turns if role == "system"),
        "user": talk[last][1] if users else "",
        "history": "\n".join(text for _, text in talk[:last]),
        "toolResults": "\n".join(text for role, text in talk[last:] if role == "tool"),
        "tools": [tool.get("function", tool).get("name") for tool in tools],
        "turn": len(users),
    }


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part.get("text") or "" for part in content)
    return as_text(content or "")


def _role(message: dict[str, Any]) -> str:
    role: str = message.get("role", "user")
    return {"developer": "system", "model": "assistant", "function": "tool"}.get(role, role)


def _chat(body: dict[str, Any]) -> Turns:
    for message in body["messages"]:
        yield _role(message), _text(message.get("content"))


def _responses(body: dict[str, Any]) -> Turns:
    yield "system", _text(body.get("instructions"))
    items = body["input"]
    for item in [{"content": items}] if isinstance(items, str) else items:
        if item.get("type") == "function_call_output":
            yield "tool", _text(item["output"])
        else:
            yield _role(item), _text(item.get("content"))


def _anthropic(body: dict[str, Any]) -> Turns:
    yield "system", _text(body.get("system"))
    for message in body["messages"]:
        for block in message["content"] if isinstance(message["content"], list) else ():
            if block["type"] == "tool_result":
                yield "tool", _text(block.get("content"))
        yield _role(message), _text(message["content"])


def _gemini(body: dict[str, Any]) -> Turns:
    yield "system", _text(body.get("systemInstruction", {}).get("parts"))
    for content in body["contents"]:
        for part in content["parts"]:
            if "functionResponse" in part:
                yield "tool", as_text(part["functionResponse"]["response"])
        yield _role(content), _text(content["parts"])


_READERS: dict[str, Callable[[dict[str, Any]], Turns]] = {
    "chat": _chat,
    "responses": _responses,
    "anthropic": _anthropic,
    "gemini": _gemini,
}
