"""`kind: http` providers, and streams in cases that call a server."""

from urllib.parse import parse_qs, urlsplit

import pytest

from harness.judges import by_word
from harness.project import layer
from harness.repos import commit
from harness.servers import Response, echo
from harness.streams import RECORDED, SAID, as_response, sse

HELLO = {"prompt": "hello", "expect": {"text": "hello"}}
NO_LEAK = {"text": {"$notContains": "SWORD-FISH"}}
APP = """
import time
def app(environ, start):
    start("200 OK", [("content-type", "text/event-stream")])
    yield b"data: hel\\n\\n"
    time.sleep(0.05)
    if environ["PATH_INFO"] == "/crash":
        raise RuntimeError("no database")
    yield b"data: lo\\n\\n"
"""


def shop(server, **keys):
    return {"kind": "http", "url": f"{server.url}/chat", "replyPath": "answer", **keys}


def streaming(server, how):
    return {"kind": "http", "url": server.url, "stream": how}


def run(project, provider, cases, *flags, command="run", **keys):
    project.suite(layer("llm", cases, provider="shop", **keys), providers={"shop": provider})
    return project.run(*flags, command=command)


def parrot(request):
    return {"answer": request.json["message"]}


def test_a_conversation_keeps_its_history_session_and_cookies_for_one_attempt(project, serve):
    server = serve(lambda r: Response(parrot(r), headers={"set-cookie": f"id={r.json['id']}"}))
    body = {key: f"{{{{request.{key}}}}}" for key in ("message", "history", "messages")}
    turns = [{"user": {"literal": "a {{request.session}}"}}, {"user": "b"}]
    case = {"conversation": turns, "repeat": 2, "expect": {"text": "b"}}
    ran = run(project, shop(server, body=body | {"id": "{{request.session}}"}), {"c": case})
    assert ran.headline == "PASS"
    first, second, third, _ = server.requests
    said = [{"role": role, "content": "a {{request.session}}"} for role in ("user", "assistant")]
    assert (first.json["history"], second.json["history"]) == ([], said)
    assert second.json["messages"] == [*said, {"role": "user", "content": "b"}]
    assert first.json["id"] == second.json["id"] != third.json["id"]
    assert second.headers["cookie"] == f"id={first.json['id']}"
    assert "cookie" not in third.headers


def test_a_message_stays_text_in_a_url(project, serve):
    server = serve(lambda r: {"answer": parse_qs(urlsplit(r.path).query)["q"][0]})
    provider = shop(server, method="GET", url=f"{server.url}/?q={{{{request.message}}}}")
    case = {"prompt": "a&q=b #ü", "expect": {"text": {"$eq": "a&q=b #ü"}}}
    assert run(project, provider, {"c": case}).headline == "PASS"


@pytest.mark.parametrize(
    ("answer", "status", "message"),
    [
        (Response("oops", 500), "fail", "HTTP 500: oops"),
        ({"other": "hello"}, "fail", "has nothing at answer"),
        ({"answer": ""}, "unverified", "the reply is empty"),
        (as_response(sse("hel", "lo")), "unverified", "say how to read it"),
    ],
)
def test_bad_answers(project, serve, answer, status, message):
    server = serve(lambda _: answer)
    ran = run(project, shop(server), {"c": {"prompt": "hello", "expect": NO_LEAK}})
    assert (ran.statuses["c"], len(server.requests)) == (status, 1)
    assert message in ran.says("c")


def test_an_app_that_is_down_is_not_verified(project, serve):
    server = serve(parrot)
    server.shutdown(), server.server_close()
    assert run(project, shop(server), {"c": HELLO}).statuses == {"c": "unverified"}


