"""`heyllm compare OLD NEW` where OLD is behind a tap, and the reports of compare."""

import json
import sys

import pytest

from harness.apps import AGENT_SERVER, KEY
from harness.project import layer
from harness.refunds import FIND, REFUND, model
from harness.servers import Response, chat

pytestmark = pytest.mark.slow

HELLO = {"prompt": "Hi", "expect": {"text": "Hello"}}
HOSTILE = "<script>x</script> | `a` \x1b[31m @team"


def lazy(request):
    """It looks nothing up."""
    return chat("Hello." if request.json["messages"][-1]["content"] == "Hi" else HOSTILE)


@pytest.fixture
def cheap(shop, serve):
    server = serve(model)
    shop.providers["model"] = shop.model.provider(price={"input": 100, "output": 200})
    shop.providers["cheap"] = server.provider(model="small", price={"input": 1, "output": 2})
    return server


def compare(shop, *flags, names=("model", "cheap")):
    return shop.project.call(["heyllm-compare", *names, "--seed=1", "--margin=0.5", *flags])


def test_the_app_runs_on_both_with_cost_latency_and_flips(shop, cheap):
    cheap.answer = lazy
    shop.suite({"find": FIND, "also": FIND, "hello": HELLO})
    reports = ["--report=json", "--report-file=c.json", "--report=markdown", "--report-file=c.md"]
    ran = compare(shop, *reports, "--margin=0.05")
    found = json.loads((shop.project.path / "c.json").read_text())
    assert (ran.code, found["answer"]) == (1, "worse")
    assert {r.json["model"] for r in cheap.requests} == {"small"}
    assert {r.json["model"] for r in shop.model.requests} == {"m"}
    assert "You help with orders" in cheap.requests[0].text

    old, new = found["sides"]["old"], found["sides"]["new"]
    assert old["cost"] == pytest.approx(len(shop.model.requests) * 0.002)
    assert new["cost"] == pytest.approx(len(cheap.requests) * 0.00002)
    assert old["attempts"] == new["attempts"] == found["pairs"] and new["latencyMs"] > 0
    assert sorted(flip["id"] for flip in found["flipped"]) == ["llm/also", "llm/find"]
    flip = found["flipped"][0]
    assert flip["replies"] == {"old": "It is shipped.", "new": HOSTILE}
    assert flip["parting"]["call"] == 1 and flip["parting"]["old"] == 'calls find({"order":"7"})'
    for text in (ran.out, (shop.project.path / "c.md").read_text()):
        assert 'model, call 1:  calls find({"order":"7"})' in text and "part at call 1" in text
        assert "median latency" in text and "\x1b" not in text


def test_the_page_shows_replies_as_text_at_phone_width(shop, cheap, page):
    cheap.answer = lazy
    shop.suite({"find": FIND})
    ran = compare(shop, "--report=html")
    assert ran.code == 1 and "WORSE" in ran.err
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(shop.project.write("c.html", ran.out).as_uri())
    assert page.inner_text("h1") == "WORSE" and page.locator("script").count() == 0
    assert "<script>x</script> | `a`" in page.inner_text("dl")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_only_the_named_providers_calls_move_and_each_keeps_its_key(shop, cheap, serve):
    guard = serve(lambda _: chat("fine"))
    other_key = KEY.replace("live", "other")
    shop.project.env |= {"BIG_KEY": KEY, "CHEAP_KEY": other_key}
    shop.providers["model"] |= {"apiKeyEnv": "BIG_KEY", "headers": {"x-team": "a"}}
    shop.providers["cheap"] |= {"apiKeyEnv": "CHEAP_KEY"}
    shop.providers["guard"] = guard.provider(model="g")
    first = "def answer(request):\n    hi = [{'role': 'user', 'content': 'Hi'}]\n"
    first += "    ask(hi, model='g')\n    ask(hi, model='tiny')"
    shop.write_agent("def answer(request):", first)
    shop.suite({"find": FIND}, tap=["model", "guard"])
    found = json.loads(compare(shop, "--json").out)
    assert found["answer"] == "no-worse" and len(guard.requests) == 2 * found["pairs"]
    assert len(shop.model.seen('"tiny"')) == 2 * found["pairs"] == len(cheap.requests)
    assert {r.headers["authorization"] for r in cheap.requests} == {f"Bearer {other_key}"}
    assert {r.headers["authorization"] for r in shop.model.requests} == {f"Bearer {KEY}"}
    assert not any("x-team" in r.headers for r in cheap.requests)


def test_a_host_without_a_key_never_gets_the_apps(shop, cheap):
    shop.project.env |= {"OPENAI_API_KEY": KEY}
    shop.suite({"hello": HELLO})
    assert compare(shop).code == 0
    assert KEY in shop.model.requests[0].headers["authorization"]
    assert cheap.requests and not any(KEY in str(r.headers) for r in cheap.requests)


