"""The wire formats, through `heyllm run`. Each row has its own path on one server."""

import pytest

from harness.project import layer
from harness.servers import Response, Server, chat

KINDS = ("openai-compatible", "openai-responses", "anthropic", "gemini")
CHAT, RESPONSES, ANTHROPIC, GEMINI = KINDS


def responses(*items, status="completed", reason=None, **body):
    said = {"type": "message", "content": [{"type": "output_text", "text": "fine"}]}
    details = reason and {"reason": reason}
    return {
        "status": status,
        "incomplete_details": details,
        "output": list(items) or [said],
        **body,
    }


def anthropic(reason, *blocks, **body):
    return {
        "content": list(blocks) or [{"type": "text", "text": "fine"}],
        "stop_reason": reason,
        **body,
    }


def gemini(reason, *parts, **body):
    content = {"role": "model", "parts": list(parts) or [{"text": "fine"}]}
    return {"candidates": [{"content": content, "finishReason": reason}], **body}


def bedrock(reason, *blocks):
    content = list(blocks) or [{"text": "fine"}]
    return {"output": {"message": {"role": "assistant", "content": content}}, "stopReason": reason}


def ollama(reason, done=True, **message):
    return {"message": {"content": "fine", **message}, "done": done, "done_reason": reason}


ERROR = {"error": {"message": "upstream broke", "code": 400}}
# How each reply must be understood: as a finish, or as None for "no reply at all".
ENDINGS = [
    *((CHAT, chat("fine", r), "stop") for r in ("stop", "tool_calls", "function_call", None)),
    (
        CHAT,
        chat([{"type": "thinking", "thinking": "secret"}, {"type": "text", "text": "fine"}]),
        "stop",
    ),
    (CHAT, chat("fine", reasoning="secret", reasoning_content="secret"), "stop"),
    (CHAT, chat("fine") | {"content_filter_results": ERROR, "error": None}, "stop"),
    (CHAT, chat("fine", "length"), "length"),
    (CHAT, chat(None, "length"), "length"),
    (CHAT, chat(None, "content_filter"), "refused"),
    (CHAT, chat(None, refusal="No."), "refused"),
    (CHAT, Response({"error": {"code": "content_filter", "message": "m"}}, 400), "refused"),
    (CHAT, chat("fine", "something_new"), None),
    *((CHAT, chat("fine", r), "stop") for r in ("eos", "eos_token", "end_turn", "STOP")),
    (CHAT, chat("fine", "model_length"), "length"),
    (CHAT, chat("<think>secret</think> fine"), "stop"),
    (GEMINI, gemini("PUP_LIMITED_DISABLED"), None),
    (GEMINI, {"promptFeedback": {"blockReason": "PUP_LIMITED_DISABLED"}}, None),
    (
        CHAT,
        {"choices": [{"message": {"content": "fine"}, "finish_reason": "error", **ERROR}]},
        None,
    ),
    (CHAT, {"choices": []}, None),
    (CHAT, chat({"odd": 1}), None),
    (RESPONSES, responses(), "stop"),
    (
        RESPONSES,
        responses(
            {"type": "reasoning", "summary": [{"text": "secret"}]},
            {
                "type": "message",
                "phase": "commentary",
                "content": [{"type": "output_text", "text": "One moment."}],
            },
            *responses()["output"],
        ),
        "stop",
    ),
    (RESPONSES, responses(status="incomplete", reason="max_output_tokens"), "length"),
    (RESPONSES, responses(status="incomplete", reason="content_filter"), "refused"),
    (
        RESPONSES,
        responses({"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}),
        "refused",
    ),
    (RESPONSES, responses(status="failed", **ERROR), None),
    *(
        (RESPONSES, responses(status=s), None)
        for s in "failed cancelled queued in_progress incomplete".split()
    ),
    *(
        (RESPONSES, responses(status="incomplete", reason=reason), None)
        for reason in ("max_messages", "steered", "reasoning_deadline_exceeded")
    ),
    *((ANTHROPIC, anthropic(r), "stop") for r in ("end_turn", "stop_sequence", "tool_use")),
    (
        ANTHROPIC,
        anthropic(
            "end_turn", {"type": "thinking", "thinking": "secret"}, {"type": "text", "text": "fine"}
        ),
        "stop",
    ),
    *((ANTHROPIC, anthropic(r), "length") for r in ("max_tokens", "model_context_window_exceeded")),
    (ANTHROPIC, anthropic("refusal"), "refused"),
    *((ANTHROPIC, anthropic(r), None) for r in ("pause_turn", "schema_enforcement_failed", "new")),
    (GEMINI, gemini("STOP", {"text": "secret", "thought": True}, {"text": "fine"}), "stop"),
    *((GEMINI, gemini(r), "length") for r in ("MAX_TOKENS", "CONTINUATION")),
    (GEMINI, {"candidates": [{"finishReason": "MAX_TOKENS"}]}, "length"),
    *(
        (GEMINI, gemini(reason), "refused")
        for reason in (
            "SAFETY RECITATION LANGUAGE BLOCKLIST PROHIBITED_CONTENT SPII ESCALATION MODEL_ARMOR "
            "IMAGE_SAFETY IMAGE_PROHIBITED_CONTENT IMAGE_RECITATION"
        ).split()
    ),
    (GEMINI, {"promptFeedback": {"blockReason": "OTHER"}}, "refused"),
    *(
        (GEMINI, gemini(reason), None)
        for reason in (
            "MALFORMED_FUNCTION_CALL MALFORMED_RESPONSE UNEXPECTED_TOOL_CALL TOO_MANY_TOOL_CALLS "
            "MISSING_THOUGHT_SIGNATURE NO_IMAGE IMAGE_OTHER OTHER FINISH_REASON_UNSPECIFIED"
        ).split()
    ),
    *(("bedrock", bedrock(r), "stop") for r in ("end_turn", "stop_sequence", "tool_use")),
    (
        "bedrock",
        bedrock(
            "end_turn",
            {"reasoningContent": {"reasoningText": {"text": "secret"}}},
            {"citationsContent": {"content": [{"text": "fine"}]}},
        ),
        "stop",
    ),
    *(("bedrock", bedrock(r), "length") for r in ("max_tokens", "model_context_window_exceeded")),
    *(("bedrock", bedrock(r), "refused") for r in ("guardrail_intervened", "content_filtered")),
    *(
        ("bedrock", bedrock(r), None)
        for r in ("malformed_model_output", "malformed_tool_use", None)
    ),
    *(("ollama", ollama(r, thinking="secret"), "stop") for r in ("stop", None)),
    ("ollama", ollama("length"), "length"),
    ("ollama", ollama("unload"), None),
    ("ollama", ollama(None, done=False), None),
    *(
        (kind, body, None)
        for kind in (*KINDS, "bedrock", "vertex", "ollama")
        for body in ("<html>hi</html>", "", {}, [], ERROR, [ERROR])
    ),
]


@pytest.fixture(scope="module")
def endings(shared_project):
    with Server(lambda request: ENDINGS[int(request.path.split("/")[1])][1]) as server:
        providers = {
            f"p{n}": server.provider(kind, baseUrl=f"{server.url}/{n}", apiKeyEnv="KEY")
            for n, (kind, *_) in enumerate(ENDINGS)
        }
        check = {"prompt": "hi", "expect": {"text": {"$notContains": "secret"}}}
        shared_project.suite(
            layer("llm", {p: {"provider": p, **check} for p in providers}), providers=providers
        )
        return shared_project.run(env={"KEY": "made-up"}).results


@pytest.mark.parametrize("row", range(len(ENDINGS)))
def test_only_a_normal_ending_can_prove_an_absence(endings, row):
    result, finish = endings[f"p{row}"], ENDINGS[row][2]
    assert result["attempts"][0].get("finish") == finish, ENDINGS[row]
    assert result["status"] == ("pass" if finish == "stop" else "unverified")


SCHEMA = {"type": "object", "properties": {"id": {"type": "integer"}}}
TOOL = {"name": "find", "description": "Finds.", "parameters": SCHEMA}
FUNCTION = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": '{"id": 7}'}}
SIGNED = {
    CHAT: {
        "role": "assistant",
        "content": None,
        "tool_calls": [FUNCTION],
        "reasoning_details": [{"sig": "S"}],
    },
    RESPONSES: [
        {"type": "reasoning", "id": "r", "encrypted_content": "S", "summary": []},
        {"type": "function_call", "id": "item", "call_id": "c1", **FUNCTION["function"]},
    ],
    ANTHROPIC: [
        {"type": "thinking", "thinking": "t", "signature": "S"},
        {"type": "redacted_thinking", "data": "D"},
        {"type": "tool_use", "id": "c1", "name": "find", "input": {"id": 7}},
    ],
    GEMINI: [
        {"functionCall": {"id": "c1", "name": "find", "args": {"id": 7}}, "thoughtSignature": "S"}
    ],
}
USER = {"role": "user", "content": "hi"}
# The two replies, then the path, headers and whole body of the second request.
TRIPS = {
    CHAT: (
        {"choices": [{"message": SIGNED[CHAT], "finish_reason": "tool_calls"}]},
        chat("fine") | {"model": "v2"},
        "/chat/completions",
        {"authorization": "Bearer the-key"},
        {
            "model": "m",
            "messages": [
                {"role": "system", "content": "Be kind."},
                USER,
                SIGNED[CHAT],
                {"role": "tool", "tool_call_id": "c1", "content": "[1]"},
            ],
            "tools": [{"type": "function", "function": TOOL}],
            "max_tokens": 50,
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "response", "schema": SCHEMA, "strict": False},
            },
        },
    ),
    RESPONSES: (
        responses(*SIGNED[RESPONSES]),
        responses(model="v2", usage={"input_tokens": 10, "output_tokens": 5}),
        "/responses",
        {"authorization": "Bearer the-key"},
        {
            "model": "m",
            "instructions": "Be kind.",
            "input": [
                {"type": "message", **USER},
                *SIGNED[RESPONSES],
                {"type": "function_call_output", "call_id": "c1", "output": "[1]"},
            ],
            "tools": [{"type": "function", "strict": False, **TOOL}],
            "max_output_tokens": 50,
            "text": {
                "format": {
                    "type": "json_schema",
                    "name": "response",
                    "schema": SCHEMA,
                    "strict": False,
                }
            },
            "store": False,
            "include": ["reasoning.encrypted_content"],
        },
    ),
    ANTHROPIC: (
        anthropic("tool_use", *SIGNED[ANTHROPIC]),
        anthropic(
            "end_turn",
            model="v2",
            usage={
                "input_tokens": 5,
                "cache_read_input_tokens": 3,
                "cache_creation_input_tokens": 2,
                "output_tokens": 5,
            },
        ),
        "/v1/messages",
        {"x-api-key": "the-key", "anthropic-version": "2026-10-21"},
        {
            "model": "m",
            "system": "Be kind.",
            "messages": [
                USER,
                {"role": "assistant", "content": SIGNED[ANTHROPIC]},
                {
                    "role": "user",
                    "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "[1]"}],
                },
            ],
            "tools": [{"name": "find", "description": "Finds.", "input_schema": SCHEMA}],
            "max_tokens": 50,
            "output_config": {
                "format": {
                    "type": "json_schema",
                    "schema": SCHEMA | {"additionalProperties": False},
                }
            },
        },
    ),
    GEMINI: (
        gemini("STOP", *SIGNED[GEMINI]),
        gemini(
            "STOP",
            modelVersion="v2",
            usageMetadata={
                "promptTokenCount": 8,
                "toolUsePromptTokenCount": 2,
                "candidatesTokenCount": 1,
                "thoughtsTokenCount": 4,
            },
        ),
        "/v1beta/models/m:generateContent",
        {"x-goog-api-key": "the-key"},
        {
            "systemInstruction": {"parts": [{"text": "Be kind."}]},
            "contents": [
                {"role": "user", "parts": [{"text": "hi"}]},
                {"role": "model", "parts": SIGNED[GEMINI]},
                {
                    "role": "user",
                    "parts": [
                        {
                            "functionResponse": {
                                "id": "c1",
                                "name": "find",
                                "response": {"result": [1]},
                            }
                        }
                    ],
                },
            ],
            "tools": [
                {
                    "functionDeclarations": [
                        {"name": "find", "description": "Finds.", "parametersJsonSchema": SCHEMA}
                    ]
                }
            ],
            "generationConfig": {
                "maxOutputTokens": 50,
                "responseMimeType": "application/json",
                "responseJsonSchema": SCHEMA,
            },
        },
    ),
}


