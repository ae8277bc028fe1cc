"""Record what a LangGraph server sends. Usage: python langgraph_record.py FOLDER"""

import json
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

MESSAGES = [
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "Hello there."},
    {"role": "user", "content": "Where is order 1042?"},
]
RUNS = {
    "messages-tuple": {"stream_mode": ["messages-tuple"]},
    "messages": {"stream_mode": ["messages"]},
    "values": {"stream_mode": ["values"]},
    "updates": {"stream_mode": ["updates"]},
    "all": {"stream_mode": ["values", "updates", "messages-tuple"]},
    "subgraph": {
        "assistant_id": "nested",
        "stream_mode": ["messages-tuple", "updates"],
        "stream_subgraphs": True,
    },
    "error": {"assistant_id": "broken", "stream_mode": ["messages-tuple"]},
}
CALL = {"id": "call_1", "type": "function", "function": {"name": "find_order", "arguments": ""}}
LOOK = [
    {"role": "assistant", "content": "Let me "},
    {"content": "look."},
    {"tool_calls": [{"index": 0, **CALL}]},
    {"tool_calls": [{"index": 0, "function": {"arguments": '{"number":'}}]},
    {"tool_calls": [{"index": 0, "function": {"arguments": "1042}"}}]},
]
TELL = [{"role": "assistant", "content": "It arrives "}, {"content": "on Friday."}]
# The server's whole environment. With no LangSmith or licence key it reports no metadata.
QUIET = {
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "LOG_LEVEL": "CRITICAL",
}


class Model(BaseHTTPRequestHandler):
    """Chat Completions: call the tool, then answer once its result is there."""

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        looked = asked["messages"][-1]["role"] == "tool"
        deltas, reason = (TELL, "stop") if looked else (LOOK, "tool_calls")
        head = {"id": f"chatcmpl-{1 + looked}", "model": "fake", "created": 0}
        if asked.get("stream"):
            kind, body = "text/event-stream", ""
            for delta in [*deltas, {}]:
                choice = {"index": 0, "delta": delta, "finish_reason": None if delta else reason}
                chunk = {**head, "object": "chat.completion.chunk", "choices": [choice]}
                body += f"data: {json.dumps(chunk)}\n\n"
            body += "data: [DONE]\n\n"
        else:  # LangGraph streams from the model only in the modes that pass tokens on.
            message = {"role": "assistant", "content": "".join(d["content"] for d in deltas[:2])}
            if not looked:
                function = {"name": "find_order", "arguments": '{"number":1042}'}
                message["tool_calls"] = [{**CALL, "function": function}]
            choice = {"index": 0, "message": message, "finish_reason": reason}
            kind = "application/json"
            body = json.dumps({**head, "object": "chat.completion", "choices": [choice]})
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *args):
        pass


def record(client, server):
    for _ in range(120):
        try:
            client.get("/ok").raise_for_status()
            break
        except httpx.ConnectError:
            if server.poll() is not None:
                sys.exit("langgraph dev stopped. Raise LOG_LEVEL to see why.")
            time.sleep(0.5)
    for name, options in RUNS.items():
        run = {"assistant_id": "agent", "input": {"messages": MESSAGES}, **options}
        response = client.post("/runs/stream", json=run).raise_for_status()
        Path(sys.argv[1], f"langgraph-{name}.sse").write_bytes(response.content)
        print(f"langgraph-{name}", response.status_code, dict(response.headers))


def main():
    model = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("langgraph"), "dev", "--no-browser", "--no-reload"]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    env = {**QUIET, "FAKE_URL": f"http://127.0.0.1:{model.server_port}/v1"}
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False)
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as server, client:
        try:
            record(client, server)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
