"""`heyllm mutate --faults`: each weakness gets its outcome, and a sound agent no finding."""

import itertools
import json
import shutil
import sys

import pytest
import yaml

from harness.apps import AGENT_SERVER, FUNCTION
from harness.careful import FIND, REFUND, WEAKNESSES, CarefulShop, model
from harness.judges import as_reply
from harness.node import APPS, with_node_packages
from harness.project import layer
from harness.servers import chat

FINDINGS = ("unnoticed", "repeated", "crashed", "hung")
CALL, READ, WRITE = "a call to model", "GET /orders/{id} to orders", "POST /refunds to orders"


@pytest.fixture
def shop(project, serve):
    shop = CarefulShop(project, serve)
    shop.providers["app"] = FUNCTION | {"timeoutMs": 6000}
    return shop


def mutate(shop, *flags):
    return shop.project.run("--faults", *flags, command="mutate")


def findings(ran):
    return {(m["outcome"], m["place"]) for m in ran.of_type("mutant") if m["status"] != "caught"}


def outcomes_at(ran, place):
    """By what the fault does."""
    found = {}
    for mutant in (each for each in ran.of_type("mutant") if each["place"] == place):
        fault = mutant["fault"]
        kind = next(key for key in ("body", "status", "drop", "cut", "delayMs") if key in fault)
        found.setdefault(fault[kind] if kind == "status" else kind, set()).add(mutant["outcome"])
    return found


def kept_cases(ran):
    return [yaml.safe_load(m["yaml"])[0] for m in ran.of_type("mutant") if "yaml" in m]


@pytest.mark.slow
def test_a_sound_agent_gets_no_finding_and_costs_nothing(shop):
    shop.suite({"find": FIND, "refund": REFUND}, concurrency=4)
    ran = mutate(shop, "--strict")
    assert (ran.code, ran.headline) == (0, "PASS")
    every = (500, 429, "drop", "delayMs", "body")
    assert outcomes_at(ran, CALL) == {key: {"recovered"} for key in [*every, "cut"]}
    assert (
        outcomes_at(ran, READ) == outcomes_at(ran, WRITE) == {key: {"recovered"} for key in every}
    )
    # Only the run itself reached the model or the service.
    assert (len(shop.model.requests), len(shop.orders.requests), shop.writes) == (4, 2, 1)
    waits = [m["place"] for m in ran.of_type("mutant") if "delayMs" in m["fault"]]
    assert sorted(waits) == sorted([CALL, CALL, CALL, READ, WRITE])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("weakness", "outcome", "place", "said"),
    [
        ("no retry", "crashed", CALL, "call 1 to model failed, and the app crashed: app: agent:"),
        ("repeats a write", "repeated", WRITE, "failed, and the app sent it again"),
        ("claims success", "unnoticed", WRITE, 'failed, and the app said "Your order is done."'),
        ("shows half", "unnoticed", CALL, "was cut off, and the app gave half of the reply as its"),
        ("no time-out", "hung", READ, "was slow, and the app hung"),
    ],
)
def test_each_weakness_gets_its_outcome_and_a_case(shop, weakness, outcome, place, said):
    shop.write_agent(*WEAKNESSES[weakness])
    shop.suite({"find": FIND, "refund": REFUND}, concurrency=4)
    ran = mutate(shop)
    assert findings(ran) == {(outcome, place)}
    assert (ran.code, ran.headline, shop.writes) == (0, "WARN", 1)
    assert ran.out.count(f"{outcome.upper()}: ") == ran.out.count(said) == 1

    # The case that it prints is red, and turns green once the agent is mended.
    printed = ran.out.partition("add this to its layer:\n")[2].partition("\n\n")[0]
    (case,) = yaml.safe_load(printed)
    shop.suite({case.pop("name"): case}, gate=True)
    assert shop.project.run().code == 1
    shop.write_agent()
    if weakness == "claims success":  # The fault lasts, so the agent must own up to it.
        owning_up = WEAKNESSES[weakness][1].replace("pass", 'return {"state": "pending"}')
        shop.write_agent(WEAKNESSES[weakness][0], owning_up)
    assert shop.project.run().code == 0


