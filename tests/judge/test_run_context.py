"""A judge's `context` from the run, and what triage makes of it."""

import re

import pytest

from harness.judges import as_reply, judged_text, last_message
from harness.project import layer
from harness.servers import chat

BOT = """
import os
def answer(request):
    found = os.environ.get("FOUND", "Refunds take 30 days.")
    call = {"name": "search", "args": {}, "result": [found]}
    other = {"name": "clock", "args": {}, "result": "Refunds take 90 days."}
    text = os.environ.get("SAID", "Refunds take 30 days.")
    return {"text": text, "context": [found], "toolCalls": [call, other]}
"""


def context_in(request):
    return re.search(r"(?s)\[CONTEXT\]\nBEGIN \w+\n(.*?)\nEND", last_message(request))[1]


def by_support(request):
    return as_reply(judged_text(request) in context_in(request), request)


def faithful(context, **request):
    return {
        "input": {"prompt": "Refunds?", **request},
        "context": context,
        "metrics": ["faithfulness"],
    }


@pytest.fixture
def judge(serve):
    return serve(by_support)


def suite(project, judge, cases, subject=None):
    project.write("bot.py", BOT)
    subject = subject or {"kind": "python", "function": "bot:answer"}
    project.suite(
        layer("judge", cases, subject="s", judge="j"),
        providers={"s": subject, "j": judge.provider()},
    )


SOURCES = {
    "subject": faithful({"from": "subject"}),
    "tool": faithful({"from": "toolResults", "tool": "search"}),
}


def test_the_answer_is_held_to_what_this_run_retrieved(project, judge):
    suite(project, judge, SOURCES | {"all": faithful({"from": "toolResults"})})
    assert set(project.run().statuses.values()) == {"pass"}
    ran = project.run(env={"SAID": "Refunds take 90 days."})
    assert ran.statuses == {"subject": "fail", "tool": "fail", "all": "pass"}


def test_an_empty_context_is_unverified_and_costs_no_vote(project, judge):
    suite(project, judge, SOURCES | {"never": faithful({"from": "toolResults", "tool": "serach"})})
    ran = project.run(env={"FOUND": " "})
    assert (set(ran.statuses.values()), judge.requests) == ({"unverified"}, [])
    assert "serach was never called" in ran.says("never")


def test_from_a_request_and_from_an_endpoint(project, serve, judge):
    cases = {"a": faithful({"from": "request"}, system="We open at nine.")}
    suite(project, judge, cases, serve(lambda _: chat("We open at nine.")).provider())
    assert project.run().statuses == {"a": "pass"}
    app = serve(lambda _: {"answer": "At ten.", "sources": [{"text": "At ten."}]})
    endpoint = {"kind": "http", "url": app.url, "replyPath": "answer", "contextPath": "sources"}
    suite(project, judge, {"a": SOURCES["subject"]}, endpoint)
    assert project.run().statuses == {"a": "pass"}


def test_a_frozen_verdict_holds_only_for_its_context(project, judge):
    suite(project, judge, SOURCES)
    project.run("--judgments", "update")
    assert set(project.run("--judgments", "frozen").statuses.values()) == {"pass"}
    ran = project.run("--judgments", "frozen", env={"FOUND": "No refunds."})
    assert set(ran.statuses.values()) == {"unverified"}


@pytest.mark.parametrize(
    ("change", "context", "verdict", "reason"),
    [
        ("FOUND", "changed", "your-change", "the context changed"),
        ("SAID", "same", "model-drift", "the answer left its context"),
    ],
)
def test_triage_tells_a_changed_context_from_an_answer_that_left_it(
    project, judge, change, context, verdict, reason
):
    suite(project, judge, SOURCES)
    project.run("--update-baseline")
    ran = project.run(command="triage", env={change: "No refunds."})
    for result in ran.results.values():
        cause = result["triage"]
        assert (cause["evidence"]["context"], cause["verdict"]) == (context, verdict)
        assert reason in cause["reason"]
    assert ("+No refunds." in ran.out) == (context == "changed")


@pytest.mark.parametrize(
    ("case", "said"),
    [
        (faithful({"from": "request"}), "calls the model itself"),
        (faithful({"from": "subject", "tool": "a"}), "only beside `from: toolResults`"),
        (faithful({"tool": "a"}), "context.from: is missing"),
        (
            {"output": "a", "context": {"from": "subject"}, "metrics": ["faithfulness"]},
            "from a run",
        ),
    ],
)
def test_what_lint_refuses(project, judge, case, said):
    suite(project, judge, {"a": case})
    assert said in project.call("heyllm validate").err


def test_a_context_that_differs_in_nothing_that_matters_hides_no_drift(project, judge):
    suite(project, judge, {"a": SOURCES["subject"]})
    project.run("--update-baseline")
    changes = {"FOUND": "Refunds take 30 days. (173 ms)", "SAID": "No refunds."}
    cause = project.run(command="triage", env=changes).results["a"]["triage"]
    assert (cause["verdict"], cause["confidence"]) == ("model-drift", "low")
