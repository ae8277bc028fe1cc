"""Bedrock, Vertex and Ollama as providers."""

import json
import sys
from types import SimpleNamespace

import pytest

from harness import clouds, judges
from harness.clouds import AWS, CLAUDE, REGION, SECRET, SESSION, TOKEN, reply_to
from harness.project import layer
from harness.servers import Response, echo
from heyllm_core import wire
from heyllm_core.exchange.exchange import Exchange
from heyllm_core.exchange.recordings import answer_of, masked_recording, recording_of
from heyllm_core.model.chat import (
    Arrival,
    Attachment,
    Chunk,
    Message,
    Request,
    ToolCall,
    ToolResults,
)
from heyllm_core.model.status import Finish
from heyllm_core.runtime.http import Answer
from heyllm_core.text import secrets
from heyllm_core.wire import frames, framing
from heyllm_core.wire.contract import ServedReply

BEDROCK = {"kind": "bedrock", "model": CLAUDE, "region": REGION}
GEMINI = {"kind": "vertex", "model": "gemini-test", "region": "us-east5", "project": "shop"}
ON_VERTEX = GEMINI | {"model": "claude-test@1"}
OLLAMA = {"kind": "ollama", "model": "llama:1b"}
ALL = {"bedrock": BEDROCK, "gemini": GEMINI, "claude": ON_VERTEX, "ollama": OLLAMA}
PLACE = "/v1/projects/shop/locations/us-east5/publishers"
SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}}
HELLO = {"prompt": "Hello", "expect": {"text": "Hi"}}
LOOKS_UP = {
    "prompt": "A1",
    "system": "Be kind.",
    "tools": [{"name": "find", "parameters": SCHEMA}],
    "toolResponses": {"find": {"status": "shipped"}},
    "expect": {"toolArgs": {"find": {"order": "A1"}}, "text": "It is shipped.", "tokens": 30},
}


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    clouds.go_offline(monkeypatch, tmp_path)


@pytest.fixture
def google(project, serve):
    """The server that hands out tokens to the project's service account."""
    server = serve(lambda _: {"access_token": TOKEN, "expires_in": 3600})
    project.write("account.json", clouds.service_account(server.url))
    project.env |= {"GOOGLE_APPLICATION_CREDENTIALS": "account.json"}
    return server


def ask(project, provider, case=HELLO, *flags, env=None):
    project.suite(layer("llm", {"a": case}, provider="p"), providers={"p": provider})
    return project.run(*flags, env=env)


def says_hi(request):
    return reply_to(request, "Hi")


@pytest.mark.parametrize(
    ("name", "stream", "path"),
    [
        ("bedrock", False, "/model/eu.anthropic.claude-test-v1%3A0/converse"),
        ("bedrock", True, "/model/eu.anthropic.claude-test-v1%3A0/converse-stream"),
        ("gemini", False, f"{PLACE}/google/models/gemini-test:generateContent"),
        ("gemini", True, f"{PLACE}/google/models/gemini-test:streamGenerateContent?alt=sse"),
        ("claude", False, f"{PLACE}/anthropic/models/claude-test@1:rawPredict"),
        ("claude", True, f"{PLACE}/anthropic/models/claude-test@1:streamRawPredict"),
        ("ollama", False, "/api/chat"),
        ("ollama", True, "/api/chat"),
    ],
)
def test_a_tool_round_trip_signs_in_and_is_frozen(project, serve, google, name, stream, path):
    server = serve(clouds.agent)
    provider = server.provider(**ALL[name], stream=stream)
    live = ask(project, provider, LOOKS_UP, "--calls", "update", env=AWS)
    assert live.statuses == {"a": "pass"}, live.says("a")
    assert [request.path for request in server.requests] == [path] * 2
    if provider["kind"] == "vertex":
        assert server.requests[1].headers["authorization"] == f"Bearer {TOKEN}"
        assert (len(google.requests), "model" in server.requests[0].json) == (1, False)
    project.env.clear()
    frozen = ask(project, provider, LOOKS_UP, "--calls", "frozen")
    assert (frozen.statuses, len(server.requests)) == ({"a": "pass"}, 2), frozen.says("a")
    written = clouds.all_written(project, live, frozen)
    assert [each for each in (*AWS.values(), TOKEN, "AWS4", '"base64"') if each in written] == []


