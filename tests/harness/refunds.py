"""An agent whose tools call an orders API, with that API and a model for it."""

import json

from harness.apps import CLIENT, FUNCTION
from harness.project import layer
from harness.servers import Response, chat

AGENT = """
import json, os, time, urllib.error, urllib.request, uuid
from client import ask

SYSTEM = "You help with orders.\\nRefund what is asked for.\\nBe brief."
ORDERS = "@URL@"
TOOLS = [{"type": "function", "function": {"name": name}} for name in ("find", "refund")]

def send(path, body=None, **headers):
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(ORDERS + path, data, headers)
    try:
        return urllib.request.urlopen(request).read().decode()
    except urllib.error.HTTPError as error:
        return json.dumps({"state": f"error {error.code}"})

def find(order):
    return send(f"/orders/{order}")

def refund(order):
    return send("/refunds", {"order": order, "amount": 20})

def answer(request):
    messages = [{"role": "system", "content": SYSTEM}, request["messages"][-1]]
    while (reply := ask(messages, tools=TOOLS))["tool_calls"]:
        messages.append(reply)
        for call in reply["tool_calls"]:
            tool = globals()[call["function"]["name"]]
            result = tool(**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return reply["content"].strip()
"""
FIND = {"prompt": "find 7", "expect": {"text": "It is shipped."}}
REFUND = {"prompt": "refund 7", "expect": {"text": "It is done."}}


def model(request):
    """Calls the tool that the user names, and then tells the state that it returned."""
    system, last = (request.json["messages"][n]["content"] for n in (0, -1))
    if request.json["messages"][-1]["role"] == "tool":
        state = json.loads(last).get("state") if "Refund what" in system else "none of my business"
        return chat(f"It is {state}.")
    tool, _, order = last.partition(" ")
    return chat(calls=[(tool, {"order": order})]) if order else chat("Hello.")


def orders(request):
    if request.method == "POST":
        return Response({"state": "done", "asked": request.json}, 201)
    return {"order": request.path.rpartition("/")[2], "state": "shipped"}


class Shop:
    agent = AGENT

    def __init__(self, project, serve, authority=None):
        self.project, self.model, self.orders = project, serve(model), serve(orders, authority)
        self.services = {"orders": {"url": self.orders.url}}
        self.providers = {}
        self.write_agent()

    def write_agent(self, *edits):
        """`edits` are pairs of texts, of which the second replaces the first."""
        text = self.agent
        for old, new in zip(edits[::2], edits[1::2], strict=True):
            assert old in text
            text = text.replace(old, new)
        self.project.write("client.py", CLIENT)
        self.project.write("agent.py", text.replace("@URL@", self.orders.url))

    def suite(self, cases, settings=None, **keys):
        config = {"providers": {"app": FUNCTION, "model": self.model.provider()} | self.providers}
        config |= {"services": self.services} if self.services else {}
        config |= {"settings": settings} if settings else {}
        keys = {"provider": "app", "tap": "model", "concurrency": 2} | keys
        self.project.suite(layer("llm", cases, **keys), **config)

    @property
    def writes(self):
        return sum(request.method != "GET" for request in self.orders.requests)

    def stop(self):
        self.model.stop()
        self.orders.stop()


def steps_of(result, kind):
    return [step for step in result["attempts"][0]["steps"] if step["type"] == kind]


def all_files(project):
    files = (path for path in project.path.rglob("*") if path.is_file())
    own = (path for path in files if path.name == "saved.jsonl" or ".heyllm" in path.parts)
    return b"\n".join(path.read_bytes() for path in own).decode("latin-1")
