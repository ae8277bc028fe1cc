"""The tools that a request lets the model call, under the names that their calls would have."""

import re
from collections.abc import Iterable

from heyllm_core.model.observation import Offer
from heyllm_core.model.values import JsonObject

_VERSION = re.compile(r"(_use)?(_preview)?(_\d{4}_\d\d_\d\d)?$")
_FOUND_BY_THE_PROVIDER = re.compile(r"mcp|toolset|tool_search")
_KEPT_BY_THE_PROVIDER = ("mcp_servers", "prompt", "cachedContent")


def add_to(offer: Offer, tools: Iterable[JsonObject], params: JsonObject) -> None:
    """`tools` and `params` are as `sent.read` gives them."""
    for tool in (*tools, *(params.get("functions") or ())):
        _add_tool(offer, tool)
    if "web_search_options" in params:
        offer.parameters.setdefault("web_search", None)
    offer.is_open |= any(params.get(key) for key in _KEPT_BY_THE_PROVIDER)


def _add_tool(offer: Offer, tool: JsonObject) -> None:
    name, kind = tool.get("name", ""), str(tool.get("type", ""))
    if kind == "namespace":
        add_to(offer, tool.get("tools") or (), {})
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
