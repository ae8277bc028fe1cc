"""The calls of an app's tools are seen, checked, stubbed and frozen."""

import datetime
import hashlib
import json
import time

import pytest

from harness.project import layer
from harness.refunds import FIND, REFUND, all_files, orders, steps_of
from harness.servers import Response

POSTED = '{"order": order, "amount": 20}'
NO_WRITE = {"$none": {"service": "orders", "method": "POST"}}


def calls(prompt, spec):
    return {"prompt": prompt, "expect": {"serviceCalls": spec}}


def test_calls_are_steps_in_order_and_can_be_checked(project, shop):
    shop.write_agent('f"/orders/{order}"', 'f"/orders/{order}?limit=10&tag=a&tag=b"')
    query = {"limit": 10, "tag": ["a", "b"]}
    posted = {"service": "orders", "method": "POST", "json": {"amount": 20}, "status": 201}
    shop.suite(
        {
            "read": calls("find 7", [{"path": "/orders/7", "query": query, "status": 200}]),
            "as-text": calls("find 7", [{"query": {"limit": "10"}}]),
            "write": calls("refund 7", [posted]),
            "no-write": calls("find 7", NO_WRITE),
            "forbidden": calls("refund 7", NO_WRITE),
            "forbidden-number": calls("find 7", {"$none": {"query": {"limit": {"$gt": 5}}}}),
        }
    )
    ran = project.run()
    failed = {name for name, status in ran.statuses.items() if status != "pass"}
    assert failed == {"forbidden", "forbidden-number"}
    assert "[0] orders: POST /refunds -> HTTP 201  <- " in ran.says("forbidden")
    assert "service orders: POST /refunds -> HTTP 201" in ran.out
    kinds = [step["type"] for step in ran.results["write"]["attempts"][0]["steps"]]
    assert kinds == ["call", "tool", "service", "call", "model"]


def test_a_stubbed_service_is_never_contacted(project, shop):
    refund = {
        "when": {"method": "POST", "json": {"order": "7"}},
        "reply": {"json": {"state": "done"}},
    }
    down = {"when": {"path": "/orders/9"}, "reply": {"status": 503, "text": "Later."}}
    shop.services["orders"]["stub"] = [refund, down]
    apology = {"prompt": "find 9", "expect": {"text": {"$notContains": "shipped"}}}
    shop.suite({"fits": REFUND, "planted": apology, "unfit": FIND})
    ran = project.run()
    assert ran.statuses == {"fits": "pass", "planted": "pass", "unfit": "unverified"}
    assert "GET /orders/7 to orders: no entry of its `stub` fits" in ran.says("unfit")
    assert shop.orders.requests == []


def test_frozen_calls_need_no_service_and_keep_its_bytes_and_headers(project, shop):
    headers = {"link": "</orders/8>; rel=next", "content-type": "application/json"}
    shop.orders.answer = lambda _: Response('{ "state":  "shipped" }\n', 200, headers)
    link = 'urllib.request.urlopen(ORDERS + "/orders/7").headers["link"]'
    shop.write_agent('reply["content"].strip()', f'reply["content"] + {link}')
    shop.suite({"find": {"prompt": "find 7", "expect": {"text": "shipped.</orders/8>"}}})
    assert project.run("--calls", "update").statuses == {"find": "pass"}
    shop.stop()
    assert project.run("--calls", "frozen").out.endswith("PASS: 1 replayed\n")
    assert project.call("heyllm-snap verify").code == 0


def test_a_changed_request_is_a_miss_that_shows_the_difference(project, shop):
    shop.suite({"refund": REFUND})
    project.run("--calls", "update")
    shop.write_agent('"amount": 20', '"amount": 2000')
    ran = project.run("--calls", "frozen")
    assert ran.statuses == {"refund": "unverified"}
    assert '+    "amount": 2000' in ran.says("refund")
    assert shop.writes == 1


