"""The tap as a proxy: whom it serves, which TLS it ends, and what passes unread."""

import contextlib
import json
import socket
import ssl
import threading
from pathlib import Path

import pytest
import trustme
from cryptography.hazmat.primitives import serialization
from websockets import ConnectionClosed
from websockets.sync.server import serve as serve_websockets

from harness.apps import CLIENT
from harness.refunds import FIND, Shop, orders, steps_of
from harness.servers import Response, echo
from heyllm_core.runtime import http as heyllm_http
from heyllm_core.runtime import tunnels
from heyllm_core.runtime.listener import Port
from heyllm_core.runtime.network import OUR_NETWORK
from heyllm_core.tap import certificates

AUTHORITY = trustme.CA()
HEAD = "import http.client, json, os, socket, ssl, urllib.parse, httpx\nfrom client import *\n"
ANYTHING = {"prompt": "Hello", "expect": {"text": {"$minLength": 1}}}


@pytest.fixture
def shop(project, serve):
    project.env["SSL_CERT_FILE"] = str(project.write("ca.pem", AUTHORITY.cert_pem.bytes()))
    shop = Shop(project, serve, AUTHORITY)
    shop.suite({"a": ANYTHING})
    return shop


def app(project, body):
    """It asks the model, and then answers with what `body` returns."""
    lines = "\n".join(f"    {line}" for line in body.strip().split("\n"))
    project.write("client.py", CLIENT)
    own = "def answer(request):\n    ask(request['messages'])\n    return json.dumps(work())\n"
    project.write("agent.py", f"{HEAD}def work():\n{lines}\n{own}")


def said(ran, name="a"):
    assert "text" in ran.results[name]["attempts"][0], ran.out
    return json.loads(ran.results[name]["attempts"][0]["text"])


ISSUER = """
def issuer(url):
    with httpx.stream("GET", url) as response:
        tls = response.extensions["network_stream"].get_extra_info("ssl_object")
        return tls.getpeercert(True).hex(), tls.getpeercert()["issuer"][0][0][1]
"""


def test_only_a_listed_host_gets_the_taps_certificate(project, shop, serve):
    other = serve(orders, AUTHORITY)
    app(project, f"{ISSUER}\nreturn [issuer({shop.orders.url!r}), issuer({other.url!r})]")
    ran = project.run()
    (_, listed), (unlisted, _) = said(ran)
    its_own = ssl.get_server_certificate(("127.0.0.1", other.server_port))
    assert (listed, unlisted) == ("heyllm tap", ssl.PEM_cert_to_DER_cert(its_own).hex())
    assert steps_of(ran.results["a"], "tunnel") == [{"type": "tunnel", "origin": other.url}]
    assert f'services: {{local: {{url: "{other.url}"}}}}' in ran.says("a")


def test_a_thread_takes_over_the_connections_of_one_that_has_just_ended():
    transports = []

    @heyllm_http.handing_on_connections()
    def connect():
        transports.append(heyllm_http._transport(False, None, OUR_NETWORK))

    for _ in range(2):
        (thread := threading.Thread(target=connect)).start()
        thread.join()
    assert transports[0] is transports[1]


def test_heyllm_tap_prints_only_the_calls_of_a_kept_connection(project, shop):
    project.write("twice.py", "import httpx, sys\nlist(map(httpx.Client().get, sys.argv[1:]))")
    ran = project.sh(f"heyllm-tap -- python twice.py {shop.orders.url}/1 {shop.orders.url}/2")
    assert [json.loads(line)["path"] for line in ran.out.splitlines()] == ["/1", "/2"]
    assert ran.err == ""


def test_a_provider_whose_address_is_written_in_is_tapped(project, shop, serve):
    shop.model = serve(echo, AUTHORITY)
    shop.suite({"a": {"prompt": "Hi", "expect": {"modelCalls": [{"text": "Hi"}]}}})
    app(project, "return 1")
    project.write(
        "client.py", CLIENT.replace('os.environ["OPENAI_BASE_URL"]', repr(shop.model.url))
    )
    assert project.run("--calls", "update").statuses == {"a": "pass"}
    shop.stop()
    assert project.run("--calls", "frozen").statuses == {"a": "pass"}


@pytest.mark.parametrize("flaw", ["issuer", "name"])
def test_a_bad_certificate_upstream_is_refused(project, shop, serve, flaw):
    shop.orders = serve(orders, trustme.CA() if flaw == "issuer" else AUTHORITY)
    if flaw == "name":
        shop.orders.url = shop.orders.url.replace("localhost", "127.0.0.1")
    shop.services = {"orders": {"url": shop.orders.url}}
    shop.write_agent()
    shop.suite({"a": ANYTHING | {"prompt": "find 7"}})
    ran = project.run()
    assert (ran.statuses, shop.orders.requests) == ({"a": "unverified"}, [])
    assert "CERTIFICATE_VERIFY_FAILED" in ran.says("a")


