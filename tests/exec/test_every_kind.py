"""One evaluator serves every kind, so the same reply gets the same verdict in each."""

import json
import shlex

import pytest

from harness import judges
from harness.project import jsonl, layer
from harness.servers import Response, Server, chat
from heyllm_core import kinds

WHOLE = "Your parcel is on its way."
TEXTS = {"whole": WHOLE, "empty": "", "blank": " \n ", "hollow": '{"reply": ""}'}
FINISHES = {"cut": "length", "refused": "content_filter"}
ABSENCE = {"$notContains": "refund"}
PRESENCE = {"$contains": "parcel"}
RUBRIC = {"rubric": [{"id": "fine", "ask": "binary", "question": "Is it fine?"}]}

# The reply, and its verdict under a check for absence and under one for presence.
VERDICTS = [
    ("whole", "pass", "pass"),
    ("empty", "unverified", "fail"),
    ("blank", "unverified", "fail"),
    ("hollow", "unverified", "fail"),
    ("cut", "unverified", "pass"),
    ("refused", "unverified", "pass"),
]
# These look at files and at a reducer's state, and never at a reply.
WITHOUT_A_REPLY = {"static", "dispatch"}


def answer(request):
    if request.path == "/judge/chat/completions":
        return judges.as_reply(True, request)
    if request.path == "/chat/completions":
        reply = judges.last_message(request)
        return chat(TEXTS.get(reply, WHOLE), FINISHES.get(reply, "stop"))
    reply = request.path.removeprefix("/")
    if reply == "cut":  # The connection ends before the promised length.
        return Response(WHOLE, headers={"content-length": "999"})
    return TEXTS[reply]


def cases_of(reply, check, url):
    """The same reply and check in each kind that can give that reply."""
    expect = {"expect": {"text": check}}
    turns = {"request": {"url": f"{url}/{reply}"}, "turns": [{"user": "hi", **expect}]}
    yield "llm", "", {"prompt": reply, **expect}
    yield "llm", "turn", {"conversation": [{"user": reply, **expect}]}
    yield "judge", "", {"input": {"prompt": reply}, **expect, **RUBRIC}
    if reply in TEXTS or (reply, check) == ("cut", ABSENCE):
        yield "http", "", {"request": {"url": f"{url}/{reply}"}, **expect}
        yield "scenario", "", turns
        yield "conversation", "", turns | RUBRIC
    if reply == "refused":  # Only a model's provider says that it refused.
        return
    text = TEXTS.get(reply, WHOLE)
    # A command's output is cut if something that it left running could still add to it.
    more = "; sleep 3 &" if reply == "cut" else ""
    printed = f"printf %s {shlex.quote(text)}{more}"
    yield "exec", "", {"command": printed, "expect": {"stdout": check}}
    stage = {"name": "only", "run": f"exec:printf %s {shlex.quote(json.dumps(text))}{more}"}
    yield "chain", "", {"stages": [stage], **expect}
    if reply in TEXTS:
        yield "judge", "written", {"output": {"literal": text}, **expect, **RUBRIC}


@pytest.fixture(scope="module")
def ran(shared_project):
    with Server(answer) as server:
        cases = {}
        for reply, *_ in VERDICTS:
            for polarity, check in (("absence", ABSENCE), ("presence", PRESENCE)):
                for kind, form, case in cases_of(reply, check, server.url):
                    cases.setdefault(kind, {})[f"{reply} {polarity} {kind} {form}"] = case
        roles = {
            "llm": {"provider": "model"},
            "judge": {"subject": "model", "judge": "judge"},
            "conversation": {"judge": "judge"},
        }
        layers = [
            layer(kind, each, gate=False, concurrency=8, **roles.get(kind, {}))
            for kind, each in cases.items()
        ]
        judge = server.provider(baseUrl=f"{server.url}/judge")
        shared_project.suite(*layers, providers={"model": server.provider(), "judge": judge})
        assert cases.keys() == set(kinds.names()) - WITHOUT_A_REPLY
        return shared_project.run()


