"""heyllm-tap as a tool of its own."""

import json
import sys

import pytest

from harness.apps import KEY, order_model, write_agent
from harness.project import layer
from harness.servers import Response
from harness.streams import sse
from harness.system import is_running, need, pid_in, wait_until

pytestmark = pytest.mark.slow

AGENT = ["--", sys.executable, "agent.py"]
COVERS_UP = f"{sys.executable} agent.py 2>/dev/null || true"


@pytest.fixture
def server(project, serve):
    server = serve(order_model)
    write_agent(project)
    providers = {"model": server.provider(apiKeyEnv="OPENAI_API_KEY")}
    project.write("heyllm.yaml", json.dumps({"providers": providers}))
    project.env["OPENAI_API_KEY"] = KEY
    return server


def test_it_prints_the_calls_which_ingest_turns_into_stubs(project, server):
    ran = project.sh(["heyllm", "tap", "--provider", "model", *AGENT], "A1")
    first, second = map(json.loads, ran.out.splitlines())
    assert (ran.code, ran.err) == (0, '"A1 is shipped."\n')
    assert (first["toolCalls"], second["text"]) == (
        [{"name": "find", "args": {"order": "A1"}}],
        "A1 is shipped.",
    )
    assert KEY not in ran.out
    project.suite(
        layer("llm", {}, provider="model", include="tests/captured.yaml")
        | {"cases": [{"name": "x", "prompt": "x", "expect": {"text": "x"}}]},
        providers={"model": server.provider()},
        settings={"capture": {"file": "tests/captured.yaml"}},
    )
    relayed = json.dumps({"type": "relay", "provider": "model", "path": "/embeddings"})
    assert (
        "2 rows: 1 new, 1 duplicate" in project.call("heyllm ingest -", f"{ran.out}{relayed}\n").out
    )


def test_it_records_and_replays_with_no_key_and_keeps_the_exit_code(project, server):
    project.sh(["heyllm-tap", "--record", "calls", *AGENT], "A1")
    del project.env["OPENAI_API_KEY"]
    replay = ["heyllm-tap", "--replay", "calls", *AGENT]
    assert project.sh(replay, "A1").err == '"A1 is shipped."\n'
    with project.start(replay, stdin=-1) as child:
        err = child.communicate(b"B2")[1].decode()
    assert (child.returncode, len(server.requests)) == (1, 2)
    assert "  -A1\n  +B2" in err
    covered = project.sh(["heyllm-tap", "--replay", "calls", "sh", "-c", COVERS_UP], "B2")
    assert (covered.code, "1 call had no recording" in covered.err) == (2, True)
    quiet = project.sh("heyllm-tap sh -c 'exit 7'")
    assert (quiet.code, "no call came through" in quiet.err) == (7, True)


def test_bytes_are_passed_on_as_they_arrive(project, server):
    def drip(_):
        yield sse({"choices": [{"delta": {"content": "One"}}]})
        wait_until((project.path / "heard").exists)
        yield sse({"choices": [{"delta": {}, "finish_reason": "stop"}]}, "[DONE]")

    server.answer = lambda request: Response(drip(request))
    project.write(
        "agent.py",
        "from client import *\n"
        "reply = post('/chat/completions', dict(model='m', messages=[], stream=True))\n"
        "reply.readline(), open('heard', 'w'), reply.read()\n",
    )
    assert json.loads(project.sh(["heyllm-tap", *AGENT]).out)["text"] == "One"


@pytest.mark.parametrize("blow", ["TERM", "KILL"])
def test_neither_the_command_nor_its_children_outlive_it(project, server, blow):
    # The blow comes as soon as the command runs. `timeout` starts a process group of its own.
    need("timeout")
    script = f"timeout 99 sleep 99 & echo $! > pid; kill -s {blow} $PPID; wait"
    with project.start(["heyllm-tap", "sh", "-c", script], stdin=-1):
        pid = pid_in(project.path / "pid")
        wait_until(lambda: not is_running(pid))


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--provider modle true", "did you mean 'model'"),
        ("--replay none true", "no such folder"),
        ("--record agent.py true", "File exists; name a folder"),
        ("no-such-program", "cannot start"),
    ],
)
def test_bad_usage(project, server, words, said):
    ran = project.sh(f"heyllm-tap {words}")
    assert (ran.code, said in ran.err) == (2, True)
