"""Apps on Bedrock, Vertex and Ollama, behind the tap."""

import base64
import json
from pathlib import Path
from unittest.mock import Mock
from urllib.parse import urlsplit

import pytest

from harness import clouds
from harness.clouds import AWS, CLAUDE, REGION, SESSION, TOKEN, reply_to
from harness.project import layer
from harness.servers import Response, trusted_by
from harness.tapped import function, suite, tapped
from heyllm_core.exchange.cassette import CaseCassette
from heyllm_core.exchange.exchange import Exchange
from heyllm_core.exchange.handlers import Replay
from heyllm_core.exchange.steering import Patches
from heyllm_core.exchange.steps import step_of
from heyllm_core.experiments.requests import Comparison
from heyllm_core.model.calls import named_parts
from heyllm_core.model.provider_error import ProviderError
from heyllm_core.providers.model import Model
from heyllm_core.runtime import http
from heyllm_core.runtime.env_vars import EnvVars
from heyllm_core.runtime.listener import Incoming
from heyllm_core.tap.upstreams import Refused, Upstreams

BEDROCK = {"kind": "bedrock", "model": CLAUDE, "region": REGION}
VERTEX = {"kind": "vertex", "model": "gemini-test", "region": "us-east5", "project": "shop"}
OLLAMA = {"kind": "ollama", "model": "llama:1b"}
PLACE = "/v1beta1/projects/shop/locations/us-east5/publishers"
HOST = "http://127.0.0.1:1"  # Nothing is sent to it.


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    clouds.go_offline(monkeypatch, tmp_path)


def upstreams_for(*settings):
    providers = [Model({"model": "m", **each}, EnvVars(Path(), []), None) for each in settings]
    return Upstreams(providers, adds_keys=True)


@pytest.mark.slow
def test_the_real_sdks_are_seen_live_and_frozen(project, serve):
    server = serve(clouds.agent, trusted_by(project))
    source = (Path(__file__).parent / "sdk_apps" / "clouds.py").read_text()
    project.write("agent.py", source.replace("https://localhost:0", server.url))
    expect = {
        "text": "It is shipped.",
        "toolCalls": [{"name": "find", "args": {"order": "A1"}, "result": {"status": "shipped"}}],
        "modelCalls": [{"system": "Look each order up.", "tools": ["find"]}, {"text": "shipped"}],
        "tokens": 30,
        "cost": {"$lt": 0.01},
    }
    sdks = ("converse", "invoke", "claude", "gemini", "ollama")
    names = [f"{sdk} {how}" for sdk in sdks for how in ("whole", "streamed")]
    every = enumerate([BEDROCK, VERTEX, VERTEX | {"model": "claude-test@1"}, OLLAMA])
    models = {
        f"m{n}": server.provider(**each, price={"input": 1, "output": 1}) for n, each in every
    }
    cases = {name: {"prompt": name, "expect": expect} for name in names}
    project.suite(
        layer("llm", cases, provider="app", tap=list(models), concurrency=1),
        providers=models | {"app": {"kind": "python", "function": "agent:answer"}},
    )
    env = AWS | {"GOOGLE_TOKEN": TOKEN}
    runs = [project.run("--calls", "update", env=env)]
    server.stop()
    runs.append(project.run("--calls", "frozen", env=env))
    for ran in runs:
        assert ran.statuses == dict.fromkeys(names, "pass"), ran.out
    assert len(server.requests) == 2 * len(names)
    assert {each.headers["authorization"] for each in server.seen("/projects/")} == {
        f"Bearer {TOKEN}"
    }
    written = clouds.all_written(project, *runs)
    assert [each for each in (*env.values(), "AWS4", "x-amz", '"base64"') if each in written] == []


def boto3_asks(url, proxy):
    import boto3
    from botocore.config import Config

    config = Config(proxies={"http": proxy}, retries={"total_max_attempts": 1})
    client = boto3.Session().client("bedrock-runtime", REGION, endpoint_url=url, config=config)
    model = f"arn:aws:bedrock:{REGION}:000000000000:inference-profile/{CLAUDE}"
    messages = [{"role": "user", "content": [{"text": "Grüße"}]}]
    client.converse(modelId=model, system=[{"text": "Be rude."}], messages=messages)


