"""A tool loop that streams its replies."""

import json
import os
import urllib.request
from pathlib import Path


def ask(messages):
    tools = [{"type": "function", "function": {"name": "find_order"}}]
    body = {"model": "small", "messages": messages, "tools": tools, "stream": True}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    lines = urllib.request.urlopen(url, json.dumps(body).encode())
    deltas = [json.loads(line[5:])["choices"][0]["delta"] for line in lines if b"{" in line]
    calls = [call for delta in deltas for call in delta.get("tool_calls", ()) if "id" in call]
    return "".join(delta.get("content", "") for delta in deltas), calls


def answer(messages):
    messages = [{"role": "system", "content": Path("prompt.md").read_text()}, *messages]
    text, calls = ask(messages)
    if not calls:
        return text
    result = {"role": "tool", "tool_call_id": calls[0]["id"], "content": "shipped"}
    return ask([*messages, {"role": "assistant", "tool_calls": calls}, result])[0]
