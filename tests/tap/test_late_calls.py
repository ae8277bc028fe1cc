"""A call that comes after its attempt has ended is never credited to another case."""

import sys

import pytest

from harness.apps import AGENT_SERVER, CLIENT
from harness.project import layer
from harness.servers import echo
from harness.tapped import SAFE, function, suite, tapped

pytestmark = pytest.mark.slow

LATE = """
if said[-1]["content"] == "first question":
    threading.Timer(0.2, ask, [[{"role": "user", "content": LATE}]]).start()
else:
    time.sleep(0.4)
return ask(said)["content"]
"""
ONE_CALL = {"prompt": "second question", "expect": {"modelCalls": {"$length": 1}}}


def test_a_late_call_is_refused_and_not_credited_to_the_next_case(project, serve):
    function(project, LATE.replace("LATE", "'a title, please'"))
    server = serve(echo)
    suite(
        project,
        server,
        tapped({"first": SAFE | {"prompt": "first question"}, "second": ONE_CALL}, concurrency=1),
    )
    ran = project.run()
    assert ran.statuses == {"first": "pass", "second": "pass"}
    assert ("after its attempt had ended" in ran.says("first"), len(server.requests)) == (True, 2)


@pytest.mark.parametrize("first", ["first question", "Q1"])
def test_a_servers_call_that_quotes_an_earlier_case_is_credited_to_neither(project, serve, first):
    body = LATE.replace("first question", first).replace("LATE", f"'a title for: {first}'")
    function(project, body.replace("0.2", "0.3").replace("0.4", "0.8"))
    project.write("server.py", AGENT_SERVER)
    posts = {
        name: {"request": {"url": "/", "body": text}, "expect": {"status": 200}}
        for name, text in (("first", first), ("second", "Q2"))
    }
    settings = {"command": f"{sys.executable} server.py"}
    server = serve(echo)
    suite(project, server, layer("http", posts, tap="model", serve=settings, concurrency=1))
    ran = project.run(pipes=True)
    assert (ran.statuses, len(server.requests)) == ({"first": "pass", "second": "unverified"}, 2)
    assert "quotes the case http/first" in ran.says("second")


@pytest.mark.parametrize(
    ("expect", "headline"), [({"exitCode": 0}, "PASS"), (ONE_CALL["expect"], "NOT VERIFIED")]
)
def test_a_call_after_the_result_undoes_a_check_on_calls(project, serve, expect, headline):
    project.write("client.py", CLIENT)
    asks = f'{sys.executable} -c \'import client; client.ask([dict(role="user", content="Hi")])\''
    waits = "until [ -e {} ]; do sleep 0.05; done".format
    late = f"({waits('begun')}; {asks}; touch asked) >/dev/null 2>&1 &"
    commands = {
        "early": {"command": f"{asks}; {late}", "expect": expect},
        "next": {"command": f"touch begun; {waits('asked')}; {asks}", "expect": ONE_CALL["expect"]},
    }
    suite(project, serve(echo), layer("exec", commands, tap="model", concurrency=1))
    ran = project.run(pipes=True)
    assert (ran.headline, ran.statuses["next"]) == (headline, "pass")
    assert [notice["id"] for notice in ran.of_type("notice")] == ["exec/early"]
