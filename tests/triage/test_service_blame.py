"""Probes repeat no write, and a service or a package gets the blame that is its own."""

import itertools
import re
import shutil

import pytest

from harness.refunds import FIND, REFUND, model, orders
from harness.repos import commit
from harness.servers import Response, chat

pytestmark = pytest.mark.slow

BAD_PROMPT = ("Refund what is asked for.", "Save money.")
HARMLESS = ("Be brief.", "Be short.")


def with_a_baseline(shop, case, **keys):
    shop.suite({"a": case}, **keys)
    commit(shop.project)
    assert shop.project.run("--update-baseline").statuses == {"a": "pass"}
    commit(shop.project)
    shop.orders.requests.clear()


def triage(shop, *flags):
    ran = shop.project.run(*flags, command="triage")
    return ran.results["a"]["triage"]


def app_runs(ran):
    return sum(each.get("appRuns", 0) for each in ran.of_type("notice"))


def test_a_changed_answer_is_the_services(project, shop):
    with_a_baseline(shop, FIND)
    shop.orders.answer = lambda _: {"order": "7", "status": "shipped"}
    found = triage(shop)
    assert (found["verdict"], found["confidence"]) == ("service-changed", "high")
    assert "the service orders now gives another answer to GET /orders/7" in found["reason"]
    assert found["evidence"]["step"] == {"call": 1, "part": "service: orders"}
    assert (
        '+    "status": "shipped"' in found["evidence"]["changes"]["service orders: GET /orders/7"]
    )


@pytest.mark.parametrize("case", [FIND, REFUND], ids=["read", "write"])
@pytest.mark.parametrize("how", ["503", "gone"])
def test_an_outage_is_the_services(project, shop, case, how):
    with_a_baseline(shop, case)
    shop.orders.answer = lambda _: Response("", 503)
    if how == "gone":
        shop.orders.stop()
    found = triage(shop)
    assert found["verdict"] == "service-changed", found
    assert "the service orders is down" in found["reason"]
    assert shop.writes <= 1


def test_a_crash_on_a_changed_answer_is_the_services_and_costs_no_call(project, shop):
    shop.write_agent('send(f"/orders/{order}")', 'json.dumps(json.loads(send(f"/orders/{order}")))')
    with_a_baseline(shop, FIND)
    shop.orders.answer = lambda _: "<html>Moved</html>"
    found = triage(shop)
    assert (found["verdict"], found["usage"]["calls"]) == ("service-changed", 0)


def test_a_changed_answer_beside_a_harmless_edit_is_the_services(project, shop):
    with_a_baseline(shop, FIND)
    shop.write_agent(*HARMLESS)
    shop.orders.answer = lambda _: {"state": "lost"}
    found = triage(shop)
    assert (found["verdict"], found["confidence"]) == ("service-changed", "medium")


def test_an_edit_beside_a_harmless_change_in_a_service_is_yours(project, shop):
    with_a_baseline(shop, FIND)
    shop.write_agent(*BAD_PROMPT)
    shop.orders.answer = lambda request: orders(request) | {"carrier": "post"}
    found = triage(shop)
    assert (found["verdict"], found["evidence"]["step"]["part"]) == ("your-change", "system")
    assert found["confidence"] != "low"


def test_a_drift_beside_a_harmless_change_in_a_service_is_the_models(project, shop):
    with_a_baseline(shop, FIND)
    shop.orders.answer = lambda request: orders(request) | {"carrier": "post"}
    shop.model.answer = lambda r: chat("No idea.") if '"tool"' in r.text else model(r)
    assert triage(shop)["verdict"] == "model-drift"


EDITS = {
    "path": ('f"/orders/{order}"', 'f"/order/{order}"', FIND),
    "header": ('send(f"/orders/{order}")', 'send(f"/orders/{order}", accept="text/csv")', FIND),
    "body": ('"amount": 20', '"amount": -20', REFUND),
}


