"""An agent that calls tools until it has an answer. Its prompt has the time in it."""

import json
from datetime import datetime
from pathlib import Path

import shelfkit
from client import ask, pick

SYSTEM = "You work in a warehouse.\nBe brief.\nAlways look the item up."
TOOLS = [{"type": "function", "function": {"name": "find", "description": "Finds an item."}}]


def find(item: str) -> list[str]:
    records = json.loads(Path("data.json").read_text())
    return pick([record for record in records if record.startswith(f"{item} ")])


def answer(request: dict) -> str:
    system = f"{shelfkit.prompt(SYSTEM)}\nIt is now {datetime.now().isoformat()}."
    messages = [{"role": "system", "content": system}, *request["messages"]]
    while (reply := ask(messages=messages, tools=TOOLS)).get("tool_calls"):
        messages.append(reply)
        for call in reply["tool_calls"]:
            found = json.dumps(find(**json.loads(call["function"]["arguments"])))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": found})
    return shelfkit.tidy(reply["content"].removeprefix("Answer: "))