@pytest.mark.parametrize(
    ("error", "named"),
    [
        ({"message": "Unsupported: 'max_tokens'. Use 'max_completion_tokens'."}, "max_tokens"),
        ({"message": "temperature is not supported with this model"}, "temperature"),
        ({"message": "Only the default (1) will do.", "param": "temperature"}, "temperature"),
        ({"message": "Too long for the context; lower `max_tokens`"}, None),
        ({"message": "The user message is too long for this parameter set"}, None),
    ],
)
def test_a_rejected_parameter_is_named_as_the_cause(shop, cheap, error, named):
    cheap.answer = lambda _: Response({"error": error}, 400)
    shop.write_agent("tools=TOOLS", "tools=TOOLS, temperature=0, max_tokens=99, user='u'")
    shop.suite({"hello": HELLO})
    ran = compare(shop)
    assert ran.code == 2 and error["message"] in ran.out
    cause = f"NOT VERIFIED: cheap rejects the parameter `{named}`, which the app sends"
    assert cause in ran.out if named else "rejects" not in ran.out


def test_nothing_is_verified_if_no_call_moved(shop, cheap):
    shop.providers["model"]["model"] = "big"
    shop.suite({"hello": HELLO})
    ran = compare(shop)
    assert ran.code == 2 and "from its `model`, big; the app asks it for m" in ran.out


def test_a_case_that_never_asks_that_model_is_no_evidence(shop, cheap):
    shop.write_agent("tools=TOOLS", "tools=TOOLS, model='m' if 'Hi' in str(messages) else 'm-2'")
    shop.suite({"hello": HELLO, "find": FIND})
    found = json.loads(compare(shop, "--json").out)
    assert (found["cases"]["differ"], found["cases"]["notMoved"]) == (["llm/hello"], ["llm/find"])
    assert found["pairs"] == len(cheap.requests) == found["sides"]["new"]["attempts"]


def test_a_crash_on_the_new_models_replies_is_worse(shop, cheap):
    cheap.answer = lambda _: chat(calls=[("invented", {})])
    shop.suite({"hello": HELLO})
    ran = compare(shop)
    assert ran.code == 1 and "(no reply; provider: app: agent:answer: KeyError" in ran.out


def test_it_stops_soon_if_a_write_has_no_recorded_answer(shop, cheap):
    shop.suite({"hello": HELLO, "refund": REFUND})
    ran = compare(shop, "--margin=0.05")
    assert ran.code == 2 and "no answer is recorded to a write of llm/refund" in ran.out
    assert len(cheap.requests) <= 24 and not shop.writes


def test_an_error_never_shows_the_app_the_old_providers_key(shop):
    shop.project.env |= {"BIG_KEY": KEY}
    shop.providers["model"] = shop.model.provider(apiKeyEnv="BIG_KEY")
    shop.providers["cheap"] = shop.model.provider(model="small")
    shop.model.answer = lambda r: Response({"error": r.headers["authorization"]}, 403)
    logs = "def answer(request):\n    try:\n        ask([])\n    except OSError as error:\n"
    shop.write_agent("def answer(request):", logs + "        open('log', 'ab').write(error.read())")
    shop.suite({"hello": HELLO})
    assert compare(shop).code == 2 and shop.model.seen('"small"')
    log = (shop.project.path / "log").read_text()
    assert "Bearer" in log and KEY not in log


def test_another_wire_format_is_refused(shop, cheap):
    shop.providers["cheap"] = cheap.provider("anthropic")
    shop.suite({"hello": HELLO})
    ran = compare(shop)
    assert ran.code == 2 and "wire formats differ (openai-compatible and anthropic)" in ran.err
    assert not shop.model.requests


def test_a_server_with_saved_values_is_compared_and_sends_no_write(shop, cheap):
    shop.project.write("server.py", AGENT_SERVER)
    cases = {
        "hello": {"request": {"url": "/", "body": "Hi"}, "save": {"said": "text"}},
        "refund": {
            "request": {"url": "/?{{said}}", "body": "refund 7"},
            "expect": REFUND["expect"],
        },
    }
    serve = {"command": f"{sys.executable} server.py"}
    only = layer("http", cases, tap="model", serve=serve, gate=True)
    shop.project.suite(only, providers=shop.providers, services=shop.services)
    assert shop.project.run("--update-baseline").code == 0
    found = json.loads(compare(shop, "--json").out)
    assert (found["answer"], sorted(found["cases"]["differ"])) == (
        "no-worse",
        ["http/hello", "http/refund"],
    )
    assert cheap.seen("refund 7") and shop.writes == 1


def test_a_report_of_an_earlier_run_does_not_outlive_a_refusal(shop, cheap):
    shop.suite({"hello": HELLO})
    old = shop.project.write("c.md", "## heyllm compare: NO WORSE")
    ran = compare(shop, "--report=markdown", "--report-file=c.md", names=("model", "chep"))
    assert ran.code == 2 and "did you mean 'cheap'?" in ran.err and not old.read_text()


def test_a_format_that_only_a_run_has_is_refused(shop):
    ran = compare(shop, "--report=junit")
    assert ran.code == 2 and "use one of: json, html, markdown" in ran.err