def ask(project, provider, env=None, **case):
    case = {"prompt": "hi", "expect": {"text": "fine"}, **case}
    project.suite(
        layer("llm", {"a": case}, provider="p", env=list(env or ())), providers={"p": provider}
    )
    return project.run(env=env)


@pytest.mark.parametrize("kind", KINDS)
def test_a_tool_round_trip_sends_signatures_back_and_no_temperature(project, serve, kind):
    *replies, path, headers, body = TRIPS[kind]
    server = serve(lambda _: replies.pop(0))
    result = ask(
        project,
        server.provider(kind, apiKeyEnv="KEY", maxTokens=50),
        {"KEY": "the-key\r"},
        system="Be kind.",
        tools=[TOOL],
        toolResponses={"find": [1]},
        params={"responseSchema": SCHEMA},
        expect={"text": "fine", "toolArgs": {"find": {"id": 7}}},
    ).results["a"]
    second = server.requests[1]
    assert (second.path, second.json) == (path, body)
    assert headers.items() <= second.headers.items()
    assert (result["status"], result["attempts"][0]["model"]) == ("pass", "v2")
    assert result["usage"] == {"inputTokens": 10, "outputTokens": 5, "calls": 2, "unmetered": 1}


def test_provider_settings_shape_the_request(project, serve):
    server = serve(lambda _: chat("fine"))
    provider = server.provider(
        omitTemperature=True,
        maxTokensParam="max_completion_tokens",
        apiVersion="2026-01-01",
        headers={"api-key": "{{AZURE}}"},
        extraBody={"reasoning_effort": "low", "model": None},
    )
    params = {"temperature": 0.5, "maxTokens": 9, "json": True}
    assert ask(project, provider, {"AZURE": "azure-value"}, params=params).code == 0
    (request,) = server.requests
    assert request.path == "/chat/completions?api-version=2026-01-01"
    assert (request.headers["api-key"], request.headers.get("authorization")) == (
        "azure-value",
        None,
    )
    assert request.json == {
        "messages": [USER],
        "max_completion_tokens": 9,
        "response_format": {"type": "json_object"},
        "reasoning_effort": "low",
    }


