"""The judge of a `contextTransform` sees what the app retrieved, or the case is not verified."""

import json

import pytest

from harness import judges
from harness.servers import Response
from harness.system import need

pytestmark = pytest.mark.slow


def imported(project, judge, provider, transform, others=()):
    assertion = {"type": "context-faithfulness", "contextTransform": transform}
    grader = {"id": "openai:chat:m", "config": {"apiBaseUrl": judge.url}}
    options = {"provider": grader, "transform": "output.answer"}
    test = {"description": "t", "vars": {"q": "hi"}, "options": options, "assert": [assertion]}
    config = {"prompts": ["{{q}}"], "providers": [provider, *others], "tests": [test]}
    project.write("promptfooconfig.yaml", json.dumps(config))
    return project.call("heyllm-import")


def endpoint(server):
    return {"id": server.url, "config": {"method": "POST", "body": {"q": "{{prompt}}"}}}


@pytest.mark.parametrize(
    ("transform", "status"),
    [
        ("output.found", "pass"),
        ("output.found.slice(1)", "unverified"),
        ("output.missing", "unverified"),
        ("output.missing.join()", "unverified"),
    ],
)
def test_only_a_context_that_is_there_is_judged(project, serve, transform, status):
    need("node")
    judge = serve(judges.in_turn(True))
    app = serve(lambda _: Response({"answer": "It is 30 days.", "found": ["Refunds: 30 days."]}))
    assert imported(project, judge, endpoint(app), transform).code == 0
    assert project.run(env={"OPENAI_API_KEY": "made-up"}).statuses == {"t": status}
    assert {judges.judged_text(each) for each in judge.requests} <= {"It is 30 days."}
    shown = ["Refunds: 30 days." in judges.last_message(each) for each in judge.requests]
    assert set(shown) == ({True} if status == "pass" else set())


def test_each_endpoint_is_judged_on_its_own_answer(project, serve):
    need("node")
    judge = serve(judges.by_word)
    good = serve(lambda _: Response({"answer": "We are sorry.", "found": ["Apologise."]}))
    bad = serve(lambda _: Response({"answer": "Go away.", "found": ["Apologise."]}))
    others = [endpoint(bad) | {"label": "bad"}]
    ran = imported(project, judge, endpoint(good) | {"label": "good"}, "output.found", others)
    assert ran.code == 0
    statuses = project.run(env={"OPENAI_API_KEY": "made-up"}).statuses
    assert statuses == {"t on good": "pass", "t on bad": "fail"}


def test_what_cannot_be_given_is_named(project, serve):
    server = serve(judges.in_turn(True))
    ran = imported(project, server, endpoint(server), "context.vars.q")
    assert (ran.code, "its code reads the vars" in ran.out) == (1, True)


def test_a_model_has_no_context_to_pick(project, serve):
    server = serve(judges.in_turn(True))
    model = {"id": "openai:chat:m", "config": {"apiBaseUrl": server.url}}
    ran = imported(project, server, model, "output.found")
    assert (ran.code, "a model's own reply" in ran.out) == (1, True)
