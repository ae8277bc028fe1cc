import time
from email.utils import formatdate

import pytest

from harness.project import layer
from harness.servers import Response, Server, chat
from heyllm_core.exchange.http_errors import classify
from heyllm_core.runtime.http import Answer

NOW = {"retry-after": "0"}


def error(status, headers=NOW, **fields):
    return Response({"error": {"message": "sorry", **fields}}, status, headers)


# The first answer, the provider's `retries`, and the calls that are made. Later answers are fine.
ROWS = {
    **{f"status {code}": (error(code), 2, 2) for code in (408, 409, 429, 500, 503, 529)},
    **{f"status {code}": (error(code), 2, 1) for code in (400, 401, 403, 404)},
    "html": (Response("<html>Bad gateway</html>", 502), 2, 2),
    "cut body": (Response("{", headers={"content-length": "99"}), 2, 2),
    "no retries": (error(503), 0, 1),
    "told not to": (error(503, {"x-should-retry": "false"}), 2, 1),
    "told to": (error(400, {"x-should-retry": "true", **NOW}), 2, 2),
    "wait too long": (error(429, {"retry-after": "3600"}), 2, 1),
    "no credit": (error(402, {}), 2, 1),
    "credit soon": (error(402), 2, 2),
    "openai quota": (error(429, type="insufficient_quota"), 2, 1),
    "openai spend": (error(429, code="project_spend_limit_exceeded"), 2, 1),
    "anthropic spend": (error(429, details={"error_code": "enforced_spend_limit_reached"}), 2, 1),
    "gemini day": (error(429, details=[{"violations": [{"quotaId": "RequestsPerDay"}]}]), 2, 1),
    "gemini minute": (
        error(429, details=[{"violations": [{"quotaId": "RequestsPerMinute"}]}]),
        2,
        2,
    ),
    "hinted": (error(429, {"retry-after": "1"}), 2, 2),
}


@pytest.fixture(scope="module")
def ran(shared_project):
    times = {name: [] for name in [*ROWS, "always"]}

    def answer(request):
        name = request.json["messages"][0]["content"]
        times[name].append(time.monotonic())
        if name == "always":
            return error(503)
        return ROWS[name][0] if len(times[name]) == 1 else chat("fine")

    with Server(answer) as server:
        providers = {"r0": server.provider(), "r2": server.provider()}
        del providers["r2"]["retries"]
        cases = {
            name: {
                "provider": f"r{ROWS.get(name, (0, 2))[1]}",
                "prompt": name,
                "expect": {"text": "fine"},
            }
            for name in times
        }
        shared_project.suite(layer("llm", cases), providers=providers)
        return shared_project.run(), times


@pytest.mark.parametrize("name", ROWS)
def test_what_is_retried(ran, name):
    run, times = ran
    calls = ROWS[name][2]
    assert (len(times[name]), run.statuses[name]) == (calls, "pass" if calls == 2 else "unverified")


def test_three_tries_by_default(ran):
    assert len(ran[1]["always"]) == 3
    assert "HTTP 503: sorry (tried 3 times)" in ran[0].says("always")


def test_a_retry_never_comes_before_the_server_allows(ran):
    first, second = ran[1]["hinted"]
    assert second - first >= 1


@pytest.mark.parametrize(
    ("headers", "details", "delay"),
    [
        ({"retry-after-ms": "250", "retry-after": "9"}, [], 0.25),
        ({"retry-after": "1.5"}, [], 1.5),
        ({"retry-after": formatdate(0, usegmt=True)}, [], 0),
        ({"retry-after": "nan"}, [], None),
        ({}, [{"@type": "x/google.rpc.RetryInfo", "retryDelay": "38s"}], 38),
    ],
)
def test_delay_hints(headers, details, delay):
    assert classify(Answer(429, headers, "", 0), [{"error": {"details": details}}]).delay == delay