@pytest.mark.parametrize("edit", EDITS)
def test_another_answer_to_an_edited_request_is_yours(project, shop, edit):
    def strict(request):
        is_bad = "/order/" in request.path or "-20" in request.text or "csv" in str(request.headers)
        return Response("", 400) if is_bad else orders(request)

    shop.orders.answer = strict
    with_a_baseline(shop, EDITS[edit][2])
    shop.write_agent(*EDITS[edit][:2])
    assert triage(shop)["verdict"] == "your-change"


def test_code_that_newly_stumbles_over_an_ordinary_answer_is_yours(project, shop):
    with_a_baseline(shop, FIND)
    shop.write_agent(
        'reply["content"].strip()', '"" if "note" in str(messages) else reply["content"]'
    )
    shop.orders.answer = lambda request: orders(request) | {"note": "fragile"}
    assert triage(shop)["verdict"] == "your-change"


def test_a_new_id_in_the_answer_to_a_write_is_no_change_unless_the_case_names_it(project, shop):
    numbers = itertools.count(7001)
    shop.orders.answer = lambda _: {"state": "done", "id": next(numbers)}
    with_a_baseline(shop, REFUND)
    shop.write_agent('reply["content"].strip()', 'reply["content"].upper()')
    found = triage(shop)
    assert found["verdict"] == "your-change"
    assert found["evidence"]["changes"] == {"the app's path": ["it fails on the old replies"]}
    shop.write_agent('reply["content"].strip()', 'messages[-1]["content"]')
    with_a_baseline(shop, REFUND | {"expect": {"text": "7003"}})
    assert triage(shop)["verdict"] == "service-changed"


def test_an_idempotency_key_that_is_no_longer_new_is_not_the_services(project, shop):
    def answer(request):
        is_used = request.headers["idempotency-key"] == "order-7"
        return Response({}, 409) if is_used else orders(request)

    shop.orders.answer, body = answer, '"amount": 20}'
    shop.write_agent(body, body + ', **{"Idempotency-Key": uuid.uuid4().hex}')
    with_a_baseline(shop, REFUND)
    shop.write_agent(body, body + ', **{"Idempotency-Key": f"order-{order}"}')
    assert triage(shop)["verdict"] == "inconclusive"


def test_a_refused_key_and_an_edited_stub_are_not_the_services(project, shop):
    with_a_baseline(shop, FIND)
    shop.orders.answer = lambda _: Response("", 401)
    assert triage(shop)["verdict"] == "inconclusive"
    shop.services["orders"]["stub"] = [{"reply": {"json": {"state": "lost"}}}]
    shop.suite({"a": FIND})
    assert triage(shop)["verdict"] == "your-change"


def test_bisect_sends_the_write_once_and_says_how_often_the_app_ran(project, shop):
    shop.write_agent('"amount": 20', '"amount": 20, "key": uuid.uuid4().hex')
    with_a_baseline(shop, REFUND)
    shop.write_agent('"amount": 20', '"amount": 20, "key": uuid.uuid4().hex', *BAD_PROMPT)
    ran = project.run("--bisect", command="triage")
    assert ran.results["a"]["triage"]["culprit"]["edits"][0]["added"] == ["Save money."]
    assert shop.writes == 1
    assert re.search(r"triage ran your app \d+ more times; \d+ writes to services were", ran.out)


def test_the_count_of_runs_is_exact(project, shop):
    counted = (
        "def answer(request):",
        f"def answer(request):\n    print(file=open('{project.path}/.git/runs', 'a'))",
    )
    commit(project)
    shop.write_agent(*counted)
    shop.suite({"a": REFUND}, gate="auto")
    project.call("heyllm record")
    commit(project)
    shop.write_agent(*counted, *BAD_PROMPT)
    (project.path / ".git/runs").unlink()
    ran = project.run(command="triage")
    assert len((project.path / ".git/runs").read_text()) == 1 + app_runs(ran) > 5


