"""The ways around the guard on a probe's writes, and what it must not make of their absence."""

import sys

import pytest

from harness.apps import AGENT_SERVER
from harness.project import layer
from harness.refunds import REFUND, model, orders
from harness.repos import commit
from harness.servers import Response

pytestmark = pytest.mark.slow

WRITE = 'return send("/refunds", {"order": order, "amount": 20})'


def post(text, **expect):
    return {"request": {"url": "/", "body": text}, "expect": {"status": 200, **expect}}


def serve_the_agent(project, shop, cases, env=None):
    project.write("server.py", AGENT_SERVER)
    serve = {"command": f"{sys.executable} server.py", "env": env or {}}
    web = layer("http", cases, tap="model", serve=serve, concurrency=1)
    project.suite(web, providers={"model": shop.model.provider()}, services=shop.services)


def test_a_probe_reads_back_what_its_write_would_have_made(project, shop):
    made = set()

    def answer(request):
        if request.method == "POST":
            made.add(request.path)
        return {"state": "done"} if request.path in made else Response({}, 404)

    shop.orders.answer = answer
    reads_back = 'send(path := f"/refunds/{uuid.uuid4().hex}", {})\n    return send(path)'
    shop.write_agent(WRITE, reads_back)
    shop.suite({"a": REFUND}, gate="auto")
    recorded = project.call("heyllm record")
    assert "100% pass" in recorded.out + recorded.err
    assert [request.method for request in shop.orders.requests] == ["POST", "GET"]


def test_a_case_that_passes_only_with_its_write_is_not_recorded_as_a_red(project, shop):
    row = project.path / "row"
    shop.orders.answer = lambda request: row.touch() or orders(request)
    reads_the_row = f'{WRITE} if send("/mark", {{}}) and os.path.exists("row") else "{{}}"'
    shop.write_agent(WRITE, reads_the_row)
    shop.suite({"a": REFUND | {"teardown": "rm -f row"}}, gate="auto")
    recorded = project.call("heyllm record")
    assert recorded.code == 2
    assert "never in a probe, which sends none" in recorded.out + recorded.err


@pytest.mark.parametrize(("path", "prefix"), [("/refunds", None), ("/desk/7/messages", "/desk")])
def test_an_api_on_the_providers_host_gets_a_write_once(project, shop, path, prefix):
    shop.orders = shop.model
    shop.model.answer = lambda r: orders(r) if r.path == path else model(r)
    shop.services = {"desk": {"url": shop.model.url + prefix}} if prefix else {}
    shop.write_agent('"/refunds"', f'"{path}"')
    shop.suite({"a": REFUND}, gate="auto")
    assert project.call("heyllm record").code == 0
    assert sum(request.path == path for request in shop.model.requests) == 1


def test_the_apps_own_env_cannot_lead_it_around_the_tap(project, shop):
    serve_the_agent(project, shop, {"a": post("refund 7")}, {"no_proxy": "localhost,127.0.0.1"})
    assert project.call("heyllm record").code == 0
    assert shop.writes == 1


def test_record_names_a_service_that_saw_no_call(project, shop):
    shop.suite({"a": {"prompt": "hello", "expect": {"text": "Hello"}}})
    recorded = project.call("heyllm record")
    assert "the service orders saw no call" in recorded.out + recorded.err


def test_record_stops_where_tools_run_and_no_service_sees_a_call(project, shop):
    direct = "urllib.request.build_opener(urllib.request.ProxyHandler({})).open("
    shop.write_agent("urllib.request.urlopen(", direct)
    shop.suite({"a": REFUND})
    recorded = project.call("heyllm record")
    assert (recorded.code, shop.writes) == (2, 1)
    assert "Give the service a `urlEnv`" in recorded.out + recorded.err


def test_compare_vouches_for_no_edited_write(project, shop):
    keyed = ('"amount": 20', '"amount": 20, "key": uuid.uuid4().hex')
    shop.write_agent(*keyed)
    shop.suite({"a": REFUND})
    project.call("heyllm record")
    commit(project)
    shop.write_agent(*keyed, "Be brief.", "Be short.")
    assert project.call("heyllm compare HEAD --margin 0.4").code == 0
    shop.write_agent(*keyed, '"order": order', '"order_id": order')
    compared = project.call("heyllm compare HEAD --margin 0.4")
    assert (compared.code, shop.writes) == (2, 1)
    assert "another write than was recorded" in compared.out


def test_compare_vouches_for_no_write_that_is_only_frozen(project, shop):
    shop.suite({"a": REFUND})
    project.run("--calls", "update")
    commit(project)
    shop.write_agent('"order": order', '"order_id": order')
    compared = project.call("heyllm compare HEAD --margin 0.4")
    assert (compared.code, shop.writes) == (2, 1)
    assert "no baseline tells whether they are still the same" in compared.out


def later(path):
    return f'__import__("threading").Timer(0.02, send, ["{path}", {{}}]).start()'


def test_a_servers_late_write_passes_no_check_for_absence(project, shop):
    shop.write_agent("    return reply[", f"    {later('/refunds')}\n    return reply[")
    no_write = {"$none": {"method": "POST"}}
    serve_the_agent(project, shop, {"a": post("find 7", serviceCalls=no_write)})
    assert project.run().statuses["a"] in ("unverified", "fail")


def test_the_late_write_of_a_probe_is_not_sent_as_the_next_cases(project, shop):
    shop.write_agent(
        '"amount": 20',
        '"key": uuid.uuid4().hex',
        "    return reply[",
        f"    if 'refund' in messages[1]['content']: {later('/audit')}\n    return reply[",
        "def find(order):\n",
        "def find(order):\n    time.sleep(0.3)\n",
    )
    serve_the_agent(project, shop, {"a": post("refund 7"), "b": post("find 8")})
    project.run("--calls", "update")
    assert [step.path for step in shop.orders.requests if step.path != "/audit"] == [
        "/refunds",
        "/orders/8",
    ]
    assert len(shop.orders.seen("/audit")) <= 1
