"""promptfoo's providers on Bedrock, Vertex and Ollama."""

import json

import pytest
import yaml

from harness import clouds
from harness.clouds import AWS, REGION, SECRET, reply_to

OLD = "us.anthropic.claude-haiku-4-5-20251001-v1:0"
NEW = "us.anthropic.claude-opus-4-7"
THINKS = {"type": "enabled", "budget_tokens": 2000}
ON_VERTEX = {"projectId": "shop", "region": "us-east5"}
# Each id and config, and what is then sent besides the messages.
SENT = [
    (f"bedrock:{OLD}", {}, {"inferenceConfig": {"maxTokens": 1024, "temperature": 0}}),
    (f"bedrock:{NEW}", {"temperature": 1}, {"inferenceConfig": {"maxTokens": 1024}}),
    (
        "bedrock:completion:us.anthropic.claude-sonnet-4-5-20250929-v1:0",
        {"thinking": THINKS, "temperature": 0.5},
        {
            "inferenceConfig": {"maxTokens": 3024},
            "additionalModelRequestFields": {"thinking": THINKS},
        },
    ),
    (
        "bedrock:amazon.nova-lite-v1:0",
        {"interfaceConfig": {"max_new_tokens": 50, "top_k": 5}},
        {
            "inferenceConfig": {"maxTokens": 50, "temperature": 0},
            "additionalModelRequestFields": {"inferenceConfig": {"topK": 5}},
        },
    ),
    (
        "bedrock:us.meta.llama3-3-70b-instruct-v1:0",
        {"max_gen_len": 50},
        {"inferenceConfig": {"maxTokens": 50, "temperature": 0, "topP": 1}},
    ),
    ("bedrock:converse:qwen.qwen3-32b-v1:0", {}, {}),
    (
        f"bedrock:converse:{OLD}",
        {"maxTokens": 50, "temperature": 0.5, "stop": ["END"], "guardrailIdentifier": "g"},
        {
            "inferenceConfig": {"maxTokens": 50, "temperature": 0.5, "stopSequences": ["END"]},
            "guardrailConfig": {"guardrailIdentifier": "g", "guardrailVersion": "DRAFT"},
        },
    ),
    (
        "ollama:chat:llama3:8b",
        {"num_ctx": 4096, "num_predict": 50, "think": False, "passthrough": {"options": {"a": 1}}},
        {
            "model": "llama3:8b",
            "stream": False,
            "think": False,
            "options": {"num_ctx": 4096, "num_predict": 50, "a": 1},
        },
    ),
]


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    clouds.go_offline(monkeypatch, tmp_path)


def imported(project, provider, *assertions, **keys):
    test = {"description": "t", "assert": list(assertions) or [{"type": "contains", "value": "Hi"}]}
    config = {"prompts": ["Hello"], "providers": [provider], "tests": [test], **keys}
    project.write("promptfooconfig.yaml", json.dumps(config, indent=1))
    return project.call("heyllm-import")


def providers_in(project):
    return list(yaml.safe_load((project.path / "heyllm.yaml").read_text())["providers"].values())


@pytest.mark.parametrize(("name", "config", "sent"), SENT)
def test_the_model_is_asked_with_the_settings_of_promptfoo(project, serve, name, config, sent):
    server = serve(lambda request: reply_to(request, "Hi"))
    place = {"region": REGION, "endpoint": server.url} if name.startswith("bedrock") else {}
    provider = {"id": name, "config": config | place}
    ran = imported(project, provider, env={"OLLAMA_BASE_URL": server.url})
    assert ran.code == 0, ran.out
    assert [each["baseUrl"] for each in providers_in(project)] == [server.url]
    assert project.run(env=AWS).statuses == {"t": "pass"}
    (request,) = server.requests
    assert {key: value for key, value in request.json.items() if key != "messages"} == sent
    assert clouds.is_signed(request) == bool(place)


