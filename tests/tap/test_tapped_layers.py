"""An app behind the tap: what is seen of it, and what is never taken for a pass."""

import json
import os
import signal
import sys
import time

import pytest

from harness.apps import KEY, order_model, write_agent
from harness.project import layer
from harness.servers import Reset, Response, chat, echo
from harness.streams import sse
from harness.system import free_port, is_running, need, pid_in, wait_until
from harness.tapped import ASKED, LAYERS, POSTED, PROVIDERS, SAFE, SERVE, function, suite, tapped


def test_every_way_to_run_an_app_shows_its_calls_and_never_gets_the_key(project, serve):
    server = serve(order_model)
    write_agent(
        project, "import json\n", f"import json, os\nassert {KEY!r} not in str(os.environ)\n"
    )
    layers = [
        layer(kind, {name: case}, name, tap="model", **keys)
        for name, (kind, case, keys) in LAYERS.items()
    ]
    suite(project, server, *layers, apiKeyEnv="OPENAI_API_KEY")
    ran = project.run(
        "--update-baseline", "--calls", "update", env={"OPENAI_API_KEY": KEY}, pipes=True
    )
    assert ran.statuses == dict.fromkeys(LAYERS, "pass"), ran.out
    assert {request.headers["authorization"] for request in server.requests} == {f"Bearer {KEY}"}
    assert {result["usage"]["calls"] for result in ran.results.values()} == {2}
    steps = ran.results["serve"]["attempts"][0]["steps"]
    assert [(step["type"], step["turn"]) for step in steps] == [
        ("call", 1),
        ("tool", 1),
        ("call", 1),
        ("http", 1),
    ]
    kept = "".join(path.read_text("latin-1") for path in project.path.glob(".heyllm/**/*.*"))
    assert KEY not in ran.stream + kept
    assert "Bearer" not in ran.stream + kept


@pytest.mark.slow
def test_at_concurrency_8_each_of_200_cases_sees_only_its_own_calls(project, serve):
    write_agent(project)
    project.write("rows.csv", "order\n" + "".join(f"order-{n}\n" for n in range(200)))
    own = {"messages": {"$some": {"role": "user", "content": {"$eq": "{{order}}"}}}}
    expect = {"modelCalls": [own, own], "toolCalls": [{"result": {"order": "{{order}}"}}]}
    case = {"dataset": "rows.csv", "prompt": "{{order}}", "expect": expect}
    suite(project, serve(order_model), tapped({"a": case}, concurrency=8))
    assert project.call("heyllm run").out.endswith("PASS: 200 passed\n")


FALLS_BACK = """
try:
    with post("/chat/completions", {"model": "m", "messages": said, "stream": True}) as reply:
        reply.read()
except Exception:
    pass
return "Sorry, try later."
"""


def cut_stream():
    yield sse({"choices": [{"delta": {"content": "Hel"}}]})


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (lambda _: Response("down", 503), "call 1 to model: HTTP 503"),
        (lambda _: Reset, "call 1 to model: POST"),
        (lambda _: Response(cut_stream()), "the stream was truncated"),
        (lambda _: chat("It is", "length"), "last reply to the app was truncated"),
    ],
)
def test_a_fallback_does_not_cover_for_the_provider(project, serve, answer, said):
    function(project, FALLS_BACK)
    suite(project, serve(answer), tapped({"a": SAFE}))
    ran = project.run()
    assert (ran.statuses, said in ran.says("a")) == ({"a": "unverified"}, True), ran.says("a")


def test_a_call_that_the_app_retried_with_success_was_answered(project, serve):
    function(project, "try:\n    ask(said)\nexcept OSError:\n    return ask(said)['content']")
    answers = iter([Response("busy", 429), chat("Hi")])
    case = {"prompt": "Hello", "expect": {"text": "Hi", "modelCalls": {"$length": 1}}}
    suite(project, serve(lambda _: next(answers)), tapped({"a": case}))
    assert project.run().statuses == {"a": "pass"}


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("import socket\nsocket.setdefaulttimeout(0.1)" + FALLS_BACK, "call 1"),
        (
            "threading.Thread(target=ask, args=[said]).start()\ntime.sleep(0.1)\nreturn 'Hi'",
            "still waiting",
        ),
    ],
)
def test_an_app_that_does_not_wait_for_its_answer_verified_nothing(project, serve, body, said):
    function(project, body)
    suite(project, serve(lambda request: time.sleep(0.4) or echo(request)), tapped({"a": SAFE}))
    ran = project.run()
    assert (ran.statuses, said in ran.says("a")) == ({"a": "unverified"}, True), ran.says("a")


def test_an_app_that_goes_around_the_tap_is_unverified_unless_no_call_is_expected(project, serve):
    function(project, "return 'Canned.'")
    quiet = {"prompt": "Hello", "expect": {"text": "Canned", "modelCalls": {"$length": 0}}}
    suite(project, serve(echo), tapped({"around": SAFE, "quiet": quiet}))
    ran = project.run()
    assert ran.statuses == {"around": "unverified", "quiet": "pass"}
    assert "may be going around it" in ran.says("around")
    assert "cached" not in ran.out


