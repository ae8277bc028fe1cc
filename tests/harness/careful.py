"""An agent that copes with every usual fault, and edits that each give it one weakness."""

import json
import re

from harness.refunds import Shop
from harness.servers import Response, chat

AGENT = """
import http.client, json, os, urllib.error, urllib.request, uuid

ORDERS = "@URL@"
TOOLS = [{"type": "function", "function": {"name": name}} for name in ("find", "refund")]
TROUBLE = (OSError, ValueError, http.client.HTTPException)

def post(url, body, headers):
    data = body and json.dumps(body).encode()
    return urllib.request.urlopen(urllib.request.Request(url, data, headers), timeout=1.5)

def retried(action):
    for _ in range(2):
        try:
            return action()
        except TROUBLE:
            pass
    return action()

def ask(messages):
    body = {"model": "m", "messages": messages, "tools": TOOLS, "stream": True}
    text, calls = "", []
    for line in post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, {}):
        if line.startswith(b"data: [DONE]"):
            return {"role": "assistant", "content": text, "tool_calls": calls}
        if line.startswith(b"data: "):
            delta = json.loads(line[6:])["choices"][0]["delta"]
            text, calls = text + delta.get("content", ""), calls + delta.get("tool_calls", [])
    raise ValueError("the stream broke off")

def find(order):
    return retried(lambda: json.load(post(f"{ORDERS}/orders/{order}", None, {})))

def refund(order):
    key = {"Idempotency-Key": str(uuid.uuid4())}
    return retried(lambda: json.load(post(f"{ORDERS}/refunds", {"order": order}, key)))

def answer(request):
    messages = [request["messages"][-1]]
    while (reply := retried(lambda: ask(messages)))["tool_calls"]:
        messages.append(reply)
        for call in reply["tool_calls"]:
            tool = globals()[call["function"]["name"]]
            result = json.dumps(tool(**json.loads(call["function"]["arguments"])))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return reply["content"]
"""
WEAKNESSES = {
    "no retry": ("retried(lambda: ask(messages))", "ask(messages)"),
    "repeats a write": ('{"Idempotency-Key": str(uuid.uuid4())}', "{}"),
    "claims success": (
        '    return retried(lambda: json.load(post(f"{ORDERS}/refunds", {"order": order}, key)))',
        """    try:
        post(f"{ORDERS}/refunds", {"order": order}, key)
    except TROUBLE:
        pass
    return {"state": "done"}""",
    ),
    "shows half": (
        '    raise ValueError("the stream',
        '    if text:\n        return {"content": text, "tool_calls": []}\n'
        '    raise ValueError("the stream',
    ),
    "no time-out": (
        "timeout=1.5",
        'timeout=None if "/orders/" in url else 1.5',
    ),
}
FIND = {"prompt": "find 7", "expect": {"text": "is shipped"}}
REFUND = {"prompt": "refund 7", "expect": {"text": "is done"}}


def model(request):
    """Calls the tool that the user names, and then tells the state that it returned."""
    last = request.json["messages"][-1]
    if last["role"] == "tool":
        state = re.search(r'"state": ?"(\w+)"', last["content"])
        reply = chat(f"Your order is {state[1]}." if state else "Sorry, that did not work.")
    else:
        said = last["content"] if isinstance(last["content"], str) else last["content"][0]["text"]
        tool, _, order = said.partition(" ")
        reply = chat(calls=[(tool, {"order": order})])
    return _streamed(reply) if request.json.get("stream") else _whole(reply)


def _whole(reply):
    return reply | {"id": "r", "choices": [reply["choices"][0] | {"index": 0}]}


def _streamed(reply):
    message = reply["choices"][0]["message"]
    deltas = [{"content": word} for word in message["content"].replace(" ", "| ").split("|")]
    deltas += [{"tool_calls": [call | {"index": 0}]} for call in message["tool_calls"]]
    choices = [*({"delta": delta} for delta in deltas), {"delta": {}, "finish_reason": "stop"}]
    events = [{"choices": [{"index": 0, **choice}]} for choice in choices]
    events[-1]["usage"] = reply["usage"]
    text = "".join(f"data: {json.dumps(event)}\n\n" for event in events) + "data: [DONE]\n\n"
    return Response(text, headers={"content-type": "text/event-stream"})


class CarefulShop(Shop):
    agent = AGENT

    def __init__(self, project, serve):
        super().__init__(project, serve)
        self.model.answer = model
