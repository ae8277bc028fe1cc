"""What the experiment engine does for every tool: budgets, outages and progress."""

import json

import pytest

from harness.project import layer
from harness.repos import commit
from harness.servers import Response, chat
from heyllm_core.experiments import engine

CASE = {"system": "file:prompt.md", "prompt": "Hi", "expect": {"text": "right"}}
RULES = "\n\n".join(f"Rule {n} holds." for n in range(40))


def costing(tokens, text):
    return chat(text) | {"usage": {"prompt_tokens": tokens - 1, "completion_tokens": 1}}


@pytest.fixture
def server(project, serve):
    """The case has passed, and has a baseline."""
    server = serve(lambda _: chat("right"))
    project.write("prompt.md", RULES)
    project.suite(
        layer("llm", {"a": CASE}, provider="p"), providers={"p": server.provider(retries=0)}
    )
    project.run("--update-baseline")
    server.requests.clear()
    return server


def test_probes_keep_to_a_default_budget_that_max_spend_replaces(project, server):
    server.answer = lambda request: costing(40_000, "wrong" if "BAD" in request.text else "right")
    project.write("prompt.md", RULES.replace("holds", "still holds").replace("7 still", "7 BAD", 1))
    ran = project.run("--bisect")
    triage = ran.results["a"]["triage"]
    assert triage["culprit"]["status"] == "narrowed"
    assert "500,000 tokens ended; to allow more, give --max-spend" in triage["culprit"]["reason"]
    assert 400_000 < triage["usage"]["inputTokens"] <= 500_000
    assert f"for probes: {40_000 * (len(server.requests) - 1):,}" in ran.out
    allowed = project.run("--bisect", "--max-spend", "9000000").results["a"]["triage"]
    assert allowed["culprit"]["status"] == "confirmed"


def test_a_comparison_keeps_to_its_calls(project, server):
    commit(project)
    project.write("prompt.md", "Another.")
    found = json.loads(project.call("heyllm compare main --json --max-calls 21").out)
    assert (found["pairs"], len(server.requests)) == (10, 21)
    assert "the budget of 21 calls ended; raise --max-calls" in found["reason"]


def test_a_provider_that_is_down_is_asked_no_further(project, server, monkeypatch):
    monkeypatch.setattr("heyllm_mutate.prompt_runner.AT_ONCE", 1)
    server.answer = lambda _: Response("no", 400) if len(server.requests) > 1 else chat("right")
    mutants = project.run(command="mutate").of_type("mutant")
    assert [mutant["status"] for mutant in mutants] == ["unverified"] * 40
    assert len(server.requests) == 1 + 16


def test_long_probing_shows_how_far_it_has_come(project, server, monkeypatch):
    monkeypatch.setattr(engine, "_PROGRESS_SECONDS", 0)
    server.answer = lambda _: chat("wrong")
    assert "probes so far, with 3 calls and 45 tokens" in project.run("--triage").err
