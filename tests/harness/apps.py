"""Small apps that call a model themselves, and a model for them."""

import json

from harness.servers import chat

# It needs no SDK, and so starts at once.
CLIENT = """
import json, os, urllib.request

def post(path, body, key=None):
    key = key or os.environ.get("OPENAI_API_KEY", "")
    headers = {"authorization": f"Bearer {key}", "content-type": "application/json"}
    url = os.environ["OPENAI_BASE_URL"] + path
    return urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers))

def ask(messages, **more):
    body = json.load(post("/chat/completions", {"model": "m", "messages": messages, **more}))
    return body["choices"][0]["message"]
"""
AGENT = """
import json
from client import ask

SYSTEM = "You help with orders.\\nLook each order up.\\nBe brief."
TOOLS = [{"type": "function", "function": {"name": "find", "description": "Finds an order."}}]

def find(order):
    return {"order": order, "status": "shipped"}

def reply_to(question):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]
    while (reply := ask(messages, tools=TOOLS))["tool_calls"]:
        messages.append(reply)
        for call in reply["tool_calls"]:
            result = json.dumps(find(**json.loads(call["function"]["arguments"])))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return reply["content"].strip()

def answer(request):
    return reply_to(request["messages"][-1]["content"])

def web(environ, start_response):
    size = int(environ.get("CONTENT_LENGTH") or 0)
    text = reply_to(json.loads(environ["wsgi.input"].read(size))["message"]) if size else "up"
    start_response("200 OK", [("Content-Type", "application/json")])
    return [json.dumps({"reply": text}).encode()]

if __name__ == "__main__":
    import os, sys
    if "PORT" in os.environ:
        from wsgiref.simple_server import make_server
        make_server("127.0.0.1", int(os.environ["PORT"]), web).serve_forever()
    print(json.dumps(reply_to(sys.stdin.read().split("\\n")[-1].strip('"'))))
"""
FUNCTION = {"kind": "python", "function": "agent:answer"}
KEY = "sk-live-0123456789abcdef"


def write_agent(project, *edits):
    """`edits` are pairs of texts, of which the second replaces the first."""
    text = AGENT
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    project.write("client.py", CLIENT)
    project.write("agent.py", text)


def order_model(request):
    """Looks up the order that the user names, and then says what it found."""
    last = request.json["messages"][-1]
    if last["role"] == "user":
        return chat(calls=[("find", {"order": last["content"]})])
    found = json.loads(last["content"])
    return chat(f"{found['order']} is {found['status']}.")


# It serves the `answer` of agent.py, with the body of a request as the question.
AGENT_SERVER = """
import os, agent
from wsgiref.simple_server import make_server

def web(environ, start):
    text = environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"])).decode()
    start("200 OK", [])
    return [agent.answer({"messages": [{"role": "user", "content": text}]}).encode()]

make_server("127.0.0.1", int(os.environ["PORT"]), web).serve_forever()
"""