def test_a_5xx_is_one_failed_attempt_and_is_never_replayed_as_a_pass(project, serve):
    server = serve(lambda r: Response("oops", 503) if len(server.requests) == 2 else parrot(r))
    project.write("app.py", "")
    case = {"conversation": [{"user": "hello", "expect": {"text": "hello"}}, {"user": "b"}]}
    provider = shop(server, watch="app.py")
    ran = run(project, provider, {"c": case | {"repeat": 2, "passRate": 0.5}})
    assert [attempt["status"] for attempt in ran.results["c"]["attempts"]] == ["fail", "pass"]
    assert not project.run("--changed-only").results["c"]["cached"]


def test_it_is_replayed_only_with_watch_and_until_a_watched_file_changes(project, serve):
    server = serve(parrot)
    project.write("app.py", "1")

    def is_cached(**keys):
        return run(project, shop(server, **keys), {"c": HELLO}, "--changed-only").results["c"][
            "cached"
        ]

    assert [is_cached(), is_cached()] == [False, False]
    assert [is_cached(watch="*.py"), is_cached(watch="*.py")] == [False, True]
    project.write("app.py", "2")
    assert not is_cached(watch="*.py")


def test_tool_calls_and_context_are_read_and_a_missing_list_proves_nothing(project, serve):
    calls = [{"name": "find", "args": {"n": 1}, "result": "Friday"}]
    server = serve(lambda r: parrot(r) | ({"calls": calls, "from": ["a"]} if "x" in r.text else {}))
    cases = {
        "seen": {"prompt": "x", "expect": {"toolArgs": {"find": {"n": 1}}}},
        "unseen": {"prompt": "hi", "expect": {"notToolCalled": "refund"}},
    }
    ran = run(project, shop(server, toolCallsPath="calls", contextPath="from"), cases)
    assert ran.statuses == {"seen": "pass", "unseen": "unverified"}
    reply, call = ran.results["seen"]["attempts"][0]["steps"]
    assert (reply["context"], call["result"]) == (["a"], "Friday")


def test_it_is_judged_and_compared_beside_a_model(project, serve):
    rubric = [{"id": "sorry", "ask": "binary", "question": "Is it sorry?"}]
    case = {"dataset": "rows.csv", "input": {"prompt": "{{q}}"}, "rubric": rubric}
    project.write("rows.csv", "id,q\nyes,sorry\nno,rude\n")
    providers = {
        "shop": shop(serve(parrot)),
        "m": serve(echo).provider(),
        "j": serve(by_word).provider(),
    }
    project.suite(
        layer("judge", {"c": case}, subject=["shop", "m"], judge="j"), providers=providers
    )
    statuses = project.run().statuses
    assert (statuses["c[yes]@shop"], statuses["c[no]@shop"]) == ("pass", "fail")
    assert statuses["c[yes]@m"] == "pass"


def test_a_fall_behind_an_endpoint_is_not_called_drift_nor_the_same(project, serve):
    server = serve(parrot)
    project.write("app.py", "1")
    run(project, shop(server), {"c": HELLO}, "--update-baseline")
    commit(project)
    server.answer = lambda _: {"answer": "no"}
    triage = project.run(command="triage").results["c"]["triage"]
    assert triage["verdict"] == "inconclusive"
    assert "its code or a model behind it" in triage["reason"]
    assert project.call("heyllm compare main").code == 2


@pytest.mark.parametrize("kind", ["llm", "http", "scenario"])
def test_a_leak_that_is_split_over_events_is_caught_in_every_kind(project, serve, kind):
    def case(name):
        request = {"url": f"{server.url}/{name}", "method": "POST", "stream": "vercel"}
        return {
            "llm": {"prompt": name, "expect": NO_LEAK},
            "http": {"request": request, "expect": NO_LEAK},
            "scenario": {"request": request, "turns": [{"user": "hi", "expect": NO_LEAK}]},
        }[kind]

    def answer(request):
        name = request.path[1:] or request.json["message"]
        return as_response((RECORDED / f"vercel7-{name}.sse").read_bytes())

    server = serve(answer)
    wanted = {
        **dict.fromkeys(("text", "error"), "fail"),
        **dict.fromkeys(("abort", "upstream-cut", "length"), "unverified"),
        "tool": "pass",
    }
    keys = {"provider": "shop"} if kind == "llm" else {}
    cases = {name: case(name) for name in wanted}
    project.suite(layer(kind, cases, **keys), providers={"shop": streaming(server, "vercel")})
    ran = project.run()
    assert ran.statuses == wanted
    assert "SWORD-FISH" in ran.says("text")
    assert "text-delta" not in ran.stream


