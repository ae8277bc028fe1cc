import http.client
import json

import pytest

from harness.project import layer
from harness.servers import mock

KINDS = (
    "openai-compatible",
    "openai-responses",
    "anthropic",
    "gemini",
    "bedrock",
    "vertex",
    "ollama",
)
SCRIPT = """
model: served-1
rules:
  - {when: {mode: down}, status: 503, error: on fire}
  - {when: {toolResults: shipped}, reply: It shipped.}
  - when: {user: order, tools: {$contains: find}, system: Be kind, turn: 2, history: hello}
    toolCalls: [{name: find, args: {id: 7}}]
  - {when: {user: hello}, reply: Hi., latencyMs: 30}
  - {when: {user: cut}, reply: Once upon, finish: length}
  - {when: {user: rude}, finish: refused}
  - when: {user: busy}
    sequence: [{status: 429, headers: {retry-after: 0}}, {disconnect: true}, {reply: At last.}]
  - {when: {user: coin}, oneOf: [{reply: heads, weight: 3}, {reply: tails}]}
"""


@pytest.mark.parametrize("stream", [False, True])
def test_one_script_serves_every_wire_format(project, stream):
    cases = {
        "tool": {
            "system": "Be kind.",
            "conversation": [
                {"user": "hello", "expect": {"latencyMs": {"$gte": 30}}},
                {"user": "my order"},
            ],
            "tools": [{"name": "find"}],
            "toolResponses": {"find": "shipped"},
            "expect": {"toolArgs": {"find": {"id": 7}}, "text": "It shipped."},
        },
        "cut": {"prompt": "cut", "expect": {"finish": "length", "text": "Once"}},
        "rude": {"prompt": "rude", "expect": {"finish": "refused"}},
    }
    with mock(project.write("mock.yaml", SCRIPT), "--log", project.path / "log") as server:
        layers = [layer("llm", cases, kind, provider=kind, gate=True) for kind in KINDS]
        providers = {kind: server.provider(kind, stream=stream, apiKeyEnv="KEY") for kind in KINDS}
        project.suite(*layers, providers=providers)
        ran = project.run(env={"KEY": "made-up"})
        assert server.call("/_mock/stats")["calls"] == 5 * len(KINDS)
    assert ran.code == 0, ran.out
    assert {result["attempts"][0]["model"] for result in ran.of_type("result")} == {"served-1"}
    logged = [json.loads(line) for line in (project.path / "log").read_text().splitlines()]
    assert {entry["model"] for entry in logged} == {"m"}


def test_errors_sequences_and_switching_while_it_runs(project):
    cases = {
        name: {"prompt": name, "expect": {"text": "At last"}} for name in ("busy", "unscripted")
    }
    with mock(project.write("mock.yaml", SCRIPT)) as server:
        project.suite(
            layer("llm", cases, provider="p"), providers={"p": server.provider(retries=2)}
        )
        ran = project.run()
        assert ran.statuses == {"busy": "pass", "unscripted": "unverified"}
        assert "no rule" in ran.says("unscripted")

        project.suite(layer("llm", cases, provider="p"), providers={"p": server.provider()})
        server.call("/_mock/mode", "down")
        assert "on fire" in project.run().says("busy")
        project.write("mock.yaml", "rules: [{reply: At last}]")
        assert project.run().headline == "PASS"


def test_randomness_follows_the_seed(project):
    def tosses(seed):
        body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "coin"}]})
        with mock(project.write("mock.yaml", SCRIPT), "--seed", seed) as server:
            replies = [server.call("/v1/chat/completions", body) for _ in range(100)]
        return [reply["choices"][0]["message"]["content"] for reply in replies]

    first = tosses("1")
    assert first == tosses("1") != tosses("2")
    assert 60 < first.count("heads") < 90


def test_a_bad_script_is_refused_by_line(project):
    project.write(
        "mock.yaml", "rules:\n- {replay: x}\n- {reply: x, when: {user: {$has: a}}}\n- {}\n"
    )
    ran = project.call(["heyllm-mock", "mock.yaml"])
    assert ran.code == 2
    for words in (
        "mock.yaml:2:4: rules[0].replay",
        "did you mean 'reply'?",
        "mock.yaml:3:",
        "mock.yaml:4:",
    ):
        assert words in ran.err


def test_a_request_may_come_in_chunks(project):
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "hello"}]}).encode()
    with mock(project.write("mock.yaml", SCRIPT)) as server:
        client = http.client.HTTPConnection(server.url.removeprefix("http://"))
        client.request("POST", "/v1/chat/completions", iter([body[:9], body[9:]]))
        assert json.load(client.getresponse())["choices"][0]["message"]["content"] == "Hi."
        client.close()