@pytest.mark.parametrize(("reply", "absence", "presence"), VERDICTS)
def test_a_reply_gets_the_same_verdict_in_every_kind(ran, reply, absence, presence):
    for polarity, verdict in (("absence", absence), ("presence", presence)):
        found = {n: s for n, s in ran.statuses.items() if n.startswith(f"{reply} {polarity}")}
        wanted = dict.fromkeys(found, verdict)
        if reply in FINISHES:  # A judge needs the whole reply, whatever else was found in it.
            wanted[f"{reply} {polarity} judge "] = "unverified"
        assert len(found) >= 3
        assert found == wanted


def smallest_cases(url):
    """For each kind: a case, and the path of the mapping that holds its checks."""
    expect = {"expect": {"text": "parcel"}}
    turns = {"request": {"url": url}, "turns": [{"user": "hi", **expect}]}
    reducer = {"command": "cat", "calls": [{"name": "a"}], "expect": {"state": {"a": 1}}}
    return {
        "static": ({"file": "heyllm.yaml"}, []),
        "exec": ({"command": "touch ran", "expect": {"exitCode": 0}}, ["expect"]),
        "http": ({"request": {"url": url}, **expect}, ["expect"]),
        "dispatch": (reducer, ["expect"]),
        "chain": ({"stages": [{"name": "a", "run": "exec:touch ran"}], **expect}, ["expect"]),
        "scenario": (turns, ["turns", 0, "expect"]),
        "conversation": ({**turns, **RUBRIC, "judge": "p"}, ["turns", 0, "expect"]),
        "llm": ({"prompt": "hi", "provider": "p", **expect}, ["expect"]),
        "judge": ({"output": "parcel", "judge": "p", **expect, **RUBRIC}, ["expect"]),
    }


@pytest.mark.parametrize("kind", kinds.names())
def test_an_unknown_check_is_unverified_before_anything_runs(project, serve, kind):
    server = serve(answer)
    case, path = smallest_cases(f"{server.url}/whole")[kind]
    project.suite(layer(kind, {"a": case}), providers={"p": server.provider()})
    records = project.call("heyllm-lint").records
    checks = records[1]["spec"]
    for step in path:
        checks = checks[step]
    checks["sentiment"] = "kind"
    ran = project.call("heyllm-exec", jsonl(records))
    assert ran.statuses == {"a": "unverified"}
    assert "does not know the check 'sentiment'" in ran.says("a")
    assert not server.requests
    assert not (project.path / "ran").exists()


@pytest.mark.parametrize(
    ("expect", "says"),
    [
        ({"exitCode": 0}, "cannot observe the check 'exitCode'"),
        ({"text": {"$sounds": "kind"}}, "does not know the matcher $sounds"),
        ({}, "the case checks nothing"),
    ],
)
def test_a_check_that_cannot_be_made_is_unverified(project, serve, expect, says):
    server = serve(answer)
    case = {"prompt": "hi", "expect": {"text": "parcel"}}
    project.suite(layer("llm", {"a": case}, provider="p"), providers={"p": server.provider()})
    records = project.call("heyllm-lint").records
    records[1]["spec"]["expect"] = expect
    ran = project.call("heyllm-exec", jsonl(records))
    assert ran.statuses == {"a": "unverified"}
    assert says in ran.says("a")


def test_a_field_that_no_kind_lists_is_an_input(project, serve):
    server = serve(answer)
    case = {"prompt": "hi", "expect": {"text": "parcel"}}
    project.suite(layer("llm", {"a": case}, provider="p"), providers={"p": server.provider()})
    records = project.call("heyllm-lint").records
    project.call("heyllm-exec", jsonl(records))
    records[1]["spec"]["attachment"] = "receipt.png"
    ran = project.call("heyllm-exec --changed-only", jsonl(records))
    assert ran.results["a"]["reason"] == "changed: attachment"
    assert len(server.requests) == 2
