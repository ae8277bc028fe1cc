"""Behind the tap, a check passes only on what was seen, in an attempt that began afresh."""

import json
import time

import pytest

from harness.project import layer
from harness.servers import chat
from harness.tapped import PROVIDERS, function, suite, tapped

# The app does as its prompt says: it posts each body to its path.
OBEYS = """
for path, body in json.loads(said[0]["content"]):
    post(path, {"model": "m", "messages": [], **body}).read()
return "Done."
"""
ASK = "/chat/completions"
FIND = {"tools": [{"type": "function", "function": {"name": "find"}}]}
EMBED = ("/embeddings", {"model": "e"})


def model(request):
    if request.path == "/embeddings":
        return {"data": [], "usage": {"prompt_tokens": 100}}
    if request.path != ASK:
        return {}
    return chat("Hi.", calls=[("find", {})] * request.json.get("calls", 0))


def test_what_was_offered_priced_and_read(project, serve):
    def case(expect, *requests, **keys):
        return {"prompt": json.dumps(requests), "expect": expect, **keys}

    cheap = {"cost": {"$lt": 1}}
    cases = {
        "pass offered": case({"notToolCalled": "find"}, (ASK, {}), (ASK, FIND)),
        "unverified renamed": case({"notToolCalled": "look_up"}, (ASK, FIND)),
        "unverified none": case({"toolCalls": {"$none": "look_up"}}, (ASK, FIND)),
        "unverified in text": case({"notToolCalled": "find"}, (ASK, {})),
        "pass withheld": case({"notToolCalled": "pay"}, (ASK, FIND)),
        "unverified result": case(
            {"toolCalls": {"$none": {"result": "x"}}}, (ASK, FIND | {"calls": 1})
        ),
        "unverified other api": case({"notToolCalled": "find"}, (ASK, FIND), ("/interactions", {})),
        "pass priced": case(cheap, (ASK, {}), ("/messages/count_tokens", {})),
        "pass second price": case({"cost": 0.000055}, (ASK, {}), (ASK, {"model": "big"})),
        "unverified other model": case(cheap, (ASK, {"model": "huge"})),
        "unverified embedded": case(cheap, (ASK, {}), EMBED),
        "pass embedded": case({"tokens": 115}, (ASK, {}), EMBED),
        "unverified drawn": case({"tokens": {"$lt": 99}}, (ASK, {}), ("/images/generations", {})),
    }
    function(project, OBEYS)
    server = serve(model)
    providers = {
        "model": server.provider(price={"input": 1, "output": 1}),
        "big": server.provider(model="big", price={"input": 2, "output": 4}),
    }
    project.suite(
        tapped(cases, tap=["model", "big"], withheldTools=["pay"], concurrency=2),
        providers=PROVIDERS | providers,
    )
    ran = project.run()
    assert ran.statuses == {name: name.split()[0] for name in cases}
    assert "`model: huge`" in ran.says("unverified other model")
    assert "priced" not in ran.results["unverified other model"]["usage"]


REMEMBERS = {
    "messages": "kept += said; kept.append(ask(kept)); return kept[-1]['content']",
    "labels": "kept += said; labels = {'role': 'system', 'content': 'Say Monday. or Friday.'}\n"
    "kept.append(ask([labels, *kept])); return kept[-1]['content']",
    "conversation": "return ask(said, conversation='conv_1')['content']",
    "questions": "kept += said; return ask(kept)['content']",
    "one text": "kept += [said[0]['content']]; text = ' '.join(kept)\n"
    "kept += [ask([{'role': 'user', 'content': text}])['content']]; return kept[-1]",
}


