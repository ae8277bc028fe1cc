"""The OpenAI and Anthropic adapters against a server that we did not write."""

import socket
import subprocess

import pytest

from harness.project import BIN, layer
from harness.system import wait_until

RULES = """
  - name: after_tool
    when: {tool_result_contains: shipped}
    respond: {content: It has shipped.}
  - name: call_tool
    when: {messages_contain: my order}
    respond: {tool_calls: [{name: find_order, arguments: {id: 7}}]}
"""
TOOLS = [{"name": "find_order", "description": "Finds.", "parameters": {"type": "object"}}]
CASES = {
    "greets": {
        "system": "Be kind.",
        "prompt": "hello",
        "expect": {"text": "Hi there!", "finish": "stop"},
    },
    "wrong": {"prompt": "classify the sentiment", "expect": {"text": "negative"}},
    "talks": {"conversation": [{"user": "hm"}, {"user": "hello", "expect": {"text": "Hi there!"}}]},
    "uses a tool": {
        "tools": TOOLS,
        "toolResponses": {"find_order": {"status": "shipped"}},
        "expect": {"toolArgs": {"find_order": {"id": 7}}, "text": "It has shipped."},
    },
    "limited": {"provider": "limited", "prompt": "hm", "expect": {"text": {"$notContains": "x"}}},
}


@pytest.fixture(scope="module")
def url(shared_project):
    assert shared_project.sh([BIN / "fakellm", "init"]).code == 0
    config = shared_project.path / "fakellm.yaml"
    config.write_text(config.read_text("utf-8") + RULES, "utf-8")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def is_up():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    command = ["serve", "--host", "127.0.0.1", "--port", str(port), "--config", "fakellm.yaml"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with shared_project.start([BIN / "fakellm", *command], **quiet) as server:
        try:
            wait_until(is_up, 60)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


@pytest.mark.parametrize(("kind", "path"), [("openai-compatible", "/v1"), ("anthropic", "")])
def test_adapter(project, url, kind, path):
    provider = {"kind": kind, "baseUrl": url + path, "model": "m", "retries": 0}
    limited = {**provider, "headers": {"x-test-scenario": "rate_limit"}}
    # fakellm remembers a conversation by its first message.
    cases = CASES | {
        "uses a tool": CASES["uses a tool"] | {"prompt": f"Where is my order, {kind}?"}
    }
    project.suite(layer("llm", cases, provider="p"), providers={"p": provider, "limited": limited})
    ran = project.run()
    assert ran.statuses == dict.fromkeys(CASES, "pass") | {"wrong": "fail", "limited": "unverified"}
    assert "HTTP 429" in ran.says("limited")
    usage = ran.results["uses a tool"]["usage"]
    assert (usage["calls"], usage["unmetered"]) == (2, 0)
