"""Apps on the vendors' SDKs and on two frameworks are tapped and replayed as they are."""

import json
import shutil

import pytest

from harness.apps import KEY
from harness.node import APPS, with_node_packages
from harness.project import layer
from harness.servers import mock

pytestmark = pytest.mark.slow

QUIET = {"LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false", "OTEL_SDK_DISABLED": "true"}
RULES = [
    {"when": {"toolResults": "shipped"}, "reply": "It has shipped."},
    {"toolCalls": [{"name": "find", "args": {"order": 7}}]},
]
FOUND = {"status": "shipped"}
EXPECT = {
    "text": "It has shipped.",
    "toolCalls": [
        {"name": "find", "args": {"order": 7}, "result": {"$any": [FOUND, {"result": FOUND}]}}
    ],
    "modelCalls": [{"model": "m", "system": "Be kind.", "tools": ["find"]}, {"text": "shipped"}],
}


def tap_and_replay(project, app, names, **keys):
    prompts = [f"{name} {how}" for name in names.split() for how in ("whole", "streamed")]
    cases = {prompt: {"prompt": prompt, "expect": EXPECT} for prompt in prompts}
    with mock(project.write("mock.yaml", json.dumps({"rules": RULES}))) as model:
        providers = {"app": app, "model": model.provider(apiKeyEnv="MODEL_KEY")}
        project.suite(
            layer("llm", cases, provider="app", tap="model", concurrency=1, **keys),
            providers=providers,
        )
        ran = project.run("--calls", "update", env=QUIET | {"MODEL_KEY": KEY}, pipes=True)
    assert ran.out.endswith(f"PASS: {len(cases)} passed\n"), ran.out + ran.err
    for name, result in ran.results.items():
        assert ("firstTokenMs" in result["attempts"][0]["steps"][2]) == name.endswith("streamed")
    replayed = project.run("--calls", "frozen", env=QUIET, pipes=True)
    assert replayed.out.endswith(f"PASS: {len(cases)} replayed\n"), replayed.out
    blame_an_edit(project, app, cases, keys)


def blame_an_edit(project, app, cases, keys):
    """Each SDK takes old replies that were written anew, and its requests can be rewritten."""
    rules = [{"when": {"system": "Be rude.", "toolResults": "shipped"}, "reply": "No."}, *RULES]
    cases = {name: case | {"expect": {"text": "shipped"}} for name, case in cases.items()}
    with mock(project.write("mock.yaml", json.dumps({"rules": rules}))) as model:
        project.suite(
            layer("llm", cases, provider="app", tap="model", concurrency=1, **keys),
            providers={"app": app, "model": model.provider()},
        )
        project.run("--update-baseline", env=QUIET, pipes=True)
        for file in (project.path / name for name in ("official.py", "server.js")):
            if file.exists():
                file.write_text(file.read_text().replace("Be kind.", "Be rude."))
        ran = project.run(command="triage", env=QUIET, pipes=True)
    assert set(ran.statuses.values()) == {"fail"}, ran.out
    for result in ran.results.values():
        assert result["triage"]["verdict"] == "your-change", ran.out
        assert result["triage"]["evidence"]["step"] == {"call": 1, "part": "system"}, ran.out


def test_python(project):
    shutil.copy(APPS / "official.py", project.path)
    app = {"kind": "python", "function": "official:answer"}
    tap_and_replay(project, app, "chat responses anthropic gemini pydantic_ai langgraph")


def test_node(project):
    with_node_packages(project, "server.js")
    app = {"kind": "http", "url": "/chat"}
    tap_and_replay(project, app, "chat anthropic gemini", serve={"command": "node server.js"})