@pytest.mark.parametrize(
    ("name", "config", "settings"),
    [
        (
            "vertex:gemini-2.5-pro",
            ON_VERTEX | {"temperature": 0, "maxOutputTokens": 9, "apiVersion": "v1beta1"},
            {"apiVersion": "v1beta1", "generationConfig": {"temperature": 0, "maxOutputTokens": 9}},
        ),
        ("vertex:chat:gemini-3.8-flash", ON_VERTEX | {"temperature": 0}, {}),
        (
            "vertex:claude-sonnet-4@20250514",
            ON_VERTEX | {"temperature": 0.5, "topK": 5},
            {"maxTokens": 512, "extraBody": {"temperature": 0.5, "top_k": 5}},
        ),
        ("vertex:gemini-2.5-pro", {}, {"region": "global", "project": "{{GOOGLE_CLOUD_PROJECT}}"}),
        (
            "vertex:gemini-2.5-pro",
            {"apiKey": "{{env.MINE}}"},
            {"region": "us-central1", "project": None, "apiKeyEnv": "MINE"},
        ),
    ],
)
def test_a_provider_on_vertex_is_carried(project, name, config, settings):
    assert imported(project, {"id": name, "config": config}).code == 0
    usual = {"kind": "vertex", "model": name.rpartition(":")[2], "thinkTags": False}
    wanted = usual | {"region": "us-east5", "project": "shop"} | settings
    assert providers_in(project) == [{k: v for k, v in wanted.items() if v is not None}]
    assert project.call("heyllm validate").code == 0


@pytest.mark.parametrize(
    ("name", "config", "said"),
    [
        ("bedrock:agents:A1", {}, "has no counterpart"),
        ("bedrock:kb:us.anthropic.claude-3-haiku-v1:0", {}, "has no counterpart"),
        ("bedrock:openai.gpt-5.5", {}, "has no counterpart"),
        ("bedrock:embeddings:amazon.titan-embed-text-v2:0", {}, "has no counterpart"),
        ("bedrock:cohere.command-r-v1:0", {}, "name it bedrock:converse:cohere.command-r-v1:0"),
        (f"bedrock:{OLD}", {"tools": [{"name": "find"}]}, "the setting `tools`"),
        (f"bedrock:converse:{OLD}", {"mcp": {"enabled": True}}, "the setting `mcp`"),
        ("vertex:llama-3.3-70b-instruct-maas", {}, "has no counterpart"),
        ("vertex:live:gemini-live", {}, "has no counterpart"),
        ("vertex:gemini-2.5-pro", {"systemInstruction": "Be kind."}, "`systemInstruction`"),
        ("vertex:gemini-2.5-pro", {"googleAuthOptions": {"a": 1}}, "`googleAuthOptions`"),
        ("ollama:completion:llama3", {"system": "Be kind."}, "the setting `system`"),
    ],
)
def test_what_is_not_carried_is_named(project, name, config, said):
    ran = imported(project, {"id": name, "config": config})
    assert (ran.code, said in ran.out) == (1, True), ran.out


def test_a_variable_that_steers_the_model_is_not_dropped(project):
    ran = imported(project, f"bedrock:{OLD}", env={"AWS_BEDROCK_MAX_TOKENS": "5"})
    assert (ran.code, "AWS_BEDROCK_MAX_TOKENS may steer" in ran.out) == (1, True)


@pytest.mark.parametrize(
    ("name", "config", "variable"),
    [
        (
            f"bedrock:{OLD}",
            {"accessKeyId": "A", "secretAccessKey": SECRET},
            "AWS_SECRET_ACCESS_KEY",
        ),
        (f"bedrock:{OLD}", {"apiKey": SECRET}, "AWS_BEARER_TOKEN_BEDROCK"),
        (f"bedrock:{OLD}", {"profile": "team"}, "AWS_PROFILE"),
        (
            "vertex:gemini-2.5-pro",
            {"credentials": json.dumps({"private_key": SECRET})},
            "GOOGLE_APPLICATION_CREDENTIALS",
        ),
    ],
)
def test_credentials_are_named_and_never_copied(project, name, config, variable):
    ran = imported(project, {"id": name, "config": config})
    assert (ran.code, f"set {variable} to" in ran.out) == (0, True), ran.out
    files = [project.path / "heyllm.yaml", *(project.path / "imported").rglob("*.*")]
    assert SECRET not in ran.out + "".join(file.read_text() for file in files)


def test_a_judge_and_an_embedder_are_carried(project):
    judge = {"id": "bedrock:cohere.command-r-v1:0", "config": {"region": REGION}}
    embedder = {"id": "vertex:embedding:text-embedding-005", "config": ON_VERTEX}
    graded = {"type": "llm-rubric", "value": "It greets.", "provider": judge}
    similar = {"type": "similar", "value": "Hi", "provider": embedder}
    assert imported(project, "echo", graded, similar).code == 0
    assert {(each["kind"], each.get("model")) for each in providers_in(project)} >= {
        ("bedrock", "cohere.command-r-v1:0"),
        ("vertex", "text-embedding-005"),
    }
    assert project.call("heyllm validate").code == 0