def test_an_app_that_fails_without_a_call_has_its_own_failure_told_first(project, serve):
    function(project, "return 'Canned.'")
    suite(project, serve(echo), tapped({"a": {"prompt": "Hello", "expect": {"text": "Fresh"}}}))
    ran = project.run()
    assert ran.statuses == {"a": "unverified"}
    said = ran.says("a")
    assert said.index("Fresh") < said.index("may have stopped before it made one")


@pytest.mark.parametrize(
    ("path", "more", "expect", "said"),
    [
        ("/embeddings", "", {"toolCalls": {"$none": "refund"}}, "no call to a model came through"),
        (
            "/completions",
            "",
            {"modelCalls": {"$length": 0}},
            "cannot read the call to /completions",
        ),
        ("/api/chat", "ask(said)", {"tokens": {"$lt": 99}}, "cannot read the call to /api/chat"),
        ("/gone", "ask(said)", {"text": "Hi"}, "HTTP 404"),
    ],
)
def test_what_the_tap_cannot_read_verifies_nothing(project, serve, path, more, expect, said):
    def answer(request):
        if "messages" in request.json:
            return echo(request)
        return Response({"error": "no such model"}, 404) if "gone" in request.path else {}

    posts = f"try:\n    post({path!r}, dict(prompt='x')).read()\nexcept OSError:\n    pass\n"
    function(project, f"{posts}{more}\nreturn 'Hi'")
    suite(project, serve(answer), tapped({"a": {"prompt": "Hello", "expect": expect}}))
    ran = project.run()
    assert (ran.statuses, said in ran.says("a")) == ({"a": "unverified"}, True), ran.says("a")


def test_an_error_that_quotes_the_real_key_does_not_hand_it_to_the_app(project, serve):
    function(
        project, "try:\n    ask(said)\nexcept OSError as e:\n    open('got', 'wb').write(e.read())"
    )
    server = serve(lambda request: Response({"error": request.headers["authorization"]}, 401))
    suite(project, server, tapped({"a": SAFE}), apiKeyEnv="OPENAI_API_KEY")
    project.run(env={"OPENAI_API_KEY": KEY})
    assert json.loads((project.path / "got").read_text())["error"].startswith("Bearer heyllm-")


def test_calls_count_towards_the_budget_and_keep_the_pace(project, serve):
    write_agent(project)
    server = serve(order_model)
    suite(project, server, tapped({"a": ASKED}))
    ran = project.run("--max-spend", "10")
    assert (ran.statuses, len(server.requests)) == ({"a": "unverified"}, 1)
    assert "--max-spend" in ran.says("a")
    times = []
    server.answer = lambda request: times.append(time.time()) or order_model(request)
    suite(project, server, tapped({"a": ASKED}), requestsPerMinute=200)
    project.run()
    assert times[1] - times[0] > 0.2


REFUSED = """
import http.client, os
def status(target, **headers):
    connection = http.client.HTTPConnection(os.environ["HEYLLM_TAP_URL"].removeprefix("http://"))
    headers = {"authorization": os.environ["OPENAI_API_KEY"], **headers}
    connection.request("POST", target, "{}", headers)
    return connection.getresponse().status
ask(said)
elsewhere = [status("/v1/x", host="shop.example"), status("/v1/../x"), status(OTHER)]
return json.dumps([*elsewhere, status("/v1/x", authorization="no")])
"""


def test_it_forwards_only_to_its_provider_and_only_with_this_runs_key(project, serve):
    server, other = serve(echo), serve(echo)
    function(project, REFUSED.replace("OTHER", repr(f"{other.url}/v1/x")))
    suite(project, server, tapped({"a": SAFE}), apiKeyEnv="MY_KEY")
    result = project.run(env={"MY_KEY": KEY}).results["a"]
    assert json.loads(result["attempts"][0]["text"]) == [403, 400, 407, 401]
    assert (result["status"], len(server.requests), other.requests) == ("unverified", 1, [])


def test_on_a_fixed_port_it_adds_no_key_and_keeps_the_apps_own_out_of_sight(project, serve):
    port = free_port()
    function(
        project, f"return post('/chat/completions', dict(model='m', messages=said), {KEY!r}).read()"
    )
    server = serve(
        lambda request: Response({"error": {"message": request.headers["authorization"]}}, 401)
    )
    tap = {"provider": "model", "port": port}
    suite(project, server, tapped({"a": SAFE, "b": SAFE}, tap=tap), apiKeyEnv="MY_KEY")
    ran = project.run("--concurrency", "4", env={"MY_KEY": "sk-ours-0123456789abcdef"}, pipes=True)
    assert [request.headers["authorization"] for request in server.requests] == [
        f"Bearer {KEY}"
    ] * 2
    assert "HTTP 401" in ran.says("a")
    assert KEY not in ran.stream + ran.out