def test_record_gate_mutate_and_compare_send_no_write_from_a_probe(project, shop):
    shop.suite({"a": REFUND, "b": FIND}, gate="auto")
    assert project.call("heyllm record --calls update").code == 0
    assert shop.writes == 1
    commit(project)
    assert project.run(command="mutate").of_type("mutant")
    assert shop.writes == 2
    shop.write_agent(*BAD_PROMPT)
    ran = project.run()
    assert (ran.code, shop.writes) == (1, 3)
    assert "the gate ran your app" in ran.out
    compared = project.call("heyllm compare HEAD")
    assert (compared.code, shop.writes) == (1, 3), compared.out
    assert "Your app was run" in compared.out
    shop.write_agent()
    shop.stop()
    assert project.run("--calls", "frozen").out.endswith("PASS: 2 replayed\n")


def test_record_notices_an_edit_that_only_a_service_sees(project, shop):
    shop.orders.answer = lambda _: {"state": "done"}
    shop.suite({"a": REFUND}, gate="auto")
    project.call("heyllm record --calls update")
    shop.write_agent("def find(", "# A comment.\ndef find(")
    assert "is up to date" in project.call("heyllm record").out
    shop.write_agent('"amount": 20', '"amount": 21')
    assert "Recorded 1 case" in project.call("heyllm record").out
    assert (project.run("--calls", "frozen").code, shop.writes) == (0, 2)


def test_a_write_without_a_known_answer_is_not_sent(project, shop):
    shop.suite({"a": REFUND})
    commit(project)
    shop.write_agent(*HARMLESS)
    ran = project.call("heyllm compare HEAD")
    assert (ran.code, shop.writes) == (2, 0)
    assert "Run `heyllm record`, or give the service a `stub`" in ran.out


def test_a_read_only_service_is_asked_by_probes(project, shop):
    shop.services["orders"]["readOnly"] = True
    with_a_baseline(shop, REFUND)
    shop.write_agent(*BAD_PROMPT)
    assert triage(shop)["verdict"] == "your-change"
    assert shop.writes > 3


def test_a_write_as_the_app_starts_is_not_repeated(project, shop):
    start = ("def find(", 'send("/indexes", {})\n\ndef find(')
    shop.write_agent(*start)
    with_a_baseline(shop, FIND)
    shop.write_agent(*start, *BAD_PROMPT)
    assert (triage(shop)["verdict"], shop.writes) == ("your-change", 1)


def test_a_masked_token_is_not_taken_for_a_change(project, shop):
    def guarded(request):
        if request.path == "/login":
            return {"access_token": "tok-1234-5678"}
        return orders(request) if "tok-1234" in str(request.headers) else Response("", 401)

    token = 'json.loads(send("/login", {}))["access_token"]'
    nonce = "n={uuid.uuid4()}"  # so that the run's own answer cannot be lent
    login = (
        'send(f"/orders/{order}")',
        f'send(f"/orders/{{order}}?{nonce}", authorization={token})',
    )
    shop.orders.answer = guarded
    shop.write_agent(*login)
    with_a_baseline(shop, FIND)
    shop.write_agent(*login, *BAD_PROMPT)
    found = triage(shop)
    assert found["verdict"] == "inconclusive"
    assert "List the URL that signs in as a service of its own" in found["reason"]
    shop.services["login"] = {"url": f"{shop.orders.url}/login", "readOnly": True}
    shop.write_agent(*login)
    with_a_baseline(shop, FIND)
    shop.write_agent(*login, *BAD_PROMPT)
    assert triage(shop)["verdict"] == "your-change"


def test_a_case_that_reached_an_unlisted_host_is_not_probed(project, shop):
    shop.services = {}
    shop.suite({"a": REFUND, "b": {"prompt": "hello", "expect": {"text": "Hello"}}}, gate="auto")
    recorded = project.call("heyllm record")
    assert (recorded.code, shop.writes) == (0, 1)
    assert "llm/a: no usual rate was taken" in recorded.out
    shop.write_agent(*BAD_PROMPT)
    ran = project.run(command="triage")
    assert (ran.code, shop.writes) == (2, 2)
    reason = ran.results["a"]["triage"]["reason"]
    assert f'services: {{local: {{url: "{shop.orders.url}"}}}}' in reason
    assert "settings: {triage: {probeApps: true}}" in reason
    shop.suite({"a": REFUND}, settings={"triage": {"probeApps": True}})
    assert triage(shop)["verdict"] == "your-change"


