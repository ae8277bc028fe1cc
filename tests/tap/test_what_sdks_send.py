"""The routes, headers and ids of real SDKs and gateways."""

import pytest

from harness.servers import chat
from harness.streams import as_response, sse
from harness.tapped import function, suite, tapped
from heyllm_core.providers.model import Model
from heyllm_core.runtime.listener import Incoming
from heyllm_core.tap.upstreams import Upstreams

HOST = "http://127.0.0.1:1"
DEPLOYMENT = "/openai/deployments/m"
AZURE = {"baseUrl": HOST + DEPLOYMENT, "apiVersion": "v"}
GEMINI = {"kind": "gemini", "baseUrl": HOST}


def upstreams_for(**settings):
    provider = Model({"kind": "openai-compatible", "model": "m", **settings}, None, None)
    return Upstreams([provider], adds_keys=False), provider


def forwarded(settings, target, **headers):
    upstreams, provider = upstreams_for(**settings)
    return upstreams.call_to(provider, Incoming("POST", target, headers, b""), b"")


@pytest.mark.parametrize(
    ("settings", "target", "path"),
    [
        (AZURE, f"{DEPLOYMENT}/chat/completions?api-version=w", None),
        (AZURE, "/v1/embeddings", f"{DEPLOYMENT}/embeddings?api-version=v"),
        (
            AZURE | {"baseUrl": f"{HOST}/team{DEPLOYMENT}"},
            "/openai/responses",
            "/team/openai/responses",
        ),
        (
            AZURE | {"baseUrl": f"{HOST}/team/openai"},
            "/openai/v1/responses",
            "/team/openai/v1/responses",
        ),
        (GEMINI, "/upload/v1beta/files", None),
        (
            GEMINI | {"baseUrl": f"{HOST}/g/v1beta"},
            "/upload/v1beta/files",
            "/g/upload/v1beta/files",
        ),
        (GEMINI, "/v1alpha/models/m:generateContent", None),
        ({"baseUrl": f"{HOST}/v1"}, "/api/embed", None),
        ({"baseUrl": f"{HOST}/v1"}, "/tokenize", None),
        ({"baseUrl": f"{HOST}/api/v1"}, "/v1/embeddings", "/api/v1/embeddings"),
        ({"baseUrl": f"{HOST}/v1"}, "/embeddings", "/v1/embeddings"),
    ],
)
def test_a_request_goes_where_the_app_meant_it_to(settings, target, path):
    assert forwarded(settings, target).url == HOST + (path or target)


def test_the_betas_of_the_app_and_of_the_provider_are_both_sent():
    settings = {
        "kind": "anthropic",
        "baseUrl": HOST,
        "headers": {"Anthropic-Beta": "b", "x-a": "2"},
    }
    sent = forwarded(settings, "/v1/messages", **{"anthropic-beta": "a", "x-a": "1"}).headers
    assert (sent["anthropic-beta"], sent["x-a"]) == ("a,b", "2")


@pytest.mark.parametrize("own", [{}, {"OPENAI_BASE_URL": "elsewhere"}])
def test_an_azure_app_gets_no_base_url_beside_its_endpoint_unless_it_has_one(own):
    variables = upstreams_for(**AZURE)[0].variables(HOST, own.get)
    assert variables["AZURE_OPENAI_ENDPOINT"] == HOST
    assert variables.get("OPENAI_BASE_URL") == (f"{HOST}/v1" if own else None)


def test_ids_that_the_app_makes_up_pair_results_and_replay(project, serve):
    def answer(request):
        reply = chat(calls=[("find", {"order": 1}), ("find", {"order": 2})])
        for call in reply["choices"][0]["message"]["tool_calls"]:
            call["id"] = ""
        return chat("Done.") if len(request.json["messages"]) > 1 else reply

    body = """
first, results = ask(said), []
for call in reversed(first["tool_calls"]):
    call["id"] = os.urandom(8).hex()
    result = call["function"]["arguments"]
    results.append({"role": "tool", "tool_call_id": call["id"], "content": result})
return ask([*said, first, *results])["content"]
"""
    calls = [{"args": {"order": n}, "result": {"order": n}} for n in (1, 2)]
    server = serve(answer)
    function(project, body)
    suite(project, server, tapped({"a": {"prompt": "?", "expect": {"toolCalls": calls}}}))
    assert [project.run("--calls", how).statuses["a"] for how in ("update", "frozen")] == [
        "pass"
    ] * 2
    assert len(server.requests) == 2


def test_an_upload_replays_under_another_boundary_but_not_with_another_file(project, serve):
    body = r"""
mark = os.urandom(16).hex()
body = f"--{mark}\r\nContent-Disposition: form-data\r\n\r\nSOUND\r\n--{mark}--\r\n".encode()
url = os.environ["OPENAI_BASE_URL"] + "/audio/transcriptions"
return json.load(urllib.request.urlopen(url, body))["text"]
"""
    server = serve(lambda _: {"text": "Call me."})
    function(project, body)
    suite(project, server, tapped({"a": {"prompt": "?", "expect": {"text": "Call"}}}))
    assert [project.run("--calls", how).statuses["a"] for how in ("update", "frozen")] == [
        "pass"
    ] * 2
    function(project, body.replace("SOUND", "NOISE"))
    assert (project.run("--calls", "frozen").statuses, len(server.requests)) == (
        {"a": "unverified"},
        1,
    )


def test_a_frozen_reply_quotes_todays_id_where_ids_are_ignored(project, serve):
    body = """
ticket = f"T{time.time_ns()}"
return str(ticket in ask([{"role": "user", "content": f"Ticket {ticket} is open"}])["content"])
"""
    server = serve(lambda request: chat(request.json["messages"][0]["content"]))
    function(project, body)
    case = {"prompt": "?", "fingerprintIgnore": r"T\d+", "expect": {"text": "True"}}
    suite(project, server, tapped({"a": case}))
    assert [project.run("--calls", how).statuses["a"] for how in ("update", "frozen")] == [
        "pass"
    ] * 2
    assert len(server.requests) == 1


def test_calls_without_usage_figures_still_use_up_the_budget(project, serve):
    event = {"choices": [{"delta": {"content": "word " * 990}, "finish_reason": "stop"}]}
    server = serve(lambda _: as_response(sse(event, "[DONE]")))
    asked = "{'model': 'm', 'messages': said, 'stream': True}"
    function(project, f"return post('/chat/completions', {asked}).read() and 'Written.'")
    cases = {str(n): {"prompt": f"Story {n}", "expect": {"text": "Written"}} for n in range(4)}
    suite(project, server, tapped(cases, concurrency=1))
    ran = project.run("--max-spend", "500")
    assert (len(server.requests), ran.code) == (1, 2)