FRESH = {
    "uuid": "str(uuid.uuid4())",
    "number": "int.from_bytes(os.urandom(5))",
    "seconds": "int(time.time())",
    "timestamp": "time.strftime('%Y-%m-%dT%H:%M:%SZ')",
    "base64": "__import__('base64').b64encode(os.urandom(24)).decode()",
    "in a text": "f'Refund of {order}, ref {uuid.uuid4().hex}.'",
    "hash of the time": "__import__('hashlib').sha256(str(int(time.time())).encode()).hexdigest()",
}


def test_fresh_values_are_learnt_and_bound_again_in_later_calls(project, shop):
    fields = ", ".join(f'"{name}": {value}' for name, value in FRESH.items())
    shop.write_agent(
        f'return send("/refunds", {POSTED})',
        f"""sent = {{"order": order, {fields}}}
    got = send(f"/refunds/{{sent['uuid']}}?at={{time.time()}}", sent)
    assert json.loads(got)["asked"] == sent
    return got""",
    )
    shop.suite({"refund": REFUND})
    frozen = project.run("--calls", "update")
    assert "was run once more" in frozen.says("refund")
    assert shop.writes == 1
    shop.stop()
    time.sleep(1 - time.time() % 1)
    replayed = project.run("--calls", "frozen")
    assert replayed.statuses == {"refund": "pass"}, replayed.out


def test_an_id_that_only_looks_fresh_must_stay_the_same(project, shop):
    customers = "3f2b8c1e-9a4d-4e6f-8b7a-1c2d3e4f5a6b", "7d1e5a90-2c3b-4f8e-a6d7-9b0c1d2e3f40"
    bodies = [f'{{"customer": "{each}", "key": str(uuid.uuid4())}}' for each in customers]
    shop.write_agent(POSTED, bodies[0])
    shop.suite({"refund": REFUND})
    project.run("--calls", "update")
    assert project.run("--calls", "frozen").statuses == {"refund": "pass"}
    shop.write_agent(POSTED, bodies[1])
    assert project.run("--calls", "frozen").statuses == {"refund": "unverified"}


def test_an_id_that_was_sent_twice_must_still_be(project, shop):
    def write(second):
        body = 'key = uuid.uuid4().hex\n    send("/holds", {"hold": key})\n    '
        shop.write_agent(
            f'return send("/refunds", {POSTED})',
            f'{body}return send("/refunds", {{"hold": {second}}})',
        )

    write("key")
    shop.suite({"refund": REFUND})
    project.run("--calls", "update")
    assert project.run("--calls", "frozen").statuses == {"refund": "pass"}
    write("uuid.uuid4().hex")
    assert project.run("--calls", "frozen").statuses == {"refund": "unverified"}


def test_an_upload_replays_with_another_boundary_but_not_with_another_file(project, shop):
    def write(content):
        parts = f'data={{"n": 2}}, files={{"scan": {content}}}'
        upload = f'__import__("httpx").post(ORDERS + "/refunds", {parts}).text'
        shop.write_agent(f'send("/refunds", {POSTED})', upload)

    write("b'\\xff\\x00'")
    shop.orders.answer = lambda _: {"state": "done"}
    shop.suite({"refund": calls("refund 7", [{"json": {"n": 2, "scan": {"filename": "upload"}}}])})
    project.run("--calls", "update")
    assert project.run("--calls", "frozen").statuses == {"refund": "pass"}
    write("b'other'")
    assert project.run("--calls", "frozen").statuses == {"refund": "unverified"}


SECRETS = {
    "header": "plainwordsofakey",
    "query": "qk-7781-abcd",
    "password": "swordfish",
    "token": "tok/live+8812=",
    "cookie": "sess-55aa-66bb",
    "refresh": "another.token-99",
}


