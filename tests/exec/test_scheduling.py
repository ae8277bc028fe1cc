import json
import subprocess
import threading

import pytest

from harness.project import layer
from harness.servers import chat, echo

OK, BAD, UNKNOWN = ({"command": f"exit {code}"} for code in (0, 1, 97))


def asking(count, **keys):
    return {f"q{n}": {"prompt": "hi", "expect": {"text": "hi"}, **keys} for n in range(count)}


@pytest.mark.parametrize(
    ("first", "gate", "flags", "later", "headline", "code"),
    [
        (BAD, True, [], "halted", "FAIL", 1),
        (UNKNOWN, True, [], "halted", "NOT VERIFIED", 2),
        (BAD, True, ["--keep-going"], "pass", "FAIL", 1),
        (BAD, False, [], "pass", "WARN", 0),
        (BAD, False, ["--strict"], "pass", "FAIL", 1),
        (UNKNOWN, False, [], "pass", "NOT VERIFIED", 2),
    ],
)
def test_gates(project, first, gate, flags, later, headline, code):
    project.suite(
        layer("exec", {"first": first, "sibling": OK}, "one", gate=gate),
        layer("exec", {"later": {"command": "touch ran"}}, "two"),
    )
    ran = project.run(*flags)
    assert (ran.statuses["sibling"], ran.statuses["later"]) == ("pass", later)
    assert (project.path / "ran").exists() == (later == "pass")
    assert (ran.headline, ran.code) == (headline, code)
    assert "PASS" not in ran.out


def test_a_suite_of_skipped_cases_is_not_verified(project):
    project.suite(layer("exec", {"a": {**OK, "skip": True}}))
    assert project.run().code == 2


@pytest.mark.parametrize(
    ("keys", "flags", "width"), [({}, [], 8), ({"concurrency": 2}, ["--concurrency", "3"], 3)]
)
def test_exactly_as_many_calls_as_allowed_are_in_flight(project, serve, keys, flags, width):
    together, room = threading.Barrier(width, timeout=30), threading.Semaphore(width)

    def answer(request):
        admitted = room.acquire(blocking=False)
        together.wait()
        room.release()
        return echo(request) if admitted else chat("too many")

    providers = {"p": serve(answer).provider()}
    project.suite(layer("llm", asking(width * 3), provider="p", **keys), providers=providers)
    assert set(project.run(*flags).statuses.values()) == {"pass"}


def test_results_stream_out_before_the_run_ends(project):
    waits = {"command": "until [ -e go ]; do sleep 0.05; done", "timeoutMs": 60_000}
    project.suite(layer("exec", {"waits": waits, "quick": OK}, concurrency=2))
    with project.start("heyllm-lint | heyllm-exec", stderr=subprocess.DEVNULL) as pipe:
        records = map(json.loads, pipe.stdout)
        assert next(r for r in records if r["type"] == "result")["name"] == "quick"
        project.write("go", "")
        assert next(records)["status"] == "pass"


@pytest.mark.parametrize(("budget", "calls", "code"), [(30, 2, 2), (46, 4, 0), (0, 0, 2)])
def test_max_spend(project, serve, budget, calls, code):
    server = serve(echo)
    project.suite(
        layer("llm", asking(4), provider="p", concurrency=1), providers={"p": server.provider()}
    )
    ran = project.run("--max-spend", str(budget))
    assert (len(server.requests), ran.code) == (calls, code)
    assert list(ran.statuses.values()) == ["pass"] * calls + ["unverified"] * (4 - calls)


def test_a_budget_that_ends_among_the_attempts_is_not_a_pass(project, serve):
    cases = asking(1, repeat=4, passRate=0.25)
    project.suite(layer("llm", cases, provider="p"), providers={"p": serve(echo).provider()})
    ran = project.run("--max-spend", "20")
    assert ran.code == 2
    assert "--max-spend" in ran.says("q0")


def test_unmetered_calls_make_the_total_a_floor(project, serve):
    providers = {"p": serve(echo).provider(), "cat": {"kind": "command", "command": "cat"}}
    cases = asking(2) | asking(1, provider="cat")
    project.suite(layer("llm", cases, provider="p"), providers=providers)
    ran = project.run("--max-spend", "1000")
    assert "Tokens: at least 15" in ran.out
    assert "--max-spend cannot count" in ran.out