@pytest.mark.parametrize("name", ALL)
def test_it_can_judge(project, serve, google, name):
    def judge(request):
        asked = SimpleNamespace(json=clouds.view_of(request))
        return reply_to(request, judges.verdict(**dict.fromkeys(judges.item_ids(asked), True)))

    case = {"prompt": "Sorry.", "expect": {"satisfies": "It apologises."}}
    providers = {"p": serve(echo).provider(), "j": serve(judge).provider(**ALL[name])}
    project.suite(layer("llm", {"a": case}, provider="p", judge="j"), providers=providers)
    ran = project.run(env=AWS)
    assert ran.statuses == {"a": "pass"}, ran.says("a")


@pytest.mark.parametrize(
    ("settings", "key", "header", "path"),
    [
        (BEDROCK, "k", {"authorization": "Bearer k"}, "/model/"),
        (OLLAMA, "k", {"authorization": "Bearer k"}, "/api/"),
        (GEMINI, "k", {"x-goog-api-key": "k"}, PLACE),
        (GEMINI, TOKEN, {"authorization": f"Bearer {TOKEN}"}, PLACE),
        (ON_VERTEX, "k", {"authorization": "Bearer k"}, PLACE),
        ({"kind": "vertex"}, "k", {"x-goog-api-key": "k"}, "/v1/publishers/google/models/m:"),
    ],
)
def test_a_key_needs_no_extra(project, serve, monkeypatch, settings, key, header, path):
    without(monkeypatch, "botocore", "google")
    server = serve(says_hi)
    ran = ask(project, server.provider(**settings, apiKeyEnv="KEY"), env={"KEY": key})
    (request,) = server.requests
    assert (ran.statuses, request.path.startswith(path)) == ({"a": "pass"}, True)
    assert header.items() <= request.headers.items()


def without(monkeypatch, *packages):
    for name in [*packages, *(name for name in sys.modules if name.split(".")[0] in packages)]:
        monkeypatch.setitem(sys.modules, name, None)


@pytest.mark.parametrize(
    ("settings", "extra"),
    [
        (BEDROCK, "bedrock"),
        (BEDROCK | {"apiKeyEnv": "KEY", "stream": True}, "bedrock"),
        (GEMINI, "vertex"),
    ],
)
def test_a_missing_extra_is_named_before_any_call(project, serve, monkeypatch, settings, extra):
    without(monkeypatch, "botocore", "google")
    server = serve(says_hi)
    ran = ask(project, server.provider(**settings), env=AWS | {"KEY": "k"})
    assert (ran.statuses, server.requests) == ({"a": "unverified"}, [])
    assert f"pip install '.[{extra}]'" in ran.says("a")


@pytest.mark.parametrize(
    ("settings", "env", "said"),
    [
        (BEDROCK, {}, "there are no AWS credentials"),
        (BEDROCK, {"AWS_PROFILE": "gone"}, "cannot sign in to AWS"),
        (GEMINI, {}, "there are no Google credentials"),
        (GEMINI, {"GOOGLE_APPLICATION_CREDENTIALS": "gone.json"}, "cannot sign in to Google"),
    ],
)
def test_without_credentials_nothing_is_sent(project, serve, monkeypatch, settings, env, said):
    # google-auth reads NO_GCE_CHECK when it is imported, which another test may have done.
    monkeypatch.setattr("google.auth.compute_engine._metadata.is_on_gce", lambda *_, **__: False)
    server = serve(says_hi)
    ran = ask(project, server.provider(**settings), env=env)
    assert (ran.statuses, server.requests) == ({"a": "unverified"}, [])
    assert said in ran.says("a")


@pytest.mark.parametrize("where", ["profile", "env file"])
def test_aws_credentials_may_stand_in_a_file(project, serve, where):
    lines = "".join(f"{name}={value}\n" for name, value in AWS.items())
    if where == "profile":
        project.write("AWS_SHARED_CREDENTIALS_FILE", f"[of-the-team]\n{lines}")
    project.write(".env", lines if where == "env file" else "AWS_PROFILE=of-the-team")
    assert ask(project, serve(clouds.agent).provider(**BEDROCK), LOOKS_UP).statuses == {"a": "pass"}


@pytest.mark.parametrize("settings", [BEDROCK, GEMINI])
def test_an_error_that_quotes_the_request_shows_no_token(project, serve, google, settings):
    def quoting(request):
        quoted = [request.headers.get(name) for name in ("x-amz-security-token", "authorization")]
        return Response({"message": f"Wrong: {quoted}"}, 403)

    lines = "".join(f"{name}={value}\n" for name, value in AWS.items())
    project.write("AWS_SHARED_CREDENTIALS_FILE", f"[quoted]\n{lines}")
    server = serve(quoting)
    ran = ask(project, server.provider(**settings), env={"AWS_PROFILE": "quoted"})
    signature = server.requests[0].headers["authorization"][-24:]
    assert "Wrong" in ran.says("a")
    assert "credentials, and their access" in ran.says("a")
    written = clouds.all_written(project, ran)
    assert [each for each in (SECRET, SESSION, TOKEN, signature) if each in written] == []


