"""Seeded runs under faults. CHAOS_SEEDS=200 makes the long version."""

import contextlib
import json
import os
import random
import signal
import sqlite3
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import pytest

from harness.apps import CLIENT
from harness.judges import by_word, last_message
from harness.project import layer
from harness.servers import Reset, Response, chat, echo
from harness.system import wait_until

CASES = 24
BLOWS = [None, "heyllm-exec", "full disk", "heyllm-judge", "heyllm-snap", "heyllm-report", "heyllm"]
MARK = "CHAOS_RUN"
# It covers for a provider that fails, with words that every case would pass.
SERVER = """
from wsgiref.simple_server import make_server
from client import *

def web(environ, start_response):
    said = json.loads(environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"])))["message"]
    try:
        text = ask([{"role": "user", "content": said}])["content"]
    except Exception:
        text = "Please try again later."
    start_response("200 OK", [])
    return [text.encode()]

make_server("127.0.0.1", int(os.environ["PORT"]), web).serve_forever()
"""

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not Path("/proc/self/environ").exists(), reason="needs /proc"),
]


def stall():
    yield b'{"choices": '
    time.sleep(1)


FAULTS = [
    lambda: Reset,
    lambda: Response("", 429, {"retry-after": "0"}),
    lambda: Response("", 500, {"retry-after": "0"}),
    lambda: Response("<html>Bad gateway</html>", 502, {"retry-after": "0"}),
    lambda: Response(stall()),
    lambda: Response(json.dumps(chat("sorry"))[:-9]),
    lambda: Response(json.dumps(chat("sorry")), headers={"content-length": "9999"}),
    lambda: chat(""),
]


def truth(name):
    return "fail" if int(name[1:]) % 5 == 0 else "pass"


def processes(project):
    """Those that carry this run's mark, by id, with their names."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if f"{MARK}={project.path}\0".encode() in (folder / "environ").read_bytes():
                found[int(folder.name)] = (folder / "comm").read_text().strip()
    return found


def write_suite(project, server):
    def case(name, **expect):
        word = "sorry" if truth(name) == "pass" else "rude"
        return {"prompt": f"{word} {name}", "expect": expect}

    asks = {f"a{n}": case(f"a{n}", text={"$notContains": "rude"}) for n in range(CASES)}
    judged = {f"j{n}": case(f"j{n}", satisfies="is sorry") for n in range(CASES // 3)}
    tapped = {f"t{n}": case(f"t{n}", text={"$notContains": "rude"}) for n in range(CASES // 2)}
    project.write("client.py", CLIENT)
    project.write("server.py", SERVER)
    serve = {"command": f"sleep 99 & {sys.executable} server.py"}
    project.suite(
        layer("exec", {"e1": {"command": "sleep 99 >/dev/null 2>&1 &"}}),
        layer("llm", asks, provider="p", repeat=2),
        layer("llm", tapped, "tapped", provider="app", tap="p", serve=serve, concurrency=2),
        layer("llm", judged, "judged", provider="p", judge="p", gate=True),
        providers={
            "p": server.provider(retries=1, timeoutMs=500),
            "app": {"kind": "http", "url": "/"},
        },
    )
    return {name: truth(name) for name in ["e1", *asks, *tapped, *judged]}


def sound(request):
    return by_word(request) if "[RUBRIC]" in request.text else echo(request)


@pytest.mark.parametrize("seed", range(int(os.environ.get("CHAOS_SEEDS", len(BLOWS)))))
def test_every_case_has_one_true_result_or_the_run_is_not_verified(project, serve, seed):
    dice, blow = random.Random(seed), BLOWS[seed % len(BLOWS)]
    blow_at, fault_rate = dice.randrange(1, 3 * CASES), dice.choice([0.02, 0.1, 0.2])
    calls, lock = Counter(), threading.Lock()

    def unsound(request):
        with lock:
            calls[request.text] += 1
            own = random.Random(f"{seed} {calls[request.text]} {last_message(request)}")
            if calls.total() == blow_at:
                for pid in (pid for pid, name in processes(project).items() if name == blow):
                    os.kill(pid, signal.SIGKILL)
        return own.choice(FAULTS)() if own.random() < fault_rate else sound(request)

    server = serve(unsound)
    expected = write_suite(project, server)
    # No file can grow past a few blocks, as on a full disk. The report goes to a pipe.
    full = f"ulimit -f {dice.choice([0, 16, 100, 400])}; " if blow == "full disk" else ""
    ran = project.sh(f"{full}exec heyllm run --report jsonl", env={MARK: str(project.path)})
    whole = ran.out.rpartition("\n")[0]
    results = [r for r in map(json.loads, whole.splitlines()) if r["type"] == "result"]

    assert max(Counter(result["id"] for result in results).values(), default=1) == 1
    assert all(r["status"] in (expected[r["name"]], "unverified", "pending") for r in results)
    is_verified = {r["name"]: r["status"] for r in results} == expected
    assert ran.code in ((1, 2) if is_verified else (2,)) or (blow, ran.code) == ("heyllm", -9)
    assert is_verified or blow == "heyllm-report" or "NOT VERIFIED" in ran.err
    wait_until(lambda: not processes(project))
    for file in project.path.glob(".heyllm/local/*.sqlite"):
        with contextlib.closing(sqlite3.connect(file)) as store:
            assert store.execute("PRAGMA integrity_check").fetchall() == [("ok",)]

    server.answer = sound
    resumed = project.run("--resume")
    assert (resumed.code, resumed.statuses, "cache is off" in resumed.out) == (1, expected, False)