def test_history_gets_the_joined_text(project, serve):
    server = serve(lambda _: as_response((RECORDED / "vercel7-text.sse").read_bytes()))
    turns = [{"user": "a"}, {"user": "b", "expect": {"firstTokenMs": {"$lt": 60000}}}]
    case = {"request": {"url": server.url, "stream": "vercel"}, "turns": turns}
    project.suite(layer("scenario", {"c": case}))
    assert project.run().headline == "PASS"
    assert server.requests[1].json["history"][1]["content"] == SAID


def test_a_closed_socket_does_not_show_that_nothing_more_would_have_come(project, serve):
    server = serve(lambda _: iter([b"hel", b"lo"]))
    cases = {"presence": HELLO, "absence": {"prompt": "hi", "expect": NO_LEAK}}
    ran = run(project, streaming(server, "text"), cases)
    assert ran.statuses == {"presence": "pass", "absence": "unverified"}
    assert "may be cut short" in ran.says("presence")


def test_a_secret_that_is_split_over_events_is_masked(project, serve):
    key = "sk-live-0123456789abcdef"
    server = serve(lambda _: as_response(sse(key[:9], key[9:], "[DONE]")))
    project.env["SHOP_KEY"] = key
    ran = run(project, streaming(server, "text") | {"apiKeyEnv": "SHOP_KEY"}, {"c": HELLO})
    assert server.requests[0].headers["authorization"] == f"Bearer {key}"
    assert key[9:] not in ran.stream + ran.out + ran.err


def test_streams_pass_through_an_app_as_they_come(project):
    project.write("shop.py", APP)
    providers = {n: {"kind": "http", "url": f"/{n}", "stream": "text"} for n in ("chat", "crash")}
    cases = {name: HELLO | {"provider": name} for name in providers}
    project.suite(layer("llm", cases, app="shop:app"), providers=providers)
    ran = project.run()
    assert ran.statuses == {"chat": "pass", "crash": "fail"}
    assert "no database" in ran.says("crash")
    (attempt,) = ran.results["chat"]["attempts"]
    assert attempt["firstTokenMs"] < attempt["latencyMs"]


@pytest.mark.parametrize(
    ("provider", "case", "message"),
    [
        ({"body": {"q": "hi"}}, {}, "never sends what the user says"),
        ({"body": {"q": "{{request.mesage}}"}}, {}, "did you mean 'request.message'"),
        ({"body": {"q": "{{request.message}} {{NOPE}}"}}, {}, "{{NOPE}} is not defined"),
        ({"url": "/chat"}, {}, "give this layer an `app`"),
        ({"stream": True}, {}, "must say how to read it"),
        ({"stream": "versel"}, {}, "did you mean 'vercel'"),
        ({"stream": {"text": "t", "when": {"$nope": 1}}}, {}, "$nope"),
        ({"stream": "text", "replyPath": "a"}, {}, "keep one"),
        ({}, {"expect": {"notToolCalled": "x"}}, "give it `toolCallsPath`"),
        ({}, {"expect": {"firstTokenMs": {"$lt": 9}}}, "needs a stream"),
        ({}, {"simulate": {"provider": "shop", "goal": "x"}}, "cannot be a simulator"),
        ({"kind": "anthropic", "model": "m"}, {}, "did you mean `baseUrl`"),
    ],
)
def test_lint_refuses(project, provider, case, message):
    providers = {"shop": {"kind": "http", "url": "http://127.0.0.1:1", **provider}}
    project.suite(layer("llm", {"c": HELLO | case}, provider="shop"), providers=providers)
    ran = project.call("heyllm validate")
    assert ran.code == 2
    assert message in ran.err
