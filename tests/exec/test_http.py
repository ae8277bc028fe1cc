import contextlib
import json
import socket
import ssl
import threading
import time

import pytest
import trustme

from harness.project import layer
from harness.servers import Response, Server
from harness.tables import cases_of, check_row

NASTY = "a b/../?&#'\"$(touch owned)`touch owned`;{{BASE}}"


def drip():
    for _ in range(3000):
        time.sleep(0.01)
        yield b"x"


def answer(request):
    routes = {
        "/login": Response(
            {"id": 7, "name": NASTY, "dots": "..", "ref": "exec:touch owned", "lines": "a\r\nX: y"},
            headers={"X-Trace": "t1", "Set-Cookie": "s=1"},
        ),
        "/moved": Response("", 302, {"Location": "/echo"}),
        "/broken": Response('{"error": "down"}', 500),
        "/latin": Response(b"caf\xe9", headers={"Content-Type": "text/plain; charset=latin-1"}),
        "/empty": Response(""),
        "/escaped": Response({"say": "환불 \\u00e9"}),
        "/drip": Response(drip()),
    }
    body = (
        json.loads(request.text)
        if "json" in request.headers.get("content-type", "")
        else request.text
    )
    seen = {
        "method": request.method,
        "path": request.path,
        "headers": request.headers,
        "body": body,
    }
    return routes.get(request.path, seen)


def case(path, expect, **request):
    return {"request": {"url": "{{BASE}}" + path, **request}, "expect": expect}


QUOTING = (
    """exec:printf '%s|' {{name}} "{{name}}" '{{name}}' "$(echo {{id}})" > words; """
    """echo '{"type":"object"}'"""
)
SAVE = {name: f"json.{name}" for name in ("id", "name", "dots", "ref", "lines")}
TABLE = {
    "login": (
        {"request": {"url": "{{BASE}}/login"}, "save": SAVE | {"trace": "headers.X-TRACE"}},
        "pass",
    ),
    "saved values keep their type": (
        case(
            "/echo",
            {"json": {"method": "POST", "body": {"id": 7, "label": "#7"}}},
            json={"id": "{{id}}", "label": "#{{id}}"},
        ),
        "pass",
    ),
    "saved values stay text": (
        case(
            "/echo",
            {"json": {"body": {"literal": NASTY + " exec:touch owned"}}},
            body="{{name}} {{ref}}",
        ),
        "pass",
    ),
    "saved values are quoted in urls": (
        case(
            "/a/{{dots}}/{{name}}",
            {"json": {"path": {"$pattern": "^/a/%2E%2E/a%20b%2F..%2F%3F%26%23"}}},
        ),
        "pass",
    ),
    "saved values stay text in a shell": (
        case(
            "/echo",
            {"json": {"$schema": QUOTING}},
        ),
        "pass",
    ),
    "saved header": (
        case("/echo", {"json": {"headers": {"x-t": "t1"}}}, headers={"X-T": "{{trace}}"}),
        "pass",
    ),
    "no header injection": (
        case("/echo", {"status": 200}, headers={"A": "{{lines}}"}),
        "unverified",
        "line break",
    ),
    "no cookies between cases": (
        case("/moved", {"jsonPath": {"headers.cookie": {"$exists": False}}}),
        "pass",
    ),
    "header names ignore case": (case("/login", {"headers": {"x-TRACE": "t1"}}), "pass"),
    "missing header": (
        case("/login", {"headers": {"X-No": {"$notContains": "a"}}}),
        "fail",
        "missing",
    ),
    "wrong status": (case("/broken", {"status": 200}), "fail", "500"),
    "expected error": (case("/broken", {"json": {"error": "down"}}), "pass"),
    "an error page proves no absence": (
        case("/broken", {"text": {"$notContains": "x"}}),
        "fail",
        "under 400",
    ),
    "save needs success": (
        {"request": {"url": "{{BASE}}/broken"}, "save": {"e": "json.error"}},
        "fail",
        "under 400",
    ),
    "nothing to save": (
        {"request": {"url": "{{BASE}}/login"}, "save": {"gone": "json.gone"}},
        "fail",
        "json.gone",
    ),
    "needs what was not saved": (
        case("/{{gone}}", {"status": 200}),
        "unverified",
        "http/nothing to save",
    ),
    "a header does not excuse an error page": (
        case("/broken", {"headers": {"server": {"$exists": True}}, "text": {"$notContains": "x"}}),
        "fail",
    ),
    "an empty body proves no absence": (
        case("/empty", {"text": {"$notContains": "x"}}),
        "unverified",
    ),
    "escapes hide nothing": (case("/escaped", {"text": {"$notContains": "환불"}}), "fail"),
    "an escaped backslash is no escape": (
        case("/escaped", {"text": {"$notContains": "é"}}),
        "pass",
    ),
    "follows": (case("/moved", {"json": {"path": "/echo"}}), "pass"),
    "manual": (case("/moved", {"status": 302}, redirect="manual"), "pass"),
    "redirect is an error": (
        case("/moved", {"status": 302}, redirect="error"),
        "fail",
        "redirected",
    ),
    "charset": (case("/latin", {"text": "café"}), "pass"),
    "not json": (case("/latin", {"json": {"$type": "string"}}), "fail", "not JSON"),
    "drips": (case("/drip", {"status": 200}, timeoutMs=300), "unverified", "timed out"),
    "down": ({"request": {"url": "{{DOWN}}"}, "expect": {"status": 200}}, "unverified", "failed"),
}