def test_the_ca_of_any_client_counts_upstream(project, shop):
    project.env["NODE_EXTRA_CA_CERTS"] = project.env["SSL_CERT_FILE"]
    project.env["SSL_CERT_FILE"] = str(project.write("other.pem", trustme.CA().cert_pem.bytes()))
    shop.suite({"a": FIND})
    assert project.run().statuses == {"a": "pass"}


def test_an_app_with_a_ca_file_of_its_own_is_told_the_variables(project, shop):
    own = 'ssl.create_default_context(cafile="ca.pem")'
    app(project, f"try: httpx.get({shop.orders.url!r}, verify={own})\nexcept httpx.HTTPError: pass")
    ran = project.run()
    assert ran.statuses == {"a": "unverified"}
    assert all(name in ran.says("a") for name in ("REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"))


STRANGER = """
proxy, statuses = urllib.parse.urlsplit(os.environ["HTTPS_PROXY"]), []
for method, target in (("CONNECT", "localhost:{port}"), ("GET", "{plain}/x")):
    for headers in ({{}}, {{"proxy-authorization": "Basic aGV5bGxtOmd1ZXNz"}}):
        connection = http.client.HTTPConnection(proxy.hostname, proxy.port)
        connection.request(method, target, headers=headers)
        statuses.append(connection.getresponse().status)
connection = http.client.HTTPConnection(urllib.parse.urlsplit(os.environ["ORDERS_URL"]).netloc)
connection.request("GET", "/", headers={{"host": "pages.example"}})
return [*statuses, connection.getresponse().status]
"""


def test_it_serves_nobody_without_the_password_that_its_children_get(project, shop, serve):
    plain = serve(orders)
    shop.services["orders"]["urlEnv"] = "ORDERS_URL"
    shop.suite({"a": ANYTHING})
    app(project, STRANGER.format(port=shop.orders.server_port, plain=plain.url))
    ran = project.run()
    assert (said(ran), ran.statuses) == ([407, 407, 407, 407, 403], {"a": "pass"})
    assert shop.orders.requests == plain.requests == []


def test_no_key_is_in_any_file(project, shop, tmp_path_factory, monkeypatch):
    temporary = tmp_path_factory.mktemp("temporary")
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    written = []

    def look(request):
        folders = (temporary, project.path)
        written.extend(f.read_bytes() for d in folders for f in d.rglob("*") if f.is_file())
        return orders(request)

    shop.orders.answer = look
    shop.suite({"a": FIND})
    assert project.run("--calls", "update").statuses == {"a": "pass"}
    authority = certificates._authority()
    key = serialization.load_pem_private_key(authority.private_key_pem.bytes(), None)
    number = key.private_numbers().private_value.to_bytes(32)
    assert any(authority.cert_pem.bytes() in data for data in written)
    assert not any(b"PRIVATE KEY" in data or number in data for data in written)
    assert not list(Path(temporary).glob("heyllm-ca-*"))


@contextlib.contextmanager
def corporate_proxy(seen):
    def attend(peer):
        for incoming, _ in peer.requests():
            seen.append((incoming.target, incoming.headers.get("proxy-authorization")))
            port = int(incoming.target.rpartition(":")[2])
            with socket.create_connection(("127.0.0.1", port)) as server:
                peer.open_tunnel()
                tunnels.join(peer.socket, server, peer.unread(), lambda _: True)

    with contextlib.closing(Port(0, attend)) as port:
        yield f"http://me:pw@{port.address}"


def test_the_users_own_proxy_is_used_unless_it_is_exempt(project, shop, serve):
    other, seen = serve(orders, AUTHORITY), []
    app(project, f"return [httpx.get(u).status_code for u in {[shop.orders.url, other.url]}]")
    with corporate_proxy(seen) as proxy:
        assert said(project.run(env={"HTTPS_PROXY": proxy})) == [200, 200]
        ran = project.run(env={"HTTPS_PROXY": proxy, "NO_PROXY": "localhost"})
    ports = shop.orders.server_port, other.server_port
    assert seen == [(f"localhost:{port}", "Basic bWU6cHc=") for port in ports]
    assert len(steps_of(ran.results["a"], "service")) == 1