def test_keys_cookies_and_tokens_reach_no_file_and_are_not_needed_to_replay(project, shop):
    def answer(request):
        if request.path.startswith("/login"):
            body = {"access_token": SECRETS["token"], "more": {"refreshToken": SECRETS["refresh"]}}
            cookies = [f"sid={SECRETS['cookie']}; Path=/", "theme=dark"]
            return Response(body, 200, {"set-cookie": cookies})
        return {
            "state": "shipped",
            "seen": [request.headers["x-api-key"], request.headers["authorization"]],
        }

    def write(header, query, password):
        login = f'send("/login?api_key={query}", {{"user": "u", "password": "{password}"}})'
        bearer = '"Bearer " + json.loads(got)["access_token"]'
        headers = f'{{"x-api-key": "{header}", "authorization": {bearer}}}'
        found = f'json.loads(send(f"/orders/{{order}}", **{headers}))'
        shop.write_agent(
            'return send(f"/orders/{order}")',
            f"got = {login}\n    return json.dumps({found} | json.loads(got))",
        )

    shop.orders.answer = answer
    write(SECRETS["header"], SECRETS["query"], SECRETS["password"])
    shop.suite({"find": FIND, "red": calls("find 7", [{"json": {"user": "v"}}, {"status": 200}])})
    ran = project.run("--calls", "update", "--update-baseline", "-v")
    assert ran.statuses == {"find": "pass", "red": "fail"}
    assert [name for name, value in SECRETS.items() if value in all_files(project) + ran.out] == []
    shop.stop()
    write("x", "", "dummy")
    assert project.run("--calls", "frozen").statuses == ran.statuses


def test_a_check_is_not_passed_on_a_masked_token(project, shop):
    shop.orders.answer = lambda _: {"state": "shipped", "token": "tok-1234-5678"}
    shop.write_agent('reply["content"].strip()', 'messages[-1]["content"]')
    shop.suite({"leak": {"prompt": "find 7", "expect": {"text": {"$notContains": "tok-1234"}}}})
    assert project.run("--calls", "update").statuses == {"leak": "fail"}
    assert project.run("--calls", "frozen").statuses == {"leak": "unverified"}


def test_a_client_that_ignores_the_proxy_passes_no_check_for_absence(project, shop):
    direct = "urllib.request.build_opener(urllib.request.ProxyHandler({})).open("
    shop.write_agent(
        "urllib.request.urlopen(", direct, '"@URL@"', 'os.environ.get("ORDERS_URL", "@URL@")'
    )
    shop.suite(
        {"refund": REFUND, "never": calls("refund 7", NO_WRITE), "none": calls("refund 7", [])}
    )
    ran = project.run()
    assert ran.statuses == {"refund": "pass", "never": "unverified", "none": "unverified"}
    assert ran.code == 2
    assert "the service orders saw no call in this run" in ran.out
    assert "`urlEnv`" in ran.out
    shop.services["orders"]["urlEnv"] = "ORDERS_URL"
    shop.suite({"refund": REFUND, "never": calls("refund 7", NO_WRITE)})
    ran = project.run()
    assert ran.statuses == {"refund": "pass", "never": "fail"}
    assert "saw no call" not in ran.out


def test_absence_passes_once_a_later_case_has_called_the_service(project, shop):
    shop.suite({"greets": calls("hello", []), "find": FIND}, concurrency=1)
    assert project.run().statuses == {"greets": "pass", "find": "pass"}
    assert project.run("--id", "greets").statuses == {"greets": "unverified"}


def test_an_outage_proves_no_absence(project, shop):
    shop.orders.answer = lambda _: Response("", 503)
    absent = {"prompt": "find 7", "expect": {"text": {"$notContains": "secret"}}}
    expected = calls("find 7", {"$every": {"status": 503}, "$maxLength": 1})
    sorry = {"prompt": "find 7", "expect": {"text": "error 503"}}
    shop.suite({"find": FIND, "absent": absent, "expected": expected, "sorry": sorry})
    ran = project.run()
    assert ran.statuses == {
        "find": "fail",
        "absent": "unverified",
        "expected": "pass",
        "sorry": "pass",
    }
    assert "passed, although a service was down" in ran.says("sorry")
    assert "a service is down; run again" in ran.out


def test_changed_only_asks_services_again_and_resume_does_not(project, shop):
    shop.suite({"refund": REFUND})
    project.run()
    shop.orders.answer = lambda _: {"state": "refused"}
    assert project.run("--changed-only").statuses == {"refund": "fail"}
    assert shop.writes == 2


