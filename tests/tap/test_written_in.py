"""Unchanged apps, with their addresses written in, run live and frozen over TLS."""

import pytest

from harness import clouds
from harness.apps import KEY
from harness.node import APPS, node_24, with_node_packages
from harness.project import layer
from harness.servers import Response, trusted_by

pytestmark = pytest.mark.slow

EXPECT = {
    "text": "It has shipped.",
    "toolCalls": [{"name": "find", "args": {"order": 7}}],
    "modelCalls": {"$length": 2},
    "serviceCalls": [{"service": "orders", "method": "POST", "status": 200}],
}
ENDPOINT = {"kind": "http", "url": "/chat"}
NODE_SDKS = ["openai", "anthropic", "vercel"]


def model(request):
    if KEY not in str(request.headers):
        return Response({"error": {"message": "Wrong key."}}, 401)
    last = clouds.view_of(request)["messages"][-1]
    if last["role"] == "tool":
        return clouds.reply_to(request, "It has shipped." if "shipped" in last["content"] else "?")
    return clouds.reply_to(request, calls=[("find", {"order": 7})])


@pytest.fixture
def servers(project, serve, monkeypatch, tmp_path):
    clouds.go_offline(monkeypatch, tmp_path)
    authority = trusted_by(project)
    return serve(model, authority), serve(lambda _: {"QueueUrl": "shipped"}, authority)


def write_suite(project, servers, app, provider, prompts, service, **keys):
    text = (APPS / app).read_text()
    for number, server in enumerate(servers, 1):
        text = text.replace(f'"https://localhost:{number}"', f'"{server.url}"')
    project.write(app, text)
    cases = {prompt: {"prompt": prompt, "expect": EXPECT} for prompt in prompts}
    project.suite(
        layer("llm", cases, provider="app", tap="model", concurrency=1, **keys),
        providers={"app": provider, "model": servers[0].provider(apiKeyEnv="MODEL_KEY")},
        services={"orders": {"url": servers[1].url, **service}},
    )
    project.env |= clouds.AWS


def run_live_and_frozen(project, servers, prompts):
    live = project.run("--calls", "update", env={"MODEL_KEY": KEY}, pipes=True)
    assert live.statuses == dict.fromkeys(prompts, "pass"), live.out + live.err
    assert len(servers[1].requests) == len(prompts)
    for server in servers:
        server.stop()
    frozen = project.run("--calls", "frozen", pipes=True)
    assert frozen.out.endswith(f"PASS: {len(prompts)} replayed\n"), frozen.out
    assert not any(
        each in clouds.all_written(project, live) for each in (KEY, *clouds.AWS.values())
    )


def python(project, servers, prompts, **service):
    provider = {"kind": "python", "function": "written_in:answer"}
    write_suite(project, servers, "written_in.py", provider, prompts, service)


def test_python(project, servers):
    prompts = ["openai httpx", "openai requests", "anthropic boto3"]
    python(project, servers, prompts)
    run_live_and_frozen(project, servers, prompts)


def test_aiohttp_is_named_and_then_works_through_a_variable(project, servers):
    python(project, servers, ["openai aiohttp"])
    unseen = project.run(env={"MODEL_KEY": KEY}, pipes=True)
    assert "the service orders saw no call in this run" in unseen.out
    assert unseen.statuses == {"openai aiohttp": "fail"}
    servers[1].requests.clear()
    python(project, servers, ["openai aiohttp"], urlEnv="ORDERS_URL")
    run_live_and_frozen(project, servers, ["openai aiohttp"])


def test_node_24(project, servers):
    with_node_packages(project, "written_in.js")
    serve = {"command": f"{node_24()} written_in.js"}
    write_suite(project, servers, "written_in.js", ENDPOINT, NODE_SDKS, {}, serve=serve)
    run_live_and_frozen(project, servers, NODE_SDKS)


def test_a_node_that_ignores_the_proxy_works_through_variables(project, servers):
    with_node_packages(project, "written_in.js")
    # Without the switch, any version does as Node 20 does.
    serve = {"command": "MODEL_URL=$HEYLLM_TAP_URL env -u NODE_USE_ENV_PROXY node written_in.js"}
    service = {"urlEnv": "ORDERS_URL"}
    write_suite(project, servers, "written_in.js", ENDPOINT, ["openai"], service, serve=serve)
    run_live_and_frozen(project, servers, ["openai"])


def test_a_node_that_does_not_trust_the_tap_is_told_its_variable(project, servers):
    with_node_packages(project, "written_in.js")
    serve = {"command": f"NODE_EXTRA_CA_CERTS=ca.pem {node_24()} written_in.js"}
    write_suite(project, servers, "written_in.js", ENDPOINT, ["openai"], {}, serve=serve)
    ran = project.run(env={"MODEL_KEY": KEY}, pipes=True)
    assert ran.statuses == {"openai": "unverified"}
    assert "Node from NODE_EXTRA_CA_CERTS" in ran.says("openai")