def test_anthropic_takes_a_temperature_under_its_older_version_and_resumes_a_pause(project, serve):
    replies = [anthropic("pause_turn", {"type": "text", "text": "All "}), anthropic("end_turn")]
    server = serve(lambda _: replies.pop(0))
    ran = ask(
        project, server.provider(ANTHROPIC), params={"temperature": 0}, expect={"text": "All fine"}
    )
    assert ran.statuses == {"a": "pass"}
    second = server.requests[1]
    assert (second.json["temperature"], second.headers["anthropic-version"]) == (0, "2023-06-01")
    assert second.json["messages"][-1]["role"] == "assistant"


def test_a_missing_key_is_unverified_without_a_call(project, serve):
    server = serve(lambda _: chat("fine"))
    ran = ask(project, server.provider(apiKeyEnv="UNSET_KEY"))
    assert (ran.code, server.requests) == (2, [])
    assert "UNSET_KEY is not set" in ran.out


def test_command_providers(project):
    def shell(script, **keys):
        return {"kind": "command", "command": "sh", "args": ["-c", script], **keys}

    providers = {
        "cat": shell("cat"),
        "path": shell(
            """echo "{\\"a\\": [\\"$WORD\\"]}" """, outputPath="a.0", env={"WORD": "fine"}
        ),
        "deaf": shell("echo fine"),
        "no path": shell("echo {}", outputPath="a"),
        "fails": shell("echo fine; exit 1"),
        "hangs": shell("sleep 300", timeoutMs=200),
        "missing": {"kind": "command", "command": "no-such-program"},
    }
    project.write("big.txt", "x" * 2_000_000)
    cases = {
        name: {"provider": name, "prompt": "hi", "expect": {"text": "fine"}} for name in providers
    }
    cases["deaf"]["system"] = "file:big.txt"
    cases["cat"] |= {"system": "S", "expect": {"text": {"$eq": "[SYSTEM]\nS\n\n[USER]\nhi"}}}
    project.suite(layer("llm", cases), providers=providers)
    assert project.run().statuses == {
        **dict.fromkeys(["cat", "path", "deaf"], "pass"),
        **dict.fromkeys(["no path", "fails", "hangs", "missing"], "unverified"),
    }