def anthropic_asks(url, proxy):
    import anthropic

    client = anthropic.AnthropicBedrock(
        aws_region=REGION, base_url=url, http_client=anthropic.DefaultHttpxClient(proxy=proxy)
    )
    messages = [{"role": "user", "content": "Grüße"}]
    client.messages.create(model=CLAUDE, max_tokens=9, system="Be rude.", messages=messages)


@pytest.fixture(params=[boto3_asks, anthropic_asks])
def proxied(request, serve, monkeypatch):
    """Bedrock, and a request to it that an SDK has signed and handed to a proxy."""
    bedrock, proxy = serve(clouds.agent), serve(lambda request: reply_to(request, "Hi"))
    with monkeypatch.context() as patch:
        for name in ("NO_PROXY", "no_proxy"):
            patch.delenv(name, raising=False)
        for name, value in AWS.items():
            patch.setenv(name, value)
        request.param(bedrock.url, proxy.url)
    (sent,) = proxy.requests
    target = urlsplit(sent.path).path
    return bedrock, Incoming("POST", target, sent.headers, sent.text.encode(), bedrock.url)


def forward(bedrock, incoming, *, edits=False, **settings):
    upstreams = upstreams_for(bedrock.provider(**BEDROCK, **settings))
    exchange = Exchange.from_client(*incoming[:4])
    if edits:
        patch = {"now": named_parts(exchange.view), "then": {"system": "Be kind."}}
        Patches({"patches": [patch]}).apply(exchange)
    provider = upstreams.provider_for(incoming, exchange.model)
    answer = http.send(upstreams.call_to(provider, incoming, exchange.content))
    return answer.status, upstreams.without_key(provider, answer.text.encode()).decode()


def test_a_proxied_request_keeps_the_apps_own_signature(proxied):
    bedrock, incoming = proxied
    status, _ = forward(bedrock, incoming, headers={"Content-Type": "other", "x-team": "a"})
    (request,) = bedrock.requests
    assert (status, request.path, request.text.encode()) == (200, incoming.target, incoming.body)
    assert request.headers["authorization"] == incoming.headers["authorization"]
    assert request.headers["x-team"] == "a"


def test_an_edited_request_is_signed_again_or_is_not_sent(proxied, monkeypatch):
    bedrock, incoming = proxied
    with pytest.raises(ProviderError, match="a probe edited, but there are no AWS credentials"):
        forward(bedrock, incoming, edits=True)
    assert bedrock.requests == []

    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, AWS[name])
    assert forward(bedrock, incoming, edits=True)[0] == 200
    assert clouds.view_of(bedrock.requests[0])["system"] == "Be kind."
    assert "x-amz-security-token" not in bedrock.requests[0].headers  # That was the app's.

    monkeypatch.setenv("KEY", "k")
    forward(bedrock, incoming, edits=True, apiKeyEnv="KEY")
    assert bedrock.requests[1].headers["authorization"] == "Bearer k"


def test_an_error_does_not_hand_the_taps_credentials_to_the_app(proxied, monkeypatch):
    bedrock, incoming = proxied
    own = {"AWS_SECRET_ACCESS_KEY": "wr0ng7Zq2Xw8Lr5Vn1Kk", "AWS_SESSION_TOKEN": SESSION[::-1]}
    for name, value in (AWS | own).items():
        monkeypatch.setenv(name, value)
    status, text = forward(bedrock, incoming, edits=True)
    assert (status, "The signature is wrong" in text, SESSION[::-1] in text) == (403, True, False)


def test_only_a_request_through_the_proxy_is_ever_signed(proxied):
    bedrock, incoming = proxied
    with pytest.raises(Refused, match="signed for the tap's own address"):
        forward(bedrock, incoming._replace(origin=""))


def test_an_unsigned_request_is_not_signed_for_whoever_sent_it(serve, monkeypatch):
    for name, value in AWS.items():
        monkeypatch.setenv(name, value)
    bedrock = serve(clouds.agent)
    assert forward(bedrock, Incoming("POST", "/model/m/converse", {}, b"{}"))[0] == 403
    assert "authorization" not in bedrock.requests[0].headers


