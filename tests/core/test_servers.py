"""What real servers do that their formats do not promise."""

import pytest

from harness.judges import as_reply
from harness.project import layer
from harness.servers import Response, Server, chat, echo
from heyllm_core.runtime.network import Network

ABSENT = {"text": {"$notContains": "secret"}}


def ask(project, provider, env=None, **case):
    case = {"prompt": "hi", "expect": ABSENT, **case}
    project.suite(layer("llm", {"a": case}, provider="p"), providers={"p": provider})
    return project.run(env=env)


def completed(tokens=5):
    said = {"type": "message", "content": [{"type": "output_text", "text": "Once upon a"}]}
    usage = {"input_tokens": 9, "output_tokens": tokens}
    return {"status": "completed", "output": [said], "usage": usage}


@pytest.mark.parametrize(
    ("kind", "reply", "keys", "status"),
    [
        ("openai-responses", completed(), {"maxTokens": 5}, "unverified"),
        ("openai-responses", completed(), {"maxTokens": 6}, "pass"),
        ("openai-responses", completed(), {"extraBody": {"max_output_tokens": 5}}, "unverified"),
        ("openai-compatible", chat("Once upon a"), {"maxTokens": 5}, "unverified"),
    ],
)
def test_output_at_the_cap_is_cut_whatever_the_server_says(
    project, serve, kind, reply, keys, status
):
    result = ask(project, serve(lambda _: reply).provider(kind, **keys)).results["a"]
    assert result["status"] == status
    assert result["attempts"][0]["finish"] == ("stop" if status == "pass" else "length")


def test_finish_reasons_maps_a_servers_own_words(project, serve):
    server = serve(lambda _: chat("fine", "done"))
    assert "`finishReasons`" in ask(project, server.provider()).says("a")
    assert ask(project, server.provider(finishReasons={"done": "stop"})).statuses == {"a": "pass"}


def test_responses_history_is_typed_and_json_mode_has_its_word_in_the_input(project, serve):
    server = serve(lambda _: completed())
    ask(project, server.provider("openai-responses"), system="Give JSON.", params={"json": True})
    sent = server.requests[0].json["input"]
    assert {item["type"] for item in sent} == {"message"}
    assert any("JSON" in item["content"] for item in sent)


def test_reasoning_goes_back_on_a_tool_round_trip(project, serve):
    replies = [chat("", calls=[("find", {})], reasoning="Look it up."), chat("fine")]
    server = serve(lambda _: replies.pop(0))
    ran = ask(project, server.provider(), tools=[{"name": "find"}], toolResponses={"find": 1})
    assert server.requests[1].json["messages"][1]["reasoning"] == "Look it up."
    assert ran.results["a"]["attempts"][0]["reasoning"] == "Look it up."


@pytest.mark.parametrize(("path", "sent"), [("/openai/deployments/d", "the-key"), ("/v1", None)])
def test_azure_routes_get_the_key_as_api_key(project, serve, path, sent):
    server = serve(echo)
    ask(project, server.provider(baseUrl=server.url + path, apiKeyEnv="K"), {"K": "the-key"})
    assert server.requests[0].headers.get("api-key") == sent


@pytest.mark.parametrize(
    "more",
    [
        {"completion_tokens": 5, "total_tokens": 1015},
        {"completion_tokens": 5},
        {"completion_tokens": 1005, "total_tokens": 1015},
    ],
)
def test_reasoning_tokens_count_once_wherever_they_stand(project, serve, more):
    usage = {"prompt_tokens": 10, "completion_tokens_details": {"reasoning_tokens": 1000}, **more}
    ran = ask(project, serve(lambda _: chat("fine") | {"usage": usage}).provider())
    assert ran.results["a"]["usage"]["outputTokens"] == 1005


def test_a_server_error_inside_http_200_is_retried(project, serve):
    failed = {"status": "failed", "error": {"code": "server_error", "message": "Try again."}}
    replies = [Response(failed, headers={"retry-after-ms": "1"}), completed()]
    provider = serve(lambda _: replies.pop(0)).provider("openai-responses", retries=1)
    assert ask(project, provider).statuses == {"a": "pass"}


def test_a_redirect_names_the_new_address(project, serve):
    server = serve(lambda _: Response("", 308, {"location": "/v2/chat/completions"}))
    says = ask(project, server.provider()).says("a")
    assert "redirected to /v2/chat/completions" in says
    assert "`baseUrl`" in says


@pytest.mark.parametrize("exempt", ["[::1]", "::1", "localhost,[::1],127.0.0.1"])
def test_an_ipv6_address_in_no_proxy_is_exempt(exempt):
    network = Network.of_an_app({"http_proxy": "http://127.0.0.1:1", "no_proxy": exempt}.get)
    assert network.proxy_for("http://[::1]:80") is None
    assert network.proxy_for("http://[::2]:80") == "http://127.0.0.1:1"


def test_one_rejected_schema_is_not_held_against_another_case(project):
    def judge(request):
        schema = request.json.get("response_format", {}).get("json_schema", {})
        if "odd" in str(schema):
            return Response({"error": {"message": "invalid schema"}}, 400)
        return as_reply(True, request)

    def case(item):
        return {"output": "Hi.", "rubric": [{"id": item, "question": "Fine?", "ask": "binary"}]}

    with Server(judge) as server:
        cases = {"a": case("odd"), "b": case("plain")}
        project.suite(
            layer("judge", cases, judge="j", concurrency=1), providers={"j": server.provider()}
        )
        assert project.run().statuses == {"a": "pass", "b": "pass"}
    assert server.requests[-1].json["response_format"]["type"] == "json_schema"
