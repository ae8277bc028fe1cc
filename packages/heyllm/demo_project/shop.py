"""The shop's assistant. It calls the model itself, and knows nothing of heyllm."""

import json
import os
import urllib.request
from pathlib import Path
from typing import Any

Message = dict[str, Any]
FIND_ORDER = {
    "name": "find_order",
    "description": "Finds an order by its number.",
    "parameters": {"type": "object", "properties": {"number": {"type": "integer"}}},
}


def find_order(number: int) -> Any:
    orders = json.loads(Path("orders.json").read_text("utf-8"))
    return orders.get(str(number))


def ask(messages: list[Message]) -> Any:
    tools = [{"type": "function", "function": FIND_ORDER}]
    request = urllib.request.Request(
        os.environ["OPENAI_BASE_URL"] + "/chat/completions",
        json.dumps({"model": "support-bot", "messages": messages, "tools": tools}).encode(),
        {"content-type": "application/json"},
    )
    with urllib.request.urlopen(request) as response:
        return json.load(response)["choices"][0]["message"]


def answer(request: Message) -> Any:
    system = Path("prompts/support.md").read_text("utf-8")
    messages = [{"role": "system", "content": system}, *request["messages"]]
    while (reply := ask(messages)).get("tool_calls"):
        messages.append(reply)
        for call in reply["tool_calls"]:
            found = json.dumps(find_order(**json.loads(call["function"]["arguments"])))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": found})
    return reply["content"]