def delta(index, **piece):
    return "contentBlockDelta", {"contentBlockIndex": index, "delta": piece, "p": "abcd"}


def start(index, **block):
    return "contentBlockStart", {"contentBlockIndex": index, "start": block}


def in_frames(*events):
    return b"".join(frames.write(*event) for event in events)


def lines(*pieces):
    return "".join(json.dumps(piece) + "\n" for piece in pieces).encode()


HI = delta(0, text="Hi")
STOP = ("messageStop", {"stopReason": "end_turn"})
USED = ("metadata", {"usage": {"inputTokens": 1, "cacheReadInputTokens": 9, "outputTokens": 5}})
THROTTLED = ("error", {"type": "throttlingException", "message": "Slow down."})
LINE = {"message": {"content": "Hi"}, "done": False}
LAST = {"message": {"content": ""}, "done": True, "done_reason": "stop"}


@pytest.mark.parametrize(
    ("settings", "body", "said"),
    [
        (BEDROCK, in_frames(HI, THROTTLED), "Slow down."),
        (BEDROCK, in_frames(HI, STOP, USED, THROTTLED), "Slow down."),
        (BEDROCK, in_frames(HI, STOP, USED, THROTTLED)[:-9], "truncated"),
        (BEDROCK, in_frames(HI, USED), "without messageStop"),
        (BEDROCK, in_frames(HI, STOP), "without metadata"),
        (BEDROCK, in_frames(HI, STOP, HI, USED), "without messageStop"),
        (BEDROCK, in_frames(HI, STOP, USED).replace(b'"Hi"', b'"Ho"'), "damaged"),
        (BEDROCK, b"<html>Sign in to the network.</html>", "no stream of Bedrock's frames"),
        (BEDROCK, b"", "truncated"),
        (OLLAMA, lines(LINE, {"error": "out of memory"}), "out of memory"),
        (OLLAMA, lines(LINE, LAST, {"error": "out of memory"}), "out of memory"),
        (OLLAMA, lines(LINE), "truncated"),
        (OLLAMA, lines(LINE, LAST, LINE), "truncated"),
        (OLLAMA, lines(LINE) + b"oops\n" + lines(LAST), "not in the format"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_stream_that_is_not_whole_verifies_nothing(project, serve, settings, body, said):
    ran = ask(project, serve(lambda _: body).provider(**settings, stream=True), env=AWS)
    assert (ran.statuses, said in ran.says("a")) == ({"a": "unverified"}, True), ran.says("a")


def test_throttling_within_a_stream_is_asked_again(project, serve):
    bodies = [in_frames(THROTTLED), in_frames(HI, STOP, USED)]
    provider = serve(lambda _: bodies.pop(0)).provider(**BEDROCK, stream=True, retries=1)
    ran = ask(project, provider, HELLO, "--calls", "update", env=AWS)
    assert (ran.statuses, ran.results["a"]["usage"]["inputTokens"]) == ({"a": "pass"}, 10)
    # The server named no type for its frames, and they are stored as text all the same.
    assert "event: contentBlockDelta" in clouds.all_written(project)
    assert ask(project, provider, HELLO, "--calls", "frozen").statuses == {"a": "pass"}


def test_streamed_reasoning_goes_back_with_its_signature(project, serve):
    thought = [delta(0, reasoningContent=each) for each in ({"text": "H"}, {"text": "m."})]
    signed = delta(0, reasoningContent={"signature": "S"})
    call = start(2, toolUse={"toolUseId": "c", "name": "find"})
    bodies = [
        in_frames(*thought, signed, delta(1, text=""), call, STOP, USED),
        in_frames(HI, STOP, USED),
    ]
    server = serve(lambda _: bodies.pop(0))
    ran = ask(project, server.provider(**BEDROCK, stream=True), LOOKS_UP | HELLO, env=AWS)
    assert ran.statuses == {"a": "pass"}
    assert server.requests[1].json["messages"][1]["content"] == [
        {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "S"}}},
        {"toolUse": {"toolUseId": "c", "name": "find", "input": {}}},
    ]


@pytest.mark.parametrize(
    ("events", "status"),
    [
        ([], "pass"),
        ([delta(0, citation={"title": "t"})], "pass"),
        ([delta(1, somethingNew={})], "unverified"),
        ([("somethingNew", {})], "unverified"),
        (
            [
                start(1, toolUse={"toolUseId": "c", "name": "search", "type": "server_tool_use"}),
                start(2, toolResult={"toolUseId": "c"}),
                delta(2, toolResult=[{"text": "found"}]),
            ],
            "fail",
        ),
    ],
)
def test_only_known_blocks_prove_that_no_tool_was_called(project, serve, events, status):
    server = serve(lambda _: in_frames(HI, *events, STOP, USED))
    own = {"toolConfig": {"tools": [{"systemTool": {"name": "search"}}]}}
    provider = server.provider(**BEDROCK, stream=True, extraBody=own)
    case = {"prompt": "Hello", "expect": {"notToolCalled": "search"}}
    assert ask(project, provider, case, env=AWS).statuses == {"a": status}


def test_frames_that_cannot_be_read_are_never_stored():
    sent = {"method": "POST", "path": "/model/m/other", "request": {}, "status": 200}
    assert masked_recording(sent | {"contentType": framing.FRAMES, "base64": "AAAA"}) is None


@pytest.mark.parametrize(("name", "key"), [("chunk", "generation"), ("text-chunk", "bytes")])
def test_the_frames_of_an_unread_call_are_stored_as_text_unless_they_spell_a_secret(name, key):
    secret = "w4Rt8Wn3x7Kq2mVz9Lp"
    secrets.add("IN_FRAMES", secret)

    def frozen(*pieces):
        body = in_frames(*((name, {key: piece}) for piece in pieces))
        exchange = Exchange("POST", "/model/m/invoke-with-response-stream", {})
        exchange.receive(Answer(200, {}, body.decode("latin-1"), 0, Arrival([Chunk(0, body)])))
        return body, masked_recording(recording_of(exchange))

    body, stored = frozen("Grü", "ße")
    assert (b"Gr" in body, "Grü" in stored["events"][0]) == (False, True)
    assert b"".join(chunk.data for chunk in answer_of(stored).arrival.chunks) == body
    assert frozen(secret[:9], secret[9:])[1] is None


def test_a_guardrail_that_answers_for_claude_is_a_refusal():
    body = {"content": [{"type": "text", "text": "No."}], "stop_reason": "end_turn"}
    blocked = body | {"amazon-bedrock-guardrailAction": "INTERVENED"}
    parse = wire.of_provider("bedrock-claude").parse
    assert [parse(each, {}).finish for each in (body, blocked)] == ["stop", "refused"]


def a_full_request(spoken, *media):
    call = ToolCall("c" if spoken.NAME == "bedrock" else None, "f", {})
    reply = spoken.parse(spoken.write_reply(ServedReply("", [call], Finish.STOP, "m", None)), {})
    turns = [Message("user", "Hi"), Message("user", "See", parts=["See", *media]), reply]
    turns.append(ToolResults([(reply.calls[0], {"a": 1})]))
    tools = [{"name": "f", "parameters": SCHEMA}, {"name": "bare"}]
    return spoken.build(
        {"model": "m"}, Request(turns, "Be kind.", tools, 0, 50, schema=SCHEMA)
    ).body


IMAGE = Attachment("image", "a.png", "image/png", "AAAA")


def test_a_request_to_bedrock_fits_the_service_model_of_botocore():
    import botocore.session
    from botocore.validate import validate_parameters

    pdf = Attachment("pdf", "a.b.pdf", "application/pdf", "AAAA")
    sound = Attachment("audio", "a.wav", "audio/wav", "AAAA")
    body = a_full_request(wire.of_provider("bedrock"), IMAGE, pdf, pdf, sound)
    service = botocore.session.Session().get_service_model("bedrock-runtime")
    validate_parameters(body | {"modelId": "m"}, service.shape_for("ConverseRequest"))
    assert [message["role"] for message in body["messages"]] == ["user", "assistant", "user"]
    names = [b["document"]["name"] for b in body["messages"][0]["content"] if "document" in b]
    assert names == ["a b pdf (2-3)", "a b pdf (2-4)"]
    assert body["inferenceConfig"] == {"maxTokens": 50, "temperature": 0}


def test_a_request_to_ollama_fits_the_types_of_its_sdk():
    from ollama._types import ChatRequest, Image, Message

    body = a_full_request(wire.of_provider("ollama"), IMAGE)
    assert body.keys() <= ChatRequest.model_fields.keys()
    assert {key for each in body["messages"] for key in each} <= Message.model_fields.keys()
    assert Image(value=body["messages"][2]["images"][0]).model_dump() == "AAAA"
    request = ChatRequest.model_validate(body)
    assert (request.stream, request.format, request.options["num_predict"]) == (False, SCHEMA, 50)


@pytest.mark.parametrize(
    ("settings", "said"),
    [(OLLAMA, "cannot be sent `pdf`"), (OLLAMA, "`audio`"), (ON_VERTEX, "`audio`")],
)
def test_media_that_it_cannot_take_is_refused(project, serve, settings, said):
    project.write("a.pdf", b"%PDF-1.4\n")
    project.write("a.wav", b"RIFF\0\0\0\0WAVEfmt ")
    media = {"pdf": "a.pdf"} if "pdf" in said else {"audio": "a.wav"}
    case = HELLO | {"prompt": ["?", media]}
    providers = {"p": serve(says_hi).provider(**settings)}
    project.suite(layer("llm", {"a": case}, provider="p"), providers=providers)
    ran = project.call("heyllm validate")
    assert (ran.code, said in ran.err) == (2, True), ran.err


def embedder(request):
    body, one = request.json, [1.0, 0.0]
    if "inputText" in body:
        return {"embedding": one, "inputTextTokenCount": 2}
    if "texts" in body:
        return {"embeddings": {"float": [one] * len(body["texts"])}}
    if "instances" in body:
        each = {"embeddings": {"values": one, "statistics": {"token_count": 2}}}
        return {"predictions": [each] * len(body["instances"])}
    if "content" in body:
        return {"embedding": {"values": one}, "usageMetadata": {"promptTokenCount": 2}}
    return {"embeddings": [one] * len(body["input"]), "prompt_eval_count": 4}


def embed(project, serve, provider):
    case = {"prompt": "Hello", "expect": {"similarTo": {"text": "Hi", "min": 0.9}}}
    providers = {"p": serve(echo).provider(), "e": provider}
    project.suite(layer("llm", {"a": case}, provider="p", embedder="e"), providers=providers)


@pytest.mark.parametrize(
    ("settings", "model", "paths", "tokens"),
    [
        (BEDROCK, "amazon.titan-embed-text", ["/model/amazon.titan-embed-text/invoke"] * 2, 4),
        (BEDROCK, "cohere.embed-v4", ["/model/cohere.embed-v4/invoke"], 0),
        (GEMINI, "text-embedding", [f"{PLACE}/google/models/text-embedding:predict"], 4),
        (GEMINI, "gemini-e", [f"{PLACE}/google/models/gemini-e:embedContent"] * 2, 4),
        (OLLAMA, "nomic", ["/api/embed"], 4),
    ],
)
def test_it_can_embed(project, serve, google, settings, model, paths, tokens):
    server = serve(embedder)
    embed(project, serve, server.provider(**settings | {"model": model}))
    ran = project.run(env=AWS)
    assert (ran.statuses, [request.path for request in server.requests]) == ({"a": "pass"}, paths)
    assert ran.results["a"]["usage"]["inputTokens"] == 10 + tokens


def test_a_model_without_embeddings_is_named(project, serve):
    server = serve(embedder)
    embed(project, serve, server.provider(**BEDROCK))
    assert "only Titan's and Cohere's" in project.run(env=AWS).says("a")
    embed(project, serve, server.provider(**ON_VERTEX))
    assert "Claude has no embeddings" in project.call("heyllm validate").err
    assert server.requests == []


@pytest.mark.parametrize(
    ("provider", "said"),
    [
        ({"kind": "bedrock"}, "region: is missing"),
        ({"kind": "bedrock", "apiKeyEnv": "KEY"}, "region: is missing"),
        (BEDROCK | {"project": "shop"}, "project: applies only to the kind vertex"),
        (BEDROCK | {"region": "example.com/"}, "region: must be the name of one"),
        (BEDROCK | {"region": "{{WHERE}}"}, "WHERE"),
        ({"kind": "vertex", "region": "global"}, "project: is missing"),
        ({"kind": "vertex", "project": "shop"}, "region: is missing"),
        ({"kind": "vertex", "model": "claude-x", "apiKeyEnv": "KEY"}, "project: is missing"),
        (OLLAMA | {"region": "eu"}, "region: applies only to the kind bedrock or vertex"),
    ],
)
def test_lint_says_what_is_missing_or_misplaced(project, provider, said):
    providers = {"p": {"model": "m", **provider}}
    project.suite(layer("llm", {"a": HELLO}, provider="p"), providers=providers)
    ran = project.call("heyllm validate")
    assert (ran.code, said in ran.err) == (2, True), ran.err
