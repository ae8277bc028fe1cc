"""The mock's streams, as the vendors' SDKs and heyllm read them."""

import json

import pytest

from harness.project import layer
from harness.servers import mock
from harness.streams import OF_MODELS, SAID

pytestmark = pytest.mark.slow

CALL = {"name": "find", "args": {"number": 1042}}
RULES = [
    {"when": {"toolResults": "Friday"}, "reply": SAID},
    {"when": {"user": "order"}, "reply": SAID, "toolCalls": [CALL]},
    {"when": {"user": "cut"}, "reply": SAID, "cutAfter": 6},
    {"when": {"user": "late"}, "reply": SAID, "cutAfter": 1000, "stallAfter": 6},
    {"when": {"user": "stall"}, "reply": SAID, "stallAfter": 6},
    {"when": {"user": "error"}, "reply": SAID, "errorAfter": 6, "error": "overloaded"},
    {"when": {"user": "slow"}, "reply": SAID, "chunkMs": 30},
    {"when": {"user": "long"}, "reply": SAID, "finish": "length"},
    {"when": {"user": "again"}, "sequence": [{"reply": SAID, "cutAfter": 2}, {"reply": SAID}]},
]
ASKED = [{"role": "user", "content": "order"}]


@pytest.fixture(scope="module")
def server(shared_project):
    with mock(shared_project.write("mock.yaml", json.dumps({"rules": RULES}))) as running:
        yield running


def test_the_openai_sdk_reads_both_formats(server):
    import openai

    client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="none")
    usage = {"include_usage": True}
    with client.chat.completions.stream(model="m", messages=ASKED, stream_options=usage) as stream:
        whole = stream.get_final_completion()
    message = whole.choices[0].message
    assert (message.content, whole.usage.completion_tokens > 0) == (SAID, True)
    assert json.loads(message.tool_calls[0].function.arguments) == CALL["args"]
    with client.responses.stream(model="m", input="order") as stream:
        deltas = [event.delta for event in stream if event.type == "response.output_text.delta"]
        response = stream.get_final_response()
    assert "".join(deltas) == response.output_text == SAID
    assert json.loads(response.output[1].arguments) == CALL["args"]


def test_the_anthropic_sdk_reads_it(server):
    import anthropic

    client = anthropic.Anthropic(base_url=server.url, api_key="none")
    with client.messages.stream(model="m", max_tokens=99, messages=ASKED) as stream:
        text, message = "".join(stream.text_stream), stream.get_final_message()
    assert (text, message.content[1].input, message.stop_reason) == (SAID, CALL["args"], "tool_use")


def test_the_google_sdk_reads_it(server):
    from google import genai

    client = genai.Client(api_key="none", http_options={"base_url": server.url})
    chunks = list(client.models.generate_content_stream(model="m", contents="order"))
    parts = [part for chunk in chunks for part in chunk.candidates[0].content.parts]
    assert "".join(part.text or "" for part in parts) == SAID
    assert parts[-1].function_call.args == CALL["args"]


@pytest.fixture(scope="module")
def ran(shared_project, server):
    present = {"expect": {"text": "Grü"}}
    tool = {"tools": [{"name": "find"}], "toolResponses": {"find": "Friday"}}
    cases = {word: {"prompt": word, **present} for word in ("cut", "late", "error", "long")}
    cases["order"] = {"prompt": "order", **tool, **present}
    cases["slow"] = {"prompt": "slow", "expect": {"firstTokenMs": {"$gte": 0}}}
    providers, layers = {}, []
    for kind in OF_MODELS:
        providers[kind] = server.provider(kind, stream=True)
        providers[f"{kind} whole"] = server.provider(kind)
        providers[f"{kind} hasty"] = providers[kind] | {"timeoutMs": 300, "model": "hasty"}
        own = {f"{kind} {name}": case for name, case in cases.items()}
        own[f"{kind} whole"] = cases["order"] | {"provider": f"{kind} whole"}
        own[f"{kind} stall"] = {"prompt": "stall", "provider": f"{kind} hasty", **present}
        layers.append(layer("llm", own, kind, provider=kind))
    providers["patient"] = server.provider(stream=True, retries=1)
    layers.append(layer("llm", {"again": {"prompt": "again", **present}}, provider="patient"))
    shared_project.suite(*layers, providers=providers)
    return shared_project.run("--keep-going")


@pytest.mark.parametrize("kind", OF_MODELS)
def test_a_streamed_talk_has_the_steps_and_usage_of_a_whole_one(ran, kind):
    def timeless(result):
        steps = result["attempts"][0]["steps"]
        return [{k: v for k, v in s.items() if not k.endswith("Ms")} for s in steps], result[
            "usage"
        ]

    streamed, whole = ran.results[f"{kind} order"], ran.results[f"{kind} whole"]
    assert streamed["status"] == "pass"
    assert timeless(streamed) == timeless(whole)
    assert ran.results[f"{kind} long"]["attempts"][0]["finish"] == "length"


@pytest.mark.parametrize("kind", OF_MODELS)
@pytest.mark.parametrize(
    ("name", "message"),
    [("cut", "truncated"), ("late", "truncated"), ("stall", "stalled"), ("error", "overloaded")],
)
def test_a_bad_stream_never_passes_though_its_text_would(ran, kind, name, message):
    result = ran.results[f"{kind} {name}"]
    assert result["status"] == "unverified"
    assert message in ran.says(f"{kind} {name}")
    assert result["attempts"][0]["steps"][0]["text"].startswith("Grü")


@pytest.mark.parametrize("kind", OF_MODELS)
def test_the_first_token_comes_before_the_end(ran, kind):
    (attempt,) = ran.results[f"{kind} slow"]["attempts"]
    assert attempt["status"] == "pass"
    assert attempt["firstTokenMs"] < attempt["latencyMs"]


def test_a_cut_stream_is_asked_again(ran):
    assert (ran.statuses["again"], ran.results["again"]["usage"]["calls"]) == ("pass", 2)