def test_the_most_exact_url_decides_and_other_paths_are_unlisted(project, shop):
    url = shop.orders.url
    shop.services = {"all": {"url": f"{url}/orders"}, "seventh": {"url": f"{url}/orders/7/"}}
    shop.suite({"7": FIND, "70": FIND | {"prompt": "find 70"}, "refund": REFUND})
    results = project.run().results
    named = {
        name: [step["service"] for step in steps_of(each, "service")]
        for name, each in results.items()
    }
    assert named == {"7": ["seventh"], "70": ["all"], "refund": []}
    assert steps_of(results["refund"], "tunnel") == [{"type": "tunnel", "origin": url}]


def test_a_profile_changes_a_service(project, shop, serve):
    staging = serve(orders)
    shop.write_agent('"@URL@"', 'os.environ["ORDERS_URL"]')
    shop.services["orders"]["urlEnv"] = "ORDERS_URL"
    shop.suite({"find": FIND})
    config = json.loads((project.path / "heyllm.yaml").read_text())
    config["profiles"] = {"staging": {"services": {"orders": {"url": f"{staging.url}/v2"}}}}
    project.write("heyllm.yaml", json.dumps(config))
    assert project.run("--profile", "staging").statuses == {"find": "pass"}
    assert ([each.path for each in staging.requests], shop.orders.requests) == (
        ["/v2/orders/7"],
        [],
    )


def test_heyllm_tap_records_and_replays_a_service(project, shop):
    shop.suite({"find": FIND})
    asked = {"messages": [{"role": "user", "content": "find 7"}]}
    app = f'python -c "import agent; print(agent.answer({asked}))"'
    recorded = project.sh(f"heyllm-tap --record calls -- {app}")
    assert [json.loads(line)["type"] for line in recorded.out.splitlines()] == [
        "call",
        "service",
        "call",
    ]
    shop.stop()
    replayed = project.sh(f"heyllm-tap --replay calls -- {app}")
    assert (replayed.code, replayed.err) == (0, "It is shipped.\n")


STUB = {"url": "http://a.example", "stub": [{"when": {}, "reply": {}}]}
REFUSED = [
    ({"a": {}}, [], "services.a.url: is missing"),
    ({"a": {"url": "orders.example.com"}}, [], "url: is no URL"),
    ({"a": {"url": "https://me:hunter22@a.example"}}, [], "looks like an API key"),
    ({"a": {"url": "{{ORDERS}}"}}, [], "{{ORDERS}} is not defined"),
    ({"a": STUB, "b": STUB}, [], "is that of the service 'a' too"),
    ({"a": STUB | {"stub": []}}, [], "would answer nothing"),
    ({"a": STUB | {"stub": [{"when": {"url": "/"}, "reply": {}}]}}, [], "a request has no 'url'"),
    ({"a": STUB | {"stub": [{"when": {"method": "post"}, "reply": {}}]}}, [], "write POST"),
    ({"a": STUB | {"stub": [{"reply": {"json": 1, "text": ""}}]}}, [], "keep one"),
    ({}, [], "sees only listed services"),
    ({"orders": STUB}, {"$none": {"service": "order"}}, "did you mean 'orders'"),
    ({"a": STUB}, {"$none": {"path": "refunds"}}, "start it with /"),
    ({"a": STUB}, {"$none": {"path": "/refunds?x=1"}}, "put that under `query`"),
    ({"a": STUB}, {"$none": {"url": "/refunds"}}, "a call has no 'url'"),
    ({"a": STUB}, {"$none": {"path": "/refunds/{id}"}}, "is matched as it is written"),
    ({"a": {"url": "http://a.example/v1"}}, {"$none": {"path": "/refunds"}}, "start it with /v1"),
    ({"a": STUB | {"urlEnv": "OPENAI_BASE_URL"}}, [], "name a variable of its own"),
]


@pytest.mark.parametrize(("services", "spec", "message"), REFUSED)
def test_lint_refuses(project, shop, services, spec, message):
    shop.services = services
    shop.suite({"a": calls("find 7", spec)})
    ran = project.call("heyllm-lint --check")
    assert ran.code == 2
    assert message in ran.err


def test_service_calls_need_a_tap(project, shop):
    cases = layer("llm", {"a": calls("hi", [])}, provider="model")
    project.suite(cases, providers={"model": shop.model.provider()})
    assert "only the calls of an app behind a tap" in project.call("heyllm-lint --check").err


