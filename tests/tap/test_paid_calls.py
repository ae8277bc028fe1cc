"""A call behind the tap that was paid for survives a kill or a crash."""

import os
import signal
import threading

import pytest

from harness.judges import last_message
from harness.project import layer
from harness.recorded import entries, record_text
from harness.servers import echo
from harness.system import wait_until
from harness.tapped import function, suite, tapped

pytestmark = pytest.mark.slow
STEPS = """
for step in "123":
    assert not os.path.exists("../full" + step)
    reply = ask([{"role": "user", "content": said[0]["content"] + step}])
return reply["content"]
"""
CASES = {name: {"prompt": name, "expect": {"text": name}} for name in "ab"}


@pytest.fixture
def project(project):
    project.path /= "project"
    function(project, STEPS)
    return project


def asked(server):
    words = [last_message(request) for request in server.requests]
    server.requests.clear()
    return words


def kill_at(word, project, server, *flags):
    over = threading.Event()
    server.answer = lambda r: (last_message(r) == word and over.wait(30), echo(r))[1]
    with project.start(["heyllm", "run", *flags], start_new_session=True) as run:
        wait_until(lambda: server.seen(f'"{word}"'))
        os.killpg(run.pid, signal.SIGKILL)
    over.set()
    asked(server)


@pytest.mark.parametrize("calls", ["live", "update"])
def test_after_a_kill_only_the_call_in_flight_is_repeated(project, serve, calls):
    server, flags = serve(echo), ["--calls", calls, "--update-baseline"]
    suite(project, server, tapped(CASES, concurrency=1))
    kill_at("b3", project, server, *flags)
    assert (project.run(*flags, "--resume").code, asked(server)) == (0, ["b3"])
    assert len(entries(project, "case")) == 2
    if calls == "update":
        assert project.run("--calls", "frozen").statuses == {"a": "pass", "b": "pass"}
        assert '"at"' not in record_text(project)


def test_only_what_the_resumed_run_froze_makes_a_baseline(project, serve):
    server, flags = serve(echo), ["--calls", "update", "--update-baseline"]
    cases = {name: {"prompt": name, "expect": {"text": name}} for name in ("old", "new", "last")}
    project.suite(
        layer("llm", cases, provider="p", concurrency=1), providers={"p": server.provider()}
    )
    project.run("--calls", "update", "--id", "old")
    kill_at("last", project, server, *flags)
    assert "2 baselines written, 0 unchanged; 1 cached" in project.run(*flags, "--resume").out


@pytest.mark.parametrize("calls", ["live", "update"])
def test_after_a_crash_the_answered_calls_are_replayed(project, serve, calls):
    server = serve(echo)
    suite(project, server, tapped({"a": CASES["a"]}))
    full = project.write("../full3", "")
    assert (project.run("--calls", calls).code, asked(server)) == (2, ["a1", "a2"])
    full.unlink()
    assert (project.run("--calls", calls, "--resume").code, asked(server)) == (0, ["a3"])


def test_a_crash_does_not_empty_the_cache(project, serve):
    server = serve(echo)
    suite(project, server, tapped({"a": CASES["a"]}))
    project.run()
    full = project.write("../full1", "")
    assert project.run("--changed-only").code == 2
    full.unlink()
    assert (project.run("--changed-only").code, len(asked(server))) == (0, 3)