def test_with_several_providers_each_format_and_model_finds_its_own(project, serve):
    function(
        project,
        "ask(said, model='small')\nask(said)\n"
        "post('/messages', dict(model='c', messages=said, max_tokens=9)).read()\nreturn 'Hi'",
    )
    large, small = serve(echo), serve(echo)
    claude = serve(
        lambda _: {"content": [{"type": "text", "text": "Hi"}], "stop_reason": "end_turn"}
    )
    models = {
        "large": large.provider(),
        "small": small.provider(model="small"),
        "claude": claude.provider("anthropic"),
    }
    project.suite(tapped({"a": SAFE}, tap=list(models)), providers=PROVIDERS | models)
    steps = project.run().results["a"]["attempts"][0]["steps"]
    assert [step.get("provider") for step in steps] == ["small", "large", "claude", None]
    assert [claude.requests[0].path, len(large.requests)] == ["/v1/messages", 1]


def test_a_tested_prompt_must_be_one_that_the_app_sent(project, serve):
    write_agent(project)
    project.write("same.md", "You help with orders.\nLook each order up.\nBe brief.\n")
    project.write("stale.md", "You help with orders.\nBe brief.\n")
    check = {"prompt": "A1", "expect": {"toolCalled": "find"}}
    cases = {name: check | {"system": f"file:{name}.md"} for name in ("same", "stale")}
    direct = layer("llm", cases, "direct", provider="model", inputs={"sentBy": "llm"})
    suite(project, serve(order_model), tapped({"a": ASKED}), direct)
    ran = project.run()
    assert ran.statuses == {"a": "pass", "same": "pass", "stale": "fail"}
    assert "\n-Look each order up.\n" in ran.says("stale")
    assert set(project.run("--only", "direct").statuses.values()) == {"unverified"}


def test_a_server_ends_with_its_children_and_needs_no_tap(project):
    project.write("index.html", "Hello")
    need("timeout")  # It starts a process group of its own.
    command = "timeout 99 sleep 99 & echo $! > child; "
    command += f"exec {sys.executable} -m http.server -b 127.0.0.1 $PORT"
    case = {"request": {"url": "/"}, "expect": {"text": "Hello"}}
    project.suite(layer("http", {"a": case, "b": case}, serve={"command": command}, concurrency=2))
    assert project.run(pipes=True).headline == "PASS"
    assert not is_running(int((project.path / "child").read_text()))


def test_a_server_in_a_group_of_its_own_does_not_outlive_a_kill(project):
    need("timeout")
    command = "timeout 99 sh -c 'echo $$ > pid; exec sleep 99'"
    case = {"request": {"url": "/"}, "expect": {"status": 200}}
    project.suite(layer("http", {"a": case}, serve={"command": command}))
    with project.start(["heyllm", "run"], start_new_session=True) as run:
        pid = pid_in(project.path / "pid")
        os.killpg(run.pid, signal.SIGKILL)
    wait_until(lambda: not is_running(pid))


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("echo no module; exit 3", "exited with 3"),
        ("echo no module; sleep 99", "was not ready after 300 ms"),
    ],
)
def test_a_server_that_is_never_ready_shows_its_last_output_once_tried(project, command, said):
    case = {"request": {"url": "/"}, "expect": {"status": 200}}
    settings = {"command": f"echo >> starts; {command}", "timeoutMs": 300}
    project.suite(layer("http", {"a": case, "b": case}, serve=settings))
    ran = project.run()
    assert set(ran.statuses.values()) == {"unverified"}
    assert said in ran.says("b")
    assert ("output:\nno module" in ran.says("b"), (project.path / "starts").read_text()) == (
        True,
        "\n",
    )


@pytest.mark.parametrize(
    ("written", "said"),
    [
        (tapped({"a": SAFE}, tap="modle"), "did you mean 'model'"),
        (tapped({"a": SAFE}, tap="function"), "name the model behind it"),
        (layer("llm", {"a": SAFE}, provider="model", tap="model"), "no case here runs an app"),
        (tapped({"a": SAFE}, tap={"provider": "model", "port": 1}, concurrency=2), "must be 1"),
        (layer("exec", {"a": LAYERS["exec"][1]}), "give the layer a `tap`"),
        (layer("http", {"a": POSTED}, tap="model", serve=SERVE, app="a:b"), "keep one"),
        (layer("http", {"a": POSTED}, tap="model", serve={"command": "x {{PORT}}"}), "write $PORT"),
        (tapped({"a": SAFE}, inputs={"sentBy": "llm"}), "no earlier layer with a `tap`"),
    ],
)
def test_what_lint_refuses(project, serve, written, said):
    suite(project, serve(echo), written)
    ran = project.call("heyllm validate")
    assert (ran.code, said in ran.err) == (2, True), ran.err
