"""A shop's assistant. It stands for your app: it calls a model itself, and knows nothing of tests.

Like an app on the OpenAI SDK, it takes the model's address and key from the environment.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

ORDERS = {1042: {"arrives": "Friday"}, 1043: {"arrives": "Monday"}}
FIND_ORDER = {
    "name": "find_order",
    "description": "Finds an order by its number.",
    "parameters": {"type": "object", "properties": {"number": {"type": "integer"}}},
}


def answer(messages: list[dict[str, Any]]) -> str:
    system = Path(__file__).with_name("prompt.md").read_text("utf-8")
    messages = [{"role": "system", "content": system}, *messages]
    for _ in range(5):
        reply = ask_model(messages)
        if not reply.get("tool_calls"):
            return str(reply["content"]).strip()
        messages.append(reply)
        for call in reply["tool_calls"]:
            order = ORDERS.get(json.loads(call["function"]["arguments"])["number"])
            result = {"role": "tool", "tool_call_id": call["id"], "content": json.dumps(order)}
            messages.append(result)
    raise RuntimeError("the model keeps calling tools")


def ask_model(messages: list[dict[str, Any]]) -> Any:
    tools = [{"type": "function", "function": FIND_ORDER}]
    body = {"model": "toy", "messages": messages, "tools": tools}
    key = os.environ.get("OPENAI_API_KEY", "")
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {key}"}
    url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
    with urlopen(Request(url, json.dumps(body).encode(), headers), timeout=60) as response:
        return json.load(response)["choices"][0]["message"]


if __name__ == "__main__":
    print(answer([{"role": "user", "content": sys.argv[1]}]))