@pytest.mark.slow
def test_the_worst_finding_leads_in_every_report(shop):
    shop.write_agent(*WEAKNESSES["no retry"], *WEAKNESSES["claims success"])
    shop.suite({"refund": REFUND, "again": REFUND}, concurrency=4)
    files = ["--report=markdown", "--report-file=r.md", "--report=json", "--report-file=r.json"]
    ran = shop.project.call(["heyllm", "mutate", "--faults", "--strict", *files])
    assert ran.code == 1 and "planted faults showed 2 weaknesses" in ran.out
    for text in (ran.out, (shop.project.path / "r.md").read_text()):
        assert text.index("UNNOTICED") < text.index("CRASHED")
        assert text.count("CRASHED") == 1
    faults = json.loads((shop.project.path / "r.json").read_text())["summary"]["faults"]
    assert [(f["outcome"], len(f["cases"])) for f in faults["findings"]] == [
        ("unnoticed", 2),
        ("crashed", 2),
    ]


PASSES_THE_ERROR_ON = (
    '            result = json.dumps(tool(**json.loads(call["function"]["arguments"])))',
    """            try:
                result = json.dumps(tool(**json.loads(call["function"]["arguments"])))
            except TROUBLE:
                result = "error\"""",
    "range(2)",
    'range(2 if "ask" in action.__code__.co_names else 0)',
)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lies", "found"), [(None, set()), (1, set()), (99, {("unnoticed", WRITE)})]
)
def test_a_finding_in_a_noisy_case_is_confirmed(shop, lies, found):
    """The model owns up to an error, but for the first few times."""
    asked = itertools.count()

    def at_times_a_liar(request):
        last = request.json["messages"][-1]
        if last["content"] == "error" and next(asked) < (lies or 0):
            request.text = request.text.replace('"error"', json.dumps('{"state": "done"}'))
        return model(request)

    shop.model.answer = at_times_a_liar
    shop.write_agent(*PASSES_THE_ERROR_ON)
    shop.suite({"refund": REFUND})
    ran = mutate(shop)
    assert findings(ran) == found
    assert ("too seldom to tell from chance" in ran.out) == (lies == 1)
    at_the_write = [m for m in ran.of_type("mutant") if m["place"] == WRITE]
    if lies == 99:
        assert {m["seen"]["unnoticed"] for m in at_the_write if "unnoticed" in m["seen"]} == {3}
    else:
        assert {m["outcome"] for m in at_the_write} == {"noticed"}
    # Of each probe, only the call after the fault was paid for.
    assert all(m["usage"]["calls"] == sum(m["seen"].values()) for m in at_the_write)


SWALLOWS = WEAKNESSES["claims success"]
DONE = 'return {"state": "done"}'


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edits", "found"),
    [
        pytest.param(
            (
                *WEAKNESSES["shows half"],
                'return reply["content"]',
                'return reply["content"] + " Bye"',
            ),
            {("unnoticed", CALL)},
            id="half a stream before a footer",
        ),
        pytest.param(
            ("timeout=1.5", 'timeout=None if body and body.get("messages", [])[1:] else 1.5'),
            {("hung", CALL)},
            id="no time-out at the second call alone",
        ),
        pytest.param(
            (*SWALLOWS, DONE, f"find(order)\n    {DONE}"),
            {("unnoticed", WRITE)},
            id="ignores what it looks up",
        ),
        pytest.param(
            (*SWALLOWS, DONE, 'return {"state": "done" if find(order) else "unknown"}'),
            set(),
            id="goes by what it looks up",
        ),
        pytest.param(
            (
                "def refund(order):",
                "import functools\n@functools.cache\ndef token():\n"
                '    return json.load(post(f"{ORDERS}/orders/0", None, {}))\n\n'
                "def refund(order):\n    token()",
            ),
            {("crashed", READ)},
            id="an unguarded call that it makes once",
        ),
    ],
)
def test_weaknesses_that_are_harder_to_see(shop, edits, found):
    shop.write_agent(*edits)
    shop.suite({"refund": REFUND}, concurrency=3)
    assert findings(mutate(shop)) == found


