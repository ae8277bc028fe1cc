"""A repository with a tapped agent that makes two calls, as a team would keep it."""

import itertools
import json
import threading
import time

from harness.apps import CLIENT, FUNCTION
from harness.gated import Commands
from harness.project import layer
from harness.repos import commit, git
from harness.servers import chat

AGENT = """
import json, os
from client import ask

TOOLS = [{"type": "function", "function": {"name": "find", "description": "Finds an order."}}]

def find(order):
    return {"order": order, "status": "shipped", **json.loads(os.environ.get("ROW", "{}"))}

def answer(request):
    messages = [{"role": "system", "content": open("prompt.md").read()}, request["messages"][-1]]
    while (reply := ask(messages, tools=TOOLS))["tool_calls"]:
        (call,) = reply["tool_calls"]
        found = json.dumps(find(**json.loads(call["function"]["arguments"])))
        messages += [reply, {"role": "tool", "tool_call_id": call["id"], "content": found}]
    return reply["content"]
"""
RULES = "".join(f"Rule {n}: look the order up before you say when it comes.\n\n" for n in range(25))
PROMPT = f"Be kind.\n\n{RULES}Be brief.\n"
_OPENINGS = ("Good news:", "I looked it up:", "Thank you for asking:", "Here it is:", "Well,")


class Team(Commands):
    """The model words each reply anew. It fails an order N if the prompt says "Forget N."."""

    def __init__(self, project, serve, cases=6, **layer_keys):
        self.project, self.server = project, serve(self.answer)
        self.cases = {
            f"c{n}": {"prompt": f"Where is order {n}", "expect": {"text": "shipped"}}
            for n in range(cases)
        }
        self.layer_keys, self.config = layer_keys, {}
        self._numbers, self._lock = itertools.count(), threading.Lock()
        project.write("client.py", CLIENT)
        project.write("agent.py", AGENT)
        project.write("prompt.md", PROMPT)
        self.write()

    def write(self):
        keys = {"provider": "agent", "tap": "model", "gate": None, **self.layer_keys}
        providers = {"agent": FUNCTION, "model": self.server.provider()}
        providers |= self.config.get("providers", {})
        self.project.suite(
            layer("llm", self.cases, **keys), **self.config | {"providers": providers}
        )

    def answer(self, request):
        system, *_, last = request.json["messages"]
        with self._lock:
            number = next(self._numbers)
        if last["role"] == "user":
            reply = chat(calls=[("find", {"order": last["content"].split()[-1]})])
            reply["choices"][0]["message"]["tool_calls"][0]["id"] = f"call_{number:024}"
        elif f"Forget {(found := json.loads(last['content']))['order']}." in system["content"]:
            reply = chat("I have no idea.")
        else:
            reply = chat(f"{_OPENINGS[number % 5]} order {' is '.join(map(str, found.values()))}.")
        return {"id": f"chatcmpl-{number:029}", "created": int(time.time()), **reply}

    def edit(self, name, old, new):
        text = (self.project.path / name).read_text()
        assert old in text
        self.project.write(name, text.replace(old, new))

    def start(self):
        """Commits the project, and then its first record, with frozen calls."""
        commit(self.project)
        first = self.record("--calls", "update")
        assert first.code == 0, first.out + first.err
        commit(self.project)
        return self

    def branch(self, name, *edit, flags=()):
        """From main, with an edit that is recorded and committed."""
        git(self.project, f"checkout -b {name} main")
        self.edit(*edit)
        ran = self.record(*flags)
        assert ran.code == 0, ran.out + ran.err
        commit(self.project)
        return ran

    def changed(self, since="main"):
        """The files of the record, each with git's letter for what became of it."""
        return git(self.project, f"diff --name-status {since} -- .heyllm").splitlines()
