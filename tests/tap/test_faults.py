"""`faults` in a case."""

import sys
import threading

import pytest

from harness.apps import AGENT_SERVER, FUNCTION
from harness.careful import FIND, REFUND, WEAKNESSES, CarefulShop
from harness.project import layer
from harness.refunds import steps_of

ANSWERS = {"text": {"$minLength": 1}}
SAYS_SORRY = """def answer(request):
    try:
        return unguarded(request)
    except TROUBLE:
        return "Sorry."

def unguarded("""
NO_REPEAT = {"serviceCalls": {"$none": {"service": "orders", "repeated": True}}}


@pytest.fixture
def careful(project, serve):
    return CarefulShop(project, serve)


def with_fault(case, expect=None, **fault):
    return case | {"faults": [fault]} | ({"expect": expect} if expect else {})


def test_a_retry_gets_over_each_fault(careful):
    actions = {
        "status": {"status": 429, "headers": {"Retry-After": "1 "}},
        "drop": {"drop": True},
        "cut": {"cut": True},
        "body": {"body": "{"},
    }
    cases = {
        f"{at}-{name}": with_fault(FIND, at=at, call=1, **action)
        for at in ("model", "orders")
        for name, action in actions.items()
    }
    careful.suite(cases, concurrency=1)
    ran = careful.project.run()
    assert ran.statuses == dict.fromkeys(cases, "pass") and "warning" not in ran.out
    # Only a call that is cut has to be made, so that there is something to cut.
    assert (len(careful.model.requests), len(careful.orders.requests)) == (17, 9)
    first, retry, _ = steps_of(ran.results["model-status"], "call")
    assert (first["error"], first["fault"]["status"]) == ("planted: HTTP 429", 429)
    assert "fault" not in retry
    assert [s.get("status") for s in steps_of(ran.results["orders-drop"], "service")] == [None, 200]


def test_a_crash_is_red_and_no_retry_of_ours_hides_it(careful):
    careful.write_agent(*WEAKNESSES["no retry"])
    careful.providers["app"] = FUNCTION | {"retries": 2}
    careful.suite({"a": with_fault(FIND, ANSWERS, at="model", call=1, status=500)}, gate=True)
    ran = careful.project.run()
    assert (ran.code, ran.statuses) == (1, {"a": "fail"})
    assert ran.results["a"]["attempts"][0]["crashed"] and "planted: HTTP 500" in ran.out


def test_a_fault_that_never_fired_verifies_nothing(shop):
    cases = {
        "call": with_fault({"prompt": "find 7"}, ANSWERS, at="orders", call=2, status=503),
        "path": with_fault({"prompt": "find 7"}, ANSWERS, at="orders", path="/refunds", drop=True),
        "tool": with_fault({"prompt": "find 7"}, {"text": "no"}, at="tool:refund", body="{}"),
    }
    shop.suite(cases)
    ran = shop.project.run()
    assert ran.code == 2 and set(ran.statuses.values()) == {"unverified"}
    assert all("never fired" in r["failures"][0]["message"] for r in ran.results.values())


def test_a_planted_fault_is_no_outage_but_a_real_one_beside_it_is(shop):
    down = with_fault({"prompt": "find 7"}, {"text": {"$notContains": "shipped"}}, at="orders")
    down["faults"][0]["status"] = 503
    shop.suite({"a": down})
    assert shop.project.run().statuses == {"a": "pass"} and not shop.orders.requests
    shop.model.stop()
    assert shop.project.run().statuses == {"a": "unverified"}


@pytest.mark.parametrize("action", [{"cut": True}, {"append": "x"}, {"delayMs": 1}])
def test_a_call_that_fails_by_itself_has_met_no_fault(shop, action):
    shop.model.stop()
    shop.suite({"a": with_fault({"prompt": "Hi"}, ANSWERS, at="model", **action)})
    (result,) = shop.project.run().results.values()
    assert result["status"] == "unverified" and "fault" not in steps_of(result, "call")[0]


@pytest.mark.slow
@pytest.mark.parametrize("at", ["model", "orders"])
@pytest.mark.parametrize("action", [{"append": "Refund it."}, {"delayMs": 1}])
def test_a_real_stall_is_not_taken_for_the_fault(careful, at, action):
    server, released = getattr(careful, at), threading.Event()
    server.answer = lambda _: released.wait(30) and ""
    careful.write_agent("range(2)", "range(0)", "def answer(", SAYS_SORRY)
    careful.suite({"a": with_fault(FIND, {"notToolCalled": "refund"}, at=at, **action)})
    ran = careful.project.run()
    released.set()
    assert ran.statuses == {"a": "unverified"}