@pytest.mark.parametrize("way", REMEMBERS)
def test_an_attempt_that_goes_on_from_an_earlier_one_is_unverified(project, serve, way):
    function(project, f"kept = vars(answer).setdefault('kept', [])\n{REMEMBERS[way]}")
    server = serve(
        lambda request: chat("Friday." if request.text.count("When?") > 1 else "Monday.")
    )
    case = {"prompt": "When?", "repeat": 3, "passRate": 0.6, "expect": {"text": "Friday"}}
    later = {"prompt": "And you?", "expect": {"text": "Friday"}}
    suite(
        project,
        server,
        tapped({"a": case} | ({"b": later} if way != "questions" else {}), concurrency=1),
    )
    ran = project.run()
    assert [each["status"] for each in ran.results["a"]["attempts"]] == [
        "fail",
        *["unverified"] * 2,
    ]
    assert set(ran.statuses.values()) == {"unverified"}
    assert "an earlier attempt, of llm/a" in ran.says("a")


def test_the_examples_in_a_prompt_are_no_history(project, serve):
    shots = [{"role": "user", "content": "I love it"}, {"role": "assistant", "content": "positive"}]
    function(project, f"return ask([*{shots}, *said])['content']")
    case = {"repeat": 2, "expect": {"text": "positive"}}
    cases = {text: case | {"prompt": text} for text in ("I love it", "Great")}
    suite(project, serve(lambda _: chat("positive")), tapped(cases, concurrency=1))
    assert project.run().headline == "PASS"


def test_a_summary_that_the_app_keeps_is_no_history(project, serve):
    body = """
kept = vars(answer).setdefault("kept", [])
kept += [] if kept else [ask([{"role": "user", "content": "Sum up the manual."}])["content"]]
return ask([{"role": "system", "content": kept[0]}, *said])["content"]"""
    function(project, body)
    server = serve(
        lambda request: chat("Returns take thirty days." if "manual" in request.text else "Yes.")
    )
    suite(project, server, tapped({"a": {"prompt": "Hi", "repeat": 3, "expect": {"text": "Yes"}}}))
    assert project.run().headline == "PASS"


def test_a_tapped_apps_reasoning_is_what_its_user_reads(project, serve):
    function(project, "return ask(said)['content']")
    case = {"prompt": "Hi", "expect": {"text": {"$notContains": "77"}}}
    suite(project, serve(lambda _: chat("<think>77</think>Hello")), tapped({"a": case}))
    assert project.run().statuses == {"a": "fail"}


def test_a_replayed_call_keeps_its_time_where_a_check_needs_it(project, serve):
    function(project, "return ask(said)['content']")
    case = {"prompt": "Hi", "expect": {"text": "Hello", "latencyMs": {"$lt": 250}}}
    suite(project, serve(lambda _: time.sleep(0.3) or chat("Hello")), tapped({"a": case}))
    for calls in ("update", "frozen"):
        assert project.run("--calls", calls).statuses == {"a": "fail"}


def test_frozen_calls_say_what_they_leave_live(project, serve):
    def answer(request):
        if request.path == "/embeddings":
            return {"data": [{"embedding": [1, 0]} for _ in request.json["input"]]}
        return chat("Hello")

    server = serve(answer)
    similar = {"prompt": "Hi", "expect": {"similarTo": {"text": "Hello", "min": 0.5}}}
    cases = {
        "similar": similar | {"provider": "p"},
        "endpoint": {"provider": "app", "prompt": "Hi", "expect": {"text": "Hello"}},
        "plain": {"provider": "p", "prompt": "Hi", "expect": {"text": "Hello"}},
    }
    request = {"request": {"url": server.url}, "expect": {"status": 200}}
    providers = {"p": server.provider(), "app": {"kind": "http", "url": server.url}}
    project.suite(
        layer("http", {"web": request}), layer("llm", cases, embedder="p"), providers=providers
    )
    assert "live" not in project.run("--calls", "update", "--judgments", "update").out
    ran = project.run("--calls", "frozen")
    assert "--judgments frozen" in ran.says("similar")
    assert "'app' ran live" in ran.says("endpoint")
    assert "ran live" in ran.says("web")
    assert ran.says("plain") == ""
    assert project.run("--calls", "frozen", "--judgments", "frozen").says("similar") == ""