def test_an_unlisted_plain_host_gets_and_gives_the_same_bytes(project, shop, serve):
    packed = b"\x1f\x8b not really"
    headers = {"content-encoding": "gzip", "set-cookie": ["a=1", "b=2"]}
    other = serve(lambda _: Response(packed, 418, headers))
    sending = f'httpx.stream("PUT", "{other.url}/a%2Fb?c=d", content=b"body")'
    read = 'r.status_code, b"".join(r.iter_raw()).hex(), r.headers.get_list("set-cookie")'
    app(project, f"with {sending} as r: return {read}")
    assert said(project.run()) == [418, packed.hex(), ["a=1", "b=2"]]
    (request,) = other.requests
    assert (request.path, request.text) == ("/a%2Fb?c=d", "body")
    assert "proxy-authorization" not in request.headers


def test_frozen_calls_refuse_an_unlisted_host_but_for_loopback(project, shop, serve):
    other = serve(orders)
    shop.suite(
        {"a": ANYTHING, "absent": {"prompt": "Hi", "expect": {"text": {"$notContains": "x"}}}}
    )
    app(project, "return 1")
    project.run("--calls", "update")
    # The name is reserved, and the tap refuses it without looking it up.
    urls = [other.url, "http://orders.invalid/7"]
    app(project, f"return [httpx.get(url).status_code for url in {urls}]")
    ran = project.run("--calls", "frozen")
    assert (said(ran), ran.statuses) == ([200, 403], {"a": "pass", "absent": "unverified"})
    assert 'services: {orders: {url: "http://orders.invalid"}}' in ran.says("absent")


def test_a_stream_from_a_service_is_not_held_back(project, shop):
    has_arrived = threading.Event()

    def answer(request):
        if request.path == "/got-it":
            has_arrived.set()
            return ""
        return (b"%d\n" % (n == 0 or has_arrived.wait(20)) for n in range(2))

    shop.orders.answer = answer
    url = shop.orders.url
    body = (
        f'lines = r.iter_lines(); return next(lines), httpx.get("{url}/got-it").text, next(lines)'
    )
    app(project, f'with httpx.stream("GET", "{url}") as r: {body}')
    assert said(project.run()) == ["1", "", "1"]


@pytest.mark.slow
def test_a_large_answer_passes_unkept_and_a_large_request_is_refused(project, shop):
    shop.orders.answer = lambda _: (b"x" * 2**20 for _ in range(100))
    download = "return sum(map(len, r.iter_raw()))"
    app(project, f'with httpx.stream("GET", "{shop.orders.url}") as r: {download}')
    ran = project.run("--calls", "update")
    assert said(ran) == 100 * 2**20
    assert len(ran.stream) < 20_000
    assert "went unfrozen" in ran.says("a")
    app(project, f'return httpx.post("{shop.orders.url}", content=b"x" * 10**8).status_code')
    ran = project.run()
    assert ran.statuses == {"a": "unverified"}
    assert "larger than 64 MiB" in ran.says("a")
    assert shop.writes == 0


@pytest.fixture
def websocket():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    AUTHORITY.issue_cert("localhost").configure_cert(context)

    def shout(connection):
        with contextlib.suppress(ConnectionClosed):
            for message in connection:
                connection.send(message.upper())

    with serve_websockets(shout, "127.0.0.1", 0, ssl=context) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"localhost:{server.socket.getsockname()[1]}"


# The connection stays open from one case to the next.
OVER_A_WEBSOCKET = """
from websockets.sync.client import connect
if "open" not in vars(work):
    work.open = connect("wss://{}/talk")
work.open.send("hi")
return work.open.recv()
"""


@pytest.mark.parametrize("end", ["service", "provider"])
def test_a_websocket_passes_and_proves_no_absence(project, shop, websocket, end):
    absence = {"serviceCalls": []} if end == "service" else {"modelCalls": {"$maxLength": 1}}
    cases = {"a": ANYTHING, "absent": {"prompt": "Hi", "expect": absence}}
    shop.services = {"voice": {"url": f"https://{websocket}"}} if end == "service" else {}
    shop.suite(cases, concurrency=1, tap=["model", "voice"] if end == "provider" else "model")
    config = json.loads((project.path / "heyllm.yaml").read_text())
    config["providers"]["voice"] = shop.model.provider(baseUrl=f"https://{websocket}", model="v")
    project.write("heyllm.yaml", json.dumps(config))
    app(project, OVER_A_WEBSOCKET.format(websocket))
    ran = project.run()
    assert (said(ran), ran.statuses["a"], ran.statuses["absent"]) == ("HI", "pass", "unverified")
    assert "cannot read the WebSocket to voice" in ran.says("absent")