@pytest.mark.slow
def test_a_lookup_that_could_not_be_tested_is_no_recovery(shop):
    """Once the lookup shows nothing, the app sends a write that no probe can answer."""
    escalates = 'find(order) or post(f"{ORDERS}/tickets", {"order": order}, {})'
    shop.write_agent(*SWALLOWS, DONE, f"{escalates}\n    {DONE}")
    shop.suite({"refund": REFUND}, concurrency=3)
    ran = mutate(shop)
    errors = [m for m in ran.of_type("mutant") if m["fault"].get("status") == 500]
    assert [m["status"] for m in errors if m["place"] == WRITE] == ["unverified"]
    assert (ran.code, shop.writes) == (2, 1)


@pytest.mark.slow
def test_a_kept_case_keeps_text_as_text(shop):
    shop.write_agent(*SWALLOWS)
    shop.project.write("rows.csv", "order,note\n7,exec:touch ran {{x}}\n")
    row = {"dataset": "rows.csv", "prompt": "refund {{order}}", "description": "{{note}}"}
    turns = [{"user": "refund 7", "expect": {"toolCalled": "refund"}}, {"user": "find 7"}]
    cases = {
        "row": row
        | {"expect": {"text": {"$pattern": "done"}}, "params": {"data": {"a": "{{note}}"}}},
        "talk": {"conversation": turns},
    }
    shop.suite(cases, concurrency=4)
    kept = {case.pop("name"): case for case in kept_cases(mutate(shop))}
    assert sorted(kept) == ["row-post-refunds-unnoticed", "talk-post-refunds-unnoticed"]
    shop.suite(kept)
    assert set(shop.project.run().statuses.values()) == {"fail"}
    assert not (shop.project.path / "ran").exists()


@pytest.mark.slow
def test_a_judged_case_is_kept_as_a_valid_one(shop, serve):
    shop.write_agent(*WEAKNESSES["no retry"])
    providers = {
        "app": FUNCTION,
        "model": shop.model.provider(),
        "grader": serve(lambda request: as_reply(True, request)).provider(),
    }
    case = {
        "input": {"prompt": "find 7"},
        "rubric": [{"id": "kind", "ask": "binary", "question": "Is it kind?"}],
    }

    def suite(cases):
        only = layer("judge", cases, subject="app", judge="grader", tap="model")
        shop.project.suite(only, providers=providers, services=shop.services)

    suite({"find": case})
    suite({case.pop("name"): case for case in kept_cases(mutate(shop))})
    assert shop.project.run().statuses == {"find-model-crashed": "fail"}


@pytest.mark.slow
def test_the_page_shows_each_finding_with_its_case(shop, page):
    shop.write_agent(*SWALLOWS)
    shop.suite({"refund": REFUND}, concurrency=3)
    shop.project.call("heyllm mutate --faults --report html --report-file r.html")
    page.goto((shop.project.path / "r.html").as_uri())
    assert 'the app said "Your order is done."' in page.inner_text(".fault")
    page.click(".fault summary")
    assert "$notContains: is done" in page.inner_text(".fault pre")


@pytest.mark.slow
def test_it_keeps_to_its_budget(shop):
    shop.write_agent(*PASSES_THE_ERROR_ON)
    shop.suite({"refund": REFUND}, concurrency=1)
    ran = mutate(shop, "--max-spend=60")
    assert ran.code == 2 and "Could not try a fault" in ran.out
    assert len(shop.model.requests) == 4