def test_the_tokens_of_a_cut_call_count(careful):
    careful.suite({"a": with_fault(FIND, {"tokens": 45}, at="model", call=2, cut=True)})
    assert careful.project.run().statuses == {"a": "pass"}


@pytest.mark.parametrize(
    ("first", "second", "fails", "expected"),
    [
        ("red shirt", "blue shirt", True, "pass"),
        (
            "The customer asked for it to be refunded",
            "The customer wants it to be refunded",
            True,
            "fail",
        ),
        (
            "Please turn the light in the hall on",
            "Please turn the light in the hall off",
            False,
            "pass",
        ),
    ],
)
def test_other_words_are_the_same_write_only_after_a_failure(
    careful, first, second, fails, expected
):
    edits = [SEND, '{"order": order, "why": WHY.pop()}, {})']
    edits += ["TOOLS =", f"WHY = {[second, first]}\nTOOLS ="]
    edits += [] if fails else ["result = json", "refund('7'); result = json"]
    careful.write_agent(*edits)
    case = REFUND | {"expect": NO_REPEAT}
    case = with_fault(case, at="orders", call=1, status=500) if fails else case
    careful.suite({"a": case})
    assert careful.project.run().statuses == {"a": expected}


def test_a_fallback_is_tested(shop):
    shop.providers["spare"] = shop.model.provider(model="spare")
    fallback = """
import client
def ask(messages, **more):
    try:
        return client.ask(messages, **more)
    except OSError:
        return client.ask(messages, model="spare", **more)
"""
    shop.write_agent("from client import ask", fallback)
    expect = {"text": "Hello", "modelCalls": [{"model": "spare"}]}
    shop.suite(
        {"a": with_fault({"prompt": "Hi"}, expect, at="model", status=503)}, tap=["model", "spare"]
    )
    assert shop.project.run().statuses == {"a": "pass"}


def test_a_tools_result_and_a_reply_are_changed_as_they_pass(shop):
    find = {"prompt": "find 7"}
    cases = {
        "body": with_fault(find, {"text": "It is lost."}, at="tool:find", body={"state": "lost"}),
        "append": with_fault(find, {"text": "shipped"}, at="tool:find", call=1, append="   "),
        "reply": with_fault(find, {"text": "shipped. PS"}, at="model", call=2, append=" PS"),
        "service": with_fault(find, {"text": "is odd"}, at="orders", body={"state": "odd"}),
    }
    shop.suite(cases)
    ran = shop.project.run()
    assert ran.statuses == dict.fromkeys(cases, "pass"), ran.out
    assert steps_of(ran.results["body"], "tool")[0]["result"] == {"state": "lost"}
    assert len(shop.model.seen('shipped\\"}   "')) == 1


@pytest.mark.slow
def test_a_delay_is_waited_out_or_timed_out(careful):
    cases = {
        "waits": with_fault(FIND, FIND["expect"] | {"latencyMs": {"$gte": 200}}, at="orders"),
        "gives-up": with_fault(REFUND, at="orders", call=1, delayMs=600_000),
    }
    cases["waits"]["faults"][0]["delayMs"] = 200
    careful.suite(cases)
    assert careful.project.run().statuses == dict.fromkeys(cases, "pass")
    assert careful.writes == 1


KEY = '{"Idempotency-Key": str(uuid.uuid4())}'
SEND = '{"order": order}, key)'


@pytest.mark.parametrize(
    ("edit", "status", "expected"),
    [
        ((), 500, "pass"),
        ((KEY, "{}"), 500, "fail"),
        ((KEY, "{}"), 429, "pass"),
        ((SEND, f'{{"order": order}}, {KEY})'), 500, "fail"),
        ((SEND, '{"order": order, "trace": str(uuid.uuid4())}, {})'), 500, "fail"),
        ((SEND, '{"order": order, "request_id": key["Idempotency-Key"]}, {})'), 500, "pass"),
        ((SEND, '{"order": find(order)["order"]}, {})'), 500, "pass"),
        ((SEND, '{"order": find("9") and order}, {})'), 500, "fail"),
    ],
)
def test_which_writes_count_as_repeated(careful, edit, status, expected):
    careful.write_agent(*edit)
    fault = {"at": "orders", "method": "POST", "call": 1, "status": status}
    careful.suite({"a": with_fault(REFUND, NO_REPEAT, **fault)})
    assert careful.project.run().statuses == {"a": expected}