@pytest.mark.parametrize(
    ("settings", "origin"),
    [
        (BEDROCK, "https://bedrock-runtime.eu-west-3.amazonaws.com"),
        (BEDROCK | {"baseUrl": f"{HOST}/aws"}, HOST),
        (BEDROCK | {"region": "example.com/"}, None),
        (VERTEX, "https://us-east5-aiplatform.googleapis.com"),
        (VERTEX | {"region": "global"}, "https://aiplatform.googleapis.com"),
        (VERTEX | {"region": "eu"}, "https://aiplatform.eu.rep.googleapis.com"),
        ({"kind": "vertex", "apiKeyEnv": "KEY"}, "https://aiplatform.googleapis.com"),
        (OLLAMA, "http://127.0.0.1:11434"),
    ],
)
def test_the_origin_follows_the_region(settings, origin):
    assert upstreams_for(settings).origins == ([origin] if origin else [])


def test_its_variables_are_set_only_where_it_is_tapped():
    def names(settings):
        return upstreams_for(settings).variables(HOST, {}.get).keys()

    usual = names({"kind": "openai-compatible", "apiKeyEnv": "OPENAI_API_KEY"})
    assert [name for name in usual if "AWS" in name or "VERTEX" in name or "HOST" in name] == []
    assert names(BEDROCK) == usual
    assert names(BEDROCK | {"apiKeyEnv": "KEY"}) - usual == {"KEY", "AWS_BEARER_TOKEN_BEDROCK"}
    assert names(OLLAMA) - usual == {"OLLAMA_HOST", "OLLAMA_API_BASE"}
    assert names(VERTEX) ^ usual == {"ANTHROPIC_VERTEX_BASE_URL", "GEMINI_API_KEY"}


@pytest.mark.parametrize(
    ("kind", "base", "target", "path"),
    [
        ("ollama", "", "/api/chat", None),
        ("ollama", "/v1", "/v1/api/chat", "/api/chat"),
        ("ollama", "", "/v1/chat/completions", None),
        ("openai-compatible", "/v1", "/api/chat", None),
        ("openai-compatible", "/v1", "/api/embed", None),
        ("bedrock", "/aws", "/model/a%2Fb/invoke", "/aws/model/a%2Fb/invoke"),
        ("vertex", "/v1", f"{PLACE}/google/models/m:streamGenerateContent?alt=sse", None),
        ("vertex", "", f"{PLACE}/google/models/m:predict", None),
        ("gemini", "", f"{PLACE}/google/models/m:generateContent", None),
    ],
)
def test_a_request_finds_its_provider_among_others(kind, base, target, path):
    other = {"kind": "anthropic", "baseUrl": f"{HOST}/other"}
    upstreams = upstreams_for(other, {"kind": kind, "baseUrl": HOST + base})
    incoming = Incoming("POST", target, {}, b"")
    provider = upstreams.provider_for(incoming, "m")
    assert upstreams.call_to(provider, incoming, b"").url == HOST + (path or target)


@pytest.mark.parametrize(
    ("target", "body", "is_unread"),
    [
        ("/model/meta.llama3/invoke", {"prompt": "Hi"}, True),
        ("/model/amazon.nova/invoke-with-response-stream", {"messages": []}, True),
        ("/model/anthropic.claude-v2/invoke", {"prompt": "Human: Hi"}, True),
        ("/model/arn%3Aprompt%2FP/converse", {"promptVariables": {}}, True),
        (f"{PLACE}/mistralai/models/m:rawPredict", {"messages": []}, True),
        (f"{PLACE}/google/models/text-bison:predict", {"instances": []}, True),
        ("/api/generate", {"prompt": "Hi"}, True),
        ("/api/chat", {"model": "m", "messages": []}, True),
        ("/model/amazon.titan-embed-text-v2%3A0/invoke", {"inputText": "Hi"}, False),
        ("/model/m/count-tokens", {}, False),
        (f"{PLACE}/anthropic/models/count-tokens:rawPredict", {"messages": []}, False),
        (f"{PLACE}/google/models/text-embedding-005:predict", {}, False),
    ],
)
def test_what_is_no_chat_is_unread_unless_it_can_call_no_tool(target, body, is_unread):
    exchange = Exchange.from_client("POST", target, {}, json.dumps(body).encode())
    assert (exchange.view, exchange.is_unread) == (None, is_unread)


ASKS_OLLAMA = """
body = json.dumps({"model": "m", "messages": said}).encode()
lines = urllib.request.urlopen(os.environ["HEYLLM_TAP_URL"] + "/api/chat", body)
return "".join(json.loads(line).get("message", {}).get("content", "") for line in lines)
"""