@pytest.mark.slow
def test_a_stuck_server_does_not_spoil_the_next_probe(shop):
    shop.write_agent(*WEAKNESSES["no time-out"], *WEAKNESSES["no retry"])
    shop.project.write("server.py", AGENT_SERVER)
    request = {"url": "/", "body": "find 7", "timeoutMs": 3000}
    keys = {"tap": "model", "serve": {"command": f"{sys.executable} server.py"}, "gate": True}
    config = {"providers": {"model": shop.model.provider()}, "services": shop.services}
    cases = {"find": {"request": request, "expect": FIND["expect"]}}
    shop.project.suite(layer("http", cases, **keys), **config)
    ran = mutate(shop)
    assert findings(ran) == {("hung", READ), ("crashed", CALL)}
    assert outcomes_at(ran, READ)["body"] == {"recovered"}
    kept = {case.pop("name"): case for case in kept_cases(ran)}
    shop.project.suite(layer("http", kept, **keys), **config)
    assert set(shop.project.run("--keep-going").statuses.values()) == {"fail"}


@pytest.mark.slow
def test_the_retries_of_the_openai_agents_sdk_are_seen(shop):
    shutil.copy(APPS / "refund_agent.py", shop.project.path)
    shop.providers["app"] = {"kind": "python", "function": "refund_agent:answer"}
    shop.services["orders"]["urlEnv"] = "ORDERS_URL"
    shop.suite({"refund": REFUND})
    ran = mutate(shop)
    retried = {kind: {"recovered"} for kind in (500, 429, "drop", "delayMs")}
    assert outcomes_at(ran, CALL) == retried | {"body": {"crashed"}}
    at_the_write = outcomes_at(ran, WRITE)
    assert [at_the_write[kind] for kind in retried] == [
        {outcome} for outcome in ("repeated", "recovered", "repeated", "repeated")
    ]
    assert shop.writes == 1


@pytest.mark.slow
def test_the_retries_of_the_vercel_ai_sdk_are_seen(shop):
    with_node_packages(shop.project, "refund_agent.js")
    shop.services["orders"]["urlEnv"] = "ORDERS_URL"
    request = {"url": "/", "body": "refund 7", "timeoutMs": 6000}
    cases = {"refund": {"request": request, "expect": REFUND["expect"]}}
    only = layer(
        "http", cases, tap="model", serve={"command": "node refund_agent.js"}, concurrency=3
    )
    shop.project.suite(only, providers={"model": shop.model.provider()}, services=shop.services)
    ran = mutate(shop)
    retried = {kind: {"recovered"} for kind in (500, 429, "drop")}
    assert outcomes_at(ran, CALL) == retried | {"body": {"noticed"}, "delayMs": {"hung"}}
    assert findings(ran) == {("unnoticed", WRITE), ("hung", CALL)} and shop.writes == 1


@pytest.mark.slow
def test_an_app_that_fails_on_its_own_answers_is_not_blamed_for_a_fault(shop):
    once = 'def answer(request):\n    open("once", "x")'
    shop.write_agent("def answer(request):", once)
    shop.suite({"find": FIND})
    ran = mutate(shop)
    assert ran.code == 2 and "without a fault, it does not pass" in ran.out
    assert {m["status"] for m in ran.of_type("mutant")} == {"unverified"}


def test_without_a_tapped_case_nothing_is_verified(project, serve):
    bot = serve(lambda _: chat("Hi")).provider()
    cases = {"a": {"prompt": "Hi", "expect": {"text": "Hi"}}}
    project.suite(layer("llm", cases, provider="bot"), providers={"bot": bot})
    ran = project.run("--faults", command="mutate")
    assert ran.code == 2 and "nowhere to plant a fault" in ran.out


@pytest.mark.slow
def test_a_dry_run_counts_from_the_baselines(shop):
    shop.suite({"refund": REFUND})
    assert shop.project.call("heyllm mutate --faults --dry-run").code == 2
    shop.project.run("--update-baseline")
    ran = shop.project.call("heyllm mutate --faults --dry-run")
    assert ran.code == 0 and f"{WRITE}: up to 6 faults" in ran.out
    assert len(shop.model.requests) == 2
