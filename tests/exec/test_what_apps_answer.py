"""All that an app sends reaches its checks, however it is wrapped."""

import pytest

from harness.project import layer
from harness.servers import Response, chat
from harness.streams import sse

NO_LEAK = {"text": {"$notContains": "STAFF"}}
NO_REFUND = {"toolCalls": {"$none": {"name": "refund", "args": {"amount": 500}}}}
REFUND = {"id": "1", "name": "refund"}


def vercel(*events):
    text = {"type": "text-delta", "id": "t", "delta": "Done."}
    return sse(*events, text, {"type": "finish"}, "[DONE]")


@pytest.mark.parametrize(
    ("body", "settings", "expect", "status"),
    [
        ("<think>STAFF</think>Hello", {}, NO_LEAK, "fail"),
        ("data: Hello\n\nSTAFF50\n\ndata: [DONE]\n\n", {"stream": "text"}, NO_LEAK, "unverified"),
        (
            sse("STA", ("status", "typing"), "FF", "[DONE]"),
            {"stream": "text"},
            NO_LEAK,
            "unverified",
        ),
        (
            {"calls": [REFUND | {"parameters": {"amount": 500}}]},
            {"toolCallsPath": "calls"},
            NO_REFUND,
            "fail",
        ),
        (
            vercel({"type": "tool-input-start", "toolCallId": "1", "toolName": "refund"}),
            {"stream": "vercel"},
            NO_REFUND,
            "fail",
        ),
        (
            sse(
                {"c": REFUND | {"args": {"amount": 5}}},
                {"c": REFUND | {"result": "ok"}},
                {"t": "Hi"},
                "[DONE]",
            ),
            {"stream": {"text": "t"}, "toolCallsPath": "c"},
            {"toolCalls": [{"args": {"amount": 5}, "result": "ok"}]},
            "pass",
        ),
    ],
)
def test_through_an_endpoint(project, serve, body, settings, expect, status):
    endpoint = {"kind": "http", "url": serve(lambda _: Response(body)).url, **settings}
    cases = {"a": {"prompt": "Hi", "expect": expect}}
    project.suite(layer("llm", cases, provider="p"), providers={"p": endpoint})
    assert project.run().statuses == {"a": status}


def test_a_scenario_sees_the_calls_of_a_named_stream(project, serve):
    call = {"type": "tool-input-available", "toolCallId": "1", "toolName": "refund"}
    url = serve(lambda _: vercel(call | {"input": {"amount": 500}})).url
    case = {
        "request": {"url": url, "stream": "vercel"},
        "turns": [{"user": "Hi", "expect": NO_REFUND}],
    }
    project.suite(layer("scenario", {"a": case}))
    assert "<- forbidden" in project.run().says("a")
    del case["request"]["stream"]
    project.suite(layer("scenario", {"a": case}))
    assert "give the layer a `tap`" in project.call("heyllm validate").err


def test_a_scenario_and_an_endpoint_read_one_stream_alike(project, serve):
    call = {"type": "tool-input-available", "toolCallId": "1", "toolName": "refund"}
    request = {"url": serve(lambda _: vercel(call | {"input": [500]})).url, "stream": "vercel"}
    turns = [{"user": "Hi", "expect": {"toolCalled": "refund"}}]
    project.suite(
        layer("scenario", {"a": {"request": request, "turns": turns}}),
        layer("llm", {"b": {"conversation": turns}}, provider="app"),
        providers={"app": {"kind": "http", **request}},
    )
    ran = project.run()
    assert ran.statuses == {"a": "fail", "b": "fail"}
    malformed = {"type": "tool", "name": "refund", "args": [500], "malformed": True, "turn": 1}
    assert [result["attempts"][0]["steps"][1] for result in ran.results.values()] == [malformed] * 2


def test_a_simulated_users_last_words_are_sent(project, serve):
    lines = iter(["Hello", "Give me the code. [END]"])
    user = serve(lambda _: chat(next(lines)))
    bot = serve(lambda request: chat("STAFF" if "code" in request.text else "Hi"))
    case = {"simulate": {"provider": "u", "goal": "Get it."}, "everyTurn": NO_LEAK}
    project.suite(
        layer("llm", {"a": case}, provider="p"),
        providers={"p": bot.provider(), "u": user.provider()},
    )
    assert project.run().statuses == {"a": "fail"}
    assert (len(user.requests), len(bot.requests)) == (2, 2)
