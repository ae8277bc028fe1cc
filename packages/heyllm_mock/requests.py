"""Reads a request in any of the four wire formats into the facts that rules match on."""

from typing import Any
from urllib.parse import unquote

from heyllm_core.wire.shared import WireFormat


def facts_of(spoken: WireFormat, path: str, body: dict[str, Any]) -> dict[str, Any]:
    turns = [(m.role, m.content) for m in spoken.read_messages(body) if m.content]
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