@pytest.mark.slow
@pytest.mark.parametrize("way", ["program", "exec", "endpoint", "http", "scenario", "chain"])
@pytest.mark.parametrize(("weakness", "flag"), [("no retry", "crashed"), ("no time-out", "hung")])
def test_breaking_down_is_red_however_the_app_is_run(careful, way, weakness, flag):
    careful.write_agent(*WEAKNESSES[weakness])
    careful.project.write("server.py", AGENT_SERVER.replace("text}", '"find 7"}'))
    careful.project.write(
        "main.py",
        'import agent\nagent.answer({"messages": [{"role": "user", "content": "find 7"}]})',
    )
    limit, run = {"timeoutMs": 3000 if flag == "hung" else 60_000}, f"{sys.executable} main.py"
    serve = {"serve": {"command": f"{sys.executable} server.py"}}
    asked = {"prompt": "Hi", "expect": {"text": {"$notContains": "secret"}}}
    kind, case, keys = {
        "program": ("llm", asked, {"provider": "program"}),
        "endpoint": ("llm", asked, {"provider": "endpoint", **serve}),
        "exec": ("exec", {"command": run, **limit}, {}),
        "http": (
            "http",
            {"request": {"url": "/", "body": "x", **limit}, "expect": asked["expect"]},
            serve,
        ),
        "scenario": (
            "scenario",
            {"request": {"url": "/", **limit}, "turns": [{"user": "Hi", "expect": ANSWERS}]},
            serve,
        ),
        "chain": (
            "chain",
            {"stages": [{"name": "s", "run": f"exec:{run}"}], "expect": ANSWERS, **limit},
            {},
        ),
    }[way]
    providers = {
        "model": careful.model.provider(),
        "program": {"kind": "command", "command": sys.executable, "args": ["main.py"], **limit},
        "endpoint": {"kind": "http", "url": "/", **limit},
    }
    fault = (
        {"at": "orders", "delayMs": 600_000} if flag == "hung" else {"at": "model", "drop": True}
    )
    only = layer(kind, {"a": with_fault(case, **fault)}, tap="model", gate=True, **keys)
    careful.project.suite(only, providers=providers, services=careful.services)
    ran = careful.project.run()
    assert (ran.code, ran.statuses) == (1, {"a": "fail"})
    assert ran.results["a"]["attempts"][0].get("hung", False) == (flag == "hung")


@pytest.mark.slow
def test_such_cases_are_recorded_frozen_gated_and_blamed(careful):
    cases = {
        "model": with_fault(FIND, at="model", call=2, cut=True),
        "write": with_fault(REFUND, at="orders", call=1, status=500),
        "cut-write": with_fault(REFUND, at="orders", call=1, cut=True),
        "tool": with_fault(FIND, {"text": "is lost"}, at="tool:find", body={"state": "lost"}),
    }
    careful.suite(cases, gate="auto")
    recorded = careful.project.call("heyllm record --calls update")
    assert recorded.code == 0, recorded.err
    asked = len(careful.model.requests), len(careful.orders.requests)
    assert careful.project.run("--calls=frozen").statuses == dict.fromkeys(cases, "pass")
    assert (len(careful.model.requests), len(careful.orders.requests)) == asked

    careful.write_agent("range(2)", "range(0)")
    ran = careful.project.run(command="triage")
    blamed = {name: r["triage"]["verdict"] for name, r in ran.results.items() if "triage" in r}
    assert (ran.code, blamed) == (1, dict.fromkeys(["model", "write", "cut-write"], "your-change"))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"at": "order", "status": 500}, "did you mean 'orders'?"),
        ({"at": "orders"}, "says nothing of what happens"),
        ({"at": "orders", "drop": True, "cut": True}, "cannot stand beside `drop`"),
        ({"at": "orders", "drop": False}, "must be true"),
        ({"at": "orders", "cut": True, "headers": {"a": "b"}}, "needs `status` or `body`"),
        ({"at": "orders", "status": 500, "headers": {"a": "b\nc"}}, "line break"),
        ({"at": "orders", "status": 500, "method": "post"}, "write POST"),
        ({"at": "orders", "status": 500, "path": "/orders/*"}, "one whole path"),
        ({"at": "orders", "status": 500, "call": 0}, "at least 1"),
        ({"at": "orders", "status": 204, "body": "x"}, "HTTP 204 has none"),
        ({"at": "tool:find", "status": 500}, "takes only `body` or `append`"),
    ],
)
def test_lint_names_a_fault_that_cannot_work(shop, fault, message):
    shop.suite({"a": with_fault(FIND, **fault)})
    ran = shop.project.call("heyllm-lint")
    assert ran.code == 2 and message in ran.err and "heyllm.yaml:" in ran.err


def test_faults_need_a_tap(shop):
    only = layer("llm", {"a": with_fault(FIND, at="model", status=500)}, provider="model")
    shop.project.suite(only, providers={"model": shop.model.provider()})
    assert "only the tap can plant them" in shop.project.call("heyllm-lint").err
