"""Providers that are crowded, dead or forbidden, and answers that are odd as HTTP."""

import contextlib
import gzip
import itertools
import socket
import threading
import time

import pytest

from harness.judges import by_word
from harness.project import layer
from harness.servers import Response, chat, echo
from harness.system import wait_until
from heyllm_core.errors import Unverified
from heyllm_core.runtime import http

pytestmark = pytest.mark.slow


def suite(project, server, cases, concurrency=8, **provider):
    asks = {f"c{n}": {"prompt": f"p{n}", "expect": {"text": f"p{n}"}} for n in range(cases)}
    settings = {key: value for key, value in server.provider().items() if key != "retries"}
    llm = layer("llm", asks, provider="p", concurrency=concurrency)
    project.suite(llm, providers={"p": settings | provider})


class Narrow:
    """Admits `seats` calls at once, and answers the rest with 429."""

    def __init__(self, seats, headers):
        self.seats, self.headers, self.lock = seats, headers, threading.Lock()
        self.inside = self.most = self.refused = 0

    def __call__(self, request):
        with self.lock:
            if self.inside >= self.seats:
                self.refused += 1
                return Response({"error": {"message": "slow down"}}, 429, self.headers)
            self.inside += 1
            self.most = max(self.most, self.inside)
        time.sleep(0.03)
        with self.lock:
            self.inside -= 1
        return by_word(request) if "[RUBRIC]" in request.text else echo(request)


@pytest.mark.parametrize("headers", [{}, {"retry-after": "0.3"}])
def test_a_server_that_admits_4_completes_a_suite_that_asks_for_32(project, serve, headers):
    narrow = Narrow(4, headers)
    suite(project, serve(narrow), 100, concurrency=32)
    assert list(project.run().statuses.values()) == ["pass"] * 100
    assert 0 < narrow.refused < 60


def test_a_judge_on_the_same_crowded_server_waits_its_turn(project, serve):
    cases = {f"c{n}": {"prompt": "sorry", "expect": {"satisfies": "is sorry"}} for n in range(60)}
    llm = layer("llm", cases, provider="p", judge="p", concurrency=32)
    project.suite(llm, providers={"p": serve(Narrow(4, {})).provider(retries=2)})
    assert list(project.run(pipes=True).statuses.values()) == ["pass"] * 60


def test_concurrency_recovers(project, serve):
    narrow = Narrow(1, {})

    def widening(request):
        narrow.seats = 1 if len(server.requests) < 20 else 99
        return narrow(request)

    server = serve(widening)
    suite(project, server, 150)
    assert (project.run().headline, narrow.refused > 0, narrow.most >= 4) == ("PASS", True, True)


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (Response({"error": {"message": "bad key"}}, 401), "bad key"),
        (Response({"error": {"type": "insufficient_quota"}}, 429), "quota is exhausted"),
        (Response("down", 503), "HTTP 503"),
        (Response("busy", 429), "HTTP 429"),
    ],
)
def test_a_dead_provider_is_found_out_in_a_few_calls(project, serve, answer, said):
    server = serve(lambda _: answer)
    suite(project, server, 100)
    ran = project.run()
    assert list(ran.statuses.values()) == ["unverified"] * 100
    assert len(server.requests) <= 20
    assert all(said in ran.says(name) for name in ran.statuses)


def test_faults_of_single_cases_do_not_stop_the_others(project, serve):
    server = serve(lambda r: Response("no", 400) if len(server.requests) <= 20 else echo(r))
    suite(project, server, 25, concurrency=1)
    assert list(project.run().statuses.values()).count("pass") == 5


def test_a_run_of_requests_that_break_the_server_does_not_end_the_suite(project, serve):
    server = serve(lambda r: Response("", 500) if len(server.requests) <= 8 else echo(r))
    suite(project, server, 40, concurrency=1, retries=0)
    assert list(project.run().statuses.values()).count("pass") >= 28