def test_an_error_in_a_stream_counts_although_the_app_hid_it(project, serve):
    lines = b'{"message": {"content": "Hi"}, "done": false}\n{"error": "out of memory"}\n'
    function(project, ASKS_OLLAMA)
    case = {"prompt": "Hello", "expect": {"text": "Hi"}}
    # This server names no type for its lines.
    suite(project, serve(lambda _: Response(lines)), tapped({"a": case}), kind="ollama")
    ran = project.run()
    assert (ran.statuses, "out of memory" in ran.says("a")) == ({"a": "unverified"}, True)


def test_a_stream_that_an_earlier_release_froze_as_bytes_still_plays():
    request = {"model": "m", "messages": [{"role": "user", "content": "Hello"}]}
    lines = b'{"message": {"content": "Hi"}, "done": false}\n{"message": {}, "done": true}\n'
    stored = {"method": "POST", "path": "/api/chat", "request": request, "status": 200}
    stored |= {"contentType": "application/x-ndjson", "base64": base64.b64encode(lines).decode()}
    exchange = Exchange.from_client("POST", "/api/chat", {}, json.dumps(request).encode())
    exchange.sink = Mock()
    Replay(CaseCassette([stored], {}, EnvVars(Path(), []), "record it"), None)(exchange)
    exchange.sink.write.assert_called_once_with(lines)
    assert exchange.reply.text == "Hi"


def test_a_call_that_a_baseline_holds_unread_is_not_said_to_be_new():
    body = b'{"model": "m", "messages": [{"role": "user", "content": "Hello"}]}'
    then, now = (Exchange.from_client("POST", "/api/chat", {}, body) for _ in range(2))
    then.kind = then.view = None
    (detour,) = Comparison.of_a_replay([step_of(then)], [step_of(now)], [], {}).detours
    assert "the baseline holds unread" in detour


ASKS_BEDROCK = """
import boto3
client = boto3.client("bedrock-runtime", "eu-west-3", endpoint_url=os.environ["BEDROCK_URL"])
messages = [{"role": "user", "content": [{"text": said[0]["content"]}]}]
system = [{"text": "Be kind."}]
events = client.converse_stream(modelId="m", system=system, messages=messages)["stream"]
return "".join(e["contentBlockDelta"]["delta"]["text"] for e in events if "contentBlockDelta" in e)
"""


@pytest.mark.slow
@pytest.mark.parametrize("cause", ["your-change", "model-drift"])
def test_triage_plays_old_frames_and_signs_what_it_puts_back(project, serve, cause):
    has_drifted = False

    def model(request):
        is_kind = "Be kind." in request.text and not has_drifted
        reply = reply_to(request, "Gladly." if is_kind else "No.")
        return reply if clouds.is_signed(request) else Response({"message": "Unsigned."}, 403)

    server = serve(model, trusted_by(project))
    project.env |= AWS | {"BEDROCK_URL": server.url}
    function(project, ASKS_BEDROCK)
    case = {"prompt": "Hello", "expect": {"text": "Gladly"}}
    suite(project, server, tapped({"a": case}), **BEDROCK)
    assert project.call("heyllm record").code == 0
    has_drifted = cause == "model-drift"
    if not has_drifted:
        function(project, ASKS_BEDROCK.replace("kind", "rude"))
    triage = project.run(command="triage").results["a"]["triage"]
    part = "reply" if has_drifted else "system"
    assert (triage["verdict"], triage["evidence"]["step"]) == (cause, {"call": 1, "part": part})


@pytest.mark.parametrize(
    ("method", "target", "service", "is_claimed"),
    [
        ("POST", "/v1/chat/completions", "", True),
        ("POST", "/v1/embeddings", "", True),
        ("GET", "/v1/models", None, True),
        ("GET", "/v1/orders/7", "", False),
        ("POST", "/v1/refunds", None, False),
        ("POST", "/v1/desk/7/messages", "/v1/desk", False),
    ],
)
def test_a_gateway_serves_a_provider_beside_other_apis(method, target, service, is_claimed):
    origin = "http://127.0.0.1:1"
    upstreams = upstreams_for({"kind": "openai-compatible", "baseUrl": f"{origin}/v1"})
    assert upstreams.claims(Incoming(method, target, {}, b"", origin), service) is is_claimed