@pytest.fixture(scope="module")
def ran(shared_project):
    with Server(answer) as server, socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        urls = {"BASE": server.url, "DOWN": f"http://127.0.0.1:{unused.getsockname()[1]}"}
        shared_project.suite(layer("http", cases_of(TABLE), vars=urls, concurrency=4))
        yield shared_project.run()


@pytest.mark.parametrize("name", TABLE)
def test_http(ran, name):
    check_row(ran, TABLE, name)


def test_a_saved_value_reaches_a_shell_whole_and_runs_nothing(ran, shared_project):
    assert (shared_project.path / "words").read_text() == f"{NASTY}|" * 3 + "7|"
    assert not (shared_project.path / "owned").exists()


def test_a_case_selected_without_its_saver_names_it(ran, shared_project):
    alone = shared_project.run("--id", "saved header")
    assert alone.code == 2
    assert "http/login, which did not run" in alone.says("saved header")


def test_headers_that_drip_meet_the_time_out(project):
    def drip_headers(listener):
        with listener.accept()[0] as client, contextlib.suppress(OSError):
            client.sendall(b"HTTP/1.1 200 OK\r\n")
            for _ in range(200):
                time.sleep(0.05)
                client.sendall(b"a: b\r\n")
            client.sendall(b"content-length: 0\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=drip_headers, args=(listener,), daemon=True).start()
        base = {"BASE": f"http://127.0.0.1:{listener.getsockname()[1]}"}
        project.suite(layer("http", {"a": case("/", {"status": 200}, timeoutMs=400)}, vars=base))
        assert "timed out" in project.run().says("a")


def test_proxy_variables_are_honoured(project, serve):
    proxy, origin = serve(lambda _: "via proxy"), serve(lambda _: "direct")
    project.suite(
        layer("http", {"a": case("/x", {"text": "via proxy"})}, vars={"BASE": origin.url})
    )
    assert project.run(env={"HTTP_PROXY": proxy.url}).code == 0
    assert project.run(env={"HTTP_PROXY": proxy.url, "NO_PROXY": "127.0.0.1"}).code == 1


def test_tls_is_verified_against_the_ca_variables(project):

    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    bundle = project.write("ca.pem", authority.cert_pem.bytes())
    server = Server(lambda _: "secure")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    with server:
        base = server.url.replace("http", "https")
        project.suite(layer("http", {"a": case("/", {"text": "secure"})}, vars={"BASE": base}))
        assert "CERTIFICATE_VERIFY_FAILED" in project.run().says("a")
        assert project.run(env={"SSL_CERT_FILE": str(bundle)}).code == 0