def test_a_bad_key_is_found_out_under_a_cap_too(project, serve):
    server = serve(lambda _: Response({"error": {"message": "API key not valid"}}, 400))
    suite(project, server, 40, concurrency=32, requestsPerMinute=600)
    assert (project.run().code, len(server.requests) <= 6) == (2, True)


def test_requests_per_minute_holds_for_subject_and_judge_together(project, serve):
    server = serve(lambda r: by_word(r) if "[RUBRIC]" in r.text else chat("sorry"))
    cases = {f"c{n}": {"prompt": "x", "expect": {"satisfies": "is sorry"}} for n in range(8)}
    providers = {"p": server.provider(requestsPerMinute=600)}
    project.suite(layer("llm", cases, provider="p", judge="p"), providers=providers)
    started = time.monotonic()
    assert (project.run(pipes=True).headline, len(server.requests)) == ("PASS", 16)
    assert time.monotonic() - started >= 15 * 0.1


@contextlib.contextmanager
def speaking(chunks):
    """A server that answers one request with these bytes."""

    def answer():
        with listener.accept()[0] as connection, contextlib.suppress(OSError):
            request = b""
            while not request.endswith(b"{}"):
                request += connection.recv(1 << 16)
            for chunk in chunks:
                connection.sendall(chunk)
                time.sleep(0.01)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer, daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        yield lambda timeout=20: http.send(http.Call("POST", url, {}, b"{}", timeout))


OK, CHUNKED = b"HTTP/1.1 200 OK\r\n", b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n"


@pytest.mark.parametrize(
    "chunks",
    [
        [OK, b"Content-Length: 3\r", b"\n\r\n\xc3", b"\xa9!"],
        [CHUNKED, b"2\r\n\xc3\xa9\r\n1\r\n!\r\n0\r\n\r\n"],
        [b"HTTP/1.0 200 OK\r\n\r\n", "é!".encode()],
        [b"HTTP/1.1 100 Continue\r\n\r\n", OK, b"content-length: 3\r\n\r\n\xc3\xa9!junk"],
        [OK, b"content-encoding: gzip\r\n\r\n", gzip.compress("é!".encode())],
        [OK, b"content-type: text/plain; charset=latin-1\r\n\r\n\xe9!"],
    ],
)
def test_every_framing_gives_the_same_answer(chunks):
    with speaking(chunks) as send:
        answer = send()
    assert (answer.status, answer.text) == (200, "é!")


@pytest.mark.parametrize(
    ("chunks", "timeout", "said"),
    [
        ([], 20, "without sending a response"),
        ([OK, b"content-length: 9\r\n\r\n{}"], 20, "without sending complete message body"),
        ([CHUNKED, b"2\r\n{}\r\n"], 20, "without sending complete message body"),
        ([b"SSH-2.0\r\n\r\n"], 20, "illegal status line"),
        (itertools.chain([OK, b"\r\n"], itertools.repeat(b" ")), 0.2, "timed out"),
        (itertools.chain([OK, b"\r\n"], itertools.repeat(b" " * (1 << 24))), 20, "larger than"),
        ([OK, b"content-encoding: gzip\r\n\r\n", gzip.compress(bytes(65 << 20), 1)], 20, "larger"),
    ],
)
def test_a_cut_or_endless_answer_is_never_taken_for_a_whole_one(chunks, timeout, said):
    with speaking(chunks) as send, pytest.raises(Unverified, match=said):
        send(timeout)


def test_a_reader_that_stalls_stops_the_calls(project, serve):
    server = serve(lambda _: chat("x" * 100_000))
    suite(project, server, 200, concurrency=2)
    with project.start("exec heyllm run --report jsonl") as child:
        wait_until(lambda: server.requests)
        time.sleep(1)  # the longer, the stricter
        assert len(server.requests) < 30
        assert child.communicate()[0].count(b'"type":"result"') == 200