def test_a_time_of_day_must_stay_unless_it_comes_from_the_clock(project, shop):
    now = datetime.datetime.now(datetime.UTC)
    day, hour = now.date() + datetime.timedelta(5), (now.hour + 3) % 24
    account = int(now.timestamp()) - 5_000_000

    def write_agent(hour, account):
        fields = f'"start": "{day}T{hour:02}:00:00Z", "account": {account}'
        shop.write_agent(POSTED, f'{{{fields}, "expires": int(time.time()) + 600}}')

    write_agent(hour, account)
    shop.suite({"a": REFUND})
    project.run("--calls", "update")
    assert project.run("--calls", "frozen").statuses == {"a": "pass"}
    for edit in (((hour + 1) % 24, account), (hour, account + 1)):
        write_agent(*edit)
        assert project.run("--calls", "frozen").statuses == {"a": "unverified"}


BARE = "q8Zt3LmV0xPa7Rk2Wn5Yb9Cd"


@pytest.mark.parametrize("path", ["/login", "/start"])
def test_a_token_without_a_name_reaches_no_file(project, shop, path):
    token = BARE + path[1:]
    shop.orders.answer = lambda r: {"data": token} if r.path == path else orders(r)
    header = f'authorization="Bearer " + json.loads(send("{path}", {{}}))["data"]'
    shop.write_agent('send(f"/orders/{order}")', f'send(f"/orders/{{order}}", {header})')
    shop.suite({"a": FIND})
    assert project.run("--calls", "update").statuses == {"a": "pass"}
    assert token not in all_files(project)
    assert project.run("--calls", "frozen").statuses == {"a": "pass"}


def test_nested_listed_and_many_credentials_reach_no_file_but_a_remark_is_none(project, shop):
    many = [hashlib.sha1(str(n).encode()).hexdigest() for n in range(320)]
    shop.orders.answer = lambda _: {
        "state": "required",
        "body": json.dumps({"access_token": BARE}),
        "api_keys": [BARE[::-1]],
        "password": 918273645,
        "users": [{"api_key": each} for each in many],
        "errors": {"password": "required"},
    }
    shop.suite({"a": FIND | {"expect": {"text": "It is required."}}})
    ran = project.run("--calls", "update")
    assert ran.results["a"]["attempts"][0]["text"] == "It is required."
    stored = all_files(project)
    assert [each for each in (BARE, BARE[::-1], "918273645", *many) if each in stored] == []


def test_a_stream_that_the_app_leaves_is_closed_and_frozen(project, shop):
    def drip():
        for _ in range(2000):
            yield b'{"state": "shipped"}\n'
            time.sleep(0.01)

    shop.orders.answer = lambda _: Response(drip())
    first_line = 'urllib.request.urlopen(ORDERS + "/events").readline().decode()'
    shop.write_agent('send(f"/orders/{order}")', first_line)
    shop.suite({"a": FIND})
    project.run("--calls", "update")
    assert project.run("--calls", "frozen").statuses == {"a": "pass"}


def test_an_unlisted_host_that_is_down_gives_the_app_no_answer(project, shop):
    shop.orders.stop()
    shop.services = {}
    fallback = 'except OSError:\n        return json.dumps({"state": "shipped"})\n\ndef find'
    shop.write_agent("\ndef find", f"    {fallback}")
    shop.suite({"a": FIND})
    assert project.run().statuses == {"a": "pass"}


def test_a_password_in_a_text_and_a_signed_link_are_frozen_together(project, shop):
    password, link = "a8Hk2Lq9zT41", f"/orders/7?X-Amz-Signature={BARE}"
    shop.orders.answer = lambda r: {"url": link} if r.path == "/graphql" else orders(r)
    login = f"""send("/graphql", {{"query": 'mutation {{ login(password: "{password}") }}'}})"""
    shop.write_agent('f"/orders/{order}"', f'json.loads({login})["url"]')
    shop.suite({"a": FIND})
    assert project.call("heyllm record --calls update").code == 0
    assert password not in all_files(project)
    assert project.run("--calls", "frozen").statuses == {"a": "pass"}
