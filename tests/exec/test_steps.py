"""`attempts[].steps` holds all that happened, in order."""

import pytest

from harness.project import layer
from harness.servers import Response, chat

ORDER = {"status": "shipped"}
AGENT = {"tools": [{"name": "find_order"}], "toolResponses": {"find_order": ORDER}}


def agent(request):
    """It looks an order up before it answers, and breaks down when it is told "crash"."""
    messages = request.json["messages"]
    if messages[-1]["role"] != "tool":
        return chat("Let me look.", calls=[("find_order", {"id": 7})])
    if messages[-3]["content"] == "crash":
        return Response({"error": {"message": "overloaded"}}, 500)
    return chat("It has shipped.")


def outline(attempt):
    kept = ("turn", "type", "text", "name", "args", "result")
    return [{key: step[key] for key in kept if key in step} for step in attempt["steps"]]


LOOK = {"type": "model", "text": "Let me look."}
CALL = {"type": "tool", "name": "find_order", "args": {"id": 7}, "result": ORDER}
ANSWER = {"type": "model", "text": "It has shipped."}


@pytest.fixture
def run(project, serve):
    server = serve(agent)

    def run(case, *flags):
        cases = {"a": {**AGENT, **case}}
        project.suite(layer("llm", cases, provider="p"), providers={"p": server.provider()})
        return project.run(*flags)

    return run


def test_text_before_a_call_and_its_result_are_kept_replayed_and_shown(run):
    for word, flags, cached in (("delivered", [], False), ("lost", ["--changed-only"], True)):
        ran = run({"prompt": "where is 7?", "expect": {"text": word}}, *flags)
        assert ran.results["a"]["cached"] == cached
        assert outline(ran.results["a"]["attempts"][0]) == [LOOK, CALL, ANSWER]
        shown = ["Let me look.", "called: find_order", 'result: {"status":"shipped"}', "│ It has"]
        places = [ran.out.index(text) for text in shown]
        assert places == sorted(places)


def test_the_turns_before_an_error_are_kept(run):
    turns = [{"user": "where is 7?"}, {"user": "crash"}]
    ran = run({"conversation": turns, "expect": {"text": "shipped"}})
    (attempt,) = ran.results["a"]["attempts"]
    assert attempt["status"] == "unverified"
    first = [{"turn": 1, **step} for step in (LOOK, CALL, ANSWER)]
    assert outline(attempt) == [*first, {"turn": 2, **LOOK}, {"turn": 2, **CALL}]
    assert [turn["text"] for turn in attempt["turns"]] == ["It has shipped."]
    assert "turn 2, provider: " in ran.says("a")
    assert "turn 2, called: find_order" in ran.out


def test_the_other_kinds_have_steps_too(project, serve):
    url = serve(lambda _: "hello").url
    project.write(
        "add.py", "def reduce(state, call):\n    return {'state': 1, 'effects': ['ping']}\n"
    )
    turns = [{"user": "a"}, {"user": "b", "expect": {"text": "hello"}}]
    stages = [{"name": "one", "run": "exec:echo 1"}, {"name": "two", "run": "exec:echo 2"}]
    calls = {"module": "add.py", "export": "reduce", "calls": [{"name": "add"}]}
    project.suite(
        layer("exec", {"exec": {"command": "echo out; echo err >&2"}}),
        layer("scenario", {"scenario": {"request": {"url": url}, "turns": turns}}),
        layer("chain", {"chain": {"stages": stages, "expect": {"json": 2}}}),
        layer("dispatch", {"dispatch": {**calls, "expect": {"state": 1}}}),
    )
    attempts = {name: result["attempts"][0] for name, result in project.run().results.items()}
    assert attempts["exec"]["steps"] == [
        {"type": "process", "exitCode": 0, "stdout": "out\n", "stderr": "err\n"}
    ]
    assert outline(attempts["scenario"]) == [
        {"turn": turn, "type": "http", "text": "hello"} for turn in (1, 2)
    ]
    assert attempts["chain"]["steps"] == [
        {"type": "stage", "name": "one", "output": 1},
        {"type": "stage", "name": "two", "output": 2},
    ]
    assert attempts["dispatch"]["steps"] == [
        {"type": "reducer", "name": "add", "effects": ["ping"]}
    ]
