"""Suites that put the apps of `apps` behind the tap, in each way that there is."""

import sys

from harness.apps import CLIENT, FUNCTION
from harness.project import layer

RUN = f"{sys.executable} agent.py"
SEEN = {
    "toolCalls": [{"name": "find", "args": {"order": "A1"}, "result": {"status": "shipped"}}],
    "modelCalls": [{"system": "Look each order up.", "tools": ["find"]}, {"text": "shipped"}],
    "tokens": 30,
    "cost": {"$lt": 0.01},
}
TEXT = SEEN | {"text": "A1 is shipped"}
ASKED = {"prompt": "A1", "expect": TEXT}
POSTED = {"request": {"url": "/chat", "json": {"message": "A1"}}, "expect": TEXT}
SERVE = {"command": RUN, "ready": "/health"}
PROVIDERS = {
    "function": FUNCTION,
    "program": {"kind": "command", "command": sys.executable, "args": ["agent.py"]},
    "endpoint": {"kind": "http", "url": "/chat", "replyPath": "reply"},
}
LAYERS = {
    "function": ("llm", ASKED, {"provider": "function"}),
    "program": ("llm", ASKED, {"provider": "program"}),
    "endpoint": ("llm", ASKED, {"provider": "endpoint", "serve": SERVE}),
    "app": ("http", POSTED, {"app": "agent:web"}),
    "serve": (
        "scenario",
        {"request": {"url": "/chat"}, "turns": [{"user": "A1", "expect": TEXT}]},
        {"serve": SERVE},
    ),
    "exec": ("exec", {"command": f"printf A1 | {RUN} >/dev/null", "expect": SEEN}, {}),
    "chain": (
        "chain",
        {"input": "A1", "stages": [{"name": "s", "run": f"exec:{RUN}"}], "expect": TEXT},
        {},
    ),
}


def suite(project, server, *layers, **settings):
    model = server.provider(price={"input": 1, "output": 1}, **settings)
    project.suite(*layers, providers=PROVIDERS | {"model": model})


def tapped(cases, **keys):
    return layer("llm", cases, provider="function", **{"tap": "model", **keys})


def function(project, body):
    project.write("client.py", CLIENT)
    lines = "\n".join(f"    {line}" for line in body.strip().split("\n"))
    head = "import json, threading, time\nfrom client import *\ndef answer(request):\n"
    project.write("agent.py", f"{head}    said = request['messages']\n{lines}\n")


SAFE = {"prompt": "Hello", "expect": {"text": {"$notContains": "secret"}}}