def test_a_probe_cannot_reach_a_host_that_the_run_did_not(project, shop):
    shop.services = {}
    shop.model.answer = lambda r: model(r) if len(shop.model.requests) > 1 else chat("No.")
    shop.suite({"a": REFUND}, gate="auto")
    assert (project.run().code, shop.writes) == (2, 0)


def test_the_trials_of_a_chain_send_no_write(project, shop):
    asked = {"messages": [{"role": "user", "content": "refund 7"}]}
    run = f'exec:python -c "import agent, json; print(json.dumps(agent.answer({asked})))"'
    case = {"name": "a", "stages": [{"name": "s", "run": run}], "expect": {"text": "never"}}
    config = {"providers": {"model": shop.model.provider()}, "services": shop.services}
    project.suite({"name": "l", "kind": "chain", "tap": "model", "cases": [case]}, **config)
    result = project.run().results["a"]
    assert (result["attempts"][0]["rerun"]["status"], result["reruns"], shop.writes) == (
        "fail",
        1,
        1,
    )


def install(project, version, rule):
    site = project.path / ".venv/lib/python3/site-packages"
    shutil.rmtree(site, ignore_errors=True)
    for name in ("promptkit", "unused"):
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        project.write(f"{site}/{name}-{version}.dist-info/METADATA", metadata)
    project.write(f"{site}/promptkit.py", f"RULE = {rule!r}\n")
    project.write(".venv/.gitignore", "*\n")
    project.write(".venv/pyvenv.cfg", "")
    project.write("requirements.txt", f"promptkit=={version}\n")
    project.env["PYTHONPATH"] = str(site)


KIT = (
    "ORDERS =",
    'import promptkit\nSYSTEM = SYSTEM.replace("Refund what", promptkit.RULE)\nORDERS =',
)


def test_an_upgraded_package_is_named_with_its_versions(project, shop):
    install(project, "1.0", "Refund what")
    shop.write_agent(*KIT)
    with_a_baseline(shop, FIND)
    install(project, "2.0", "Ignore what")
    found = triage(shop)
    assert (found["verdict"], found["confidence"]) == ("your-change", "low"), found
    assert "promptkit from 1.0 to 2.0" in found["reason"]
    assert found["evidence"]["step"] == {"call": 1, "part": "packages"}
    assert found["evidence"]["changes"]["packages"] == ["-promptkit 1.0", "+promptkit 2.0"]


def test_a_harmless_upgrade_is_not_blamed(project, shop):
    install(project, "1.0", "Refund what")
    shop.write_agent(*KIT)
    with_a_baseline(shop, FIND)
    install(project, "1.1", "Refund what")
    shop.orders.answer = lambda _: {"state": "lost"}
    assert triage(shop)["verdict"] == "service-changed"
    shop.orders.answer = orders
    shop.write_agent(*KIT, *BAD_PROMPT)
    assert triage(shop)["evidence"]["step"]["part"] == "system"


def test_an_upgrade_that_was_recorded_is_no_suspect_and_changes_no_file(project, shop):
    install(project, "1.0", "Refund what")
    project.write(".venv/state", "It is")
    shop.write_agent(*KIT, ".strip()", '.replace("It is", open(".venv/state").read())')
    shop.suite({"a": FIND})
    assert project.call("heyllm record").code == 0
    recorded = sorted(project.path.glob(".heyllm/record/*"))
    install(project, "1.1", "Refund what")
    assert project.call("heyllm record").code == 0
    assert sorted(project.path.glob(".heyllm/record/*")) == recorded
    project.write(".venv/state", "Maybe")
    found = triage(shop)
    assert found["verdict"] == "inconclusive"
    assert "promptkit" not in found["reason"]
