"""What the proxy adds to a suite of 200 ms calls over TLS, and its memory under a large body.

Usage: scripts/bench proxy [--runs N]
"""

import argparse
import json
import os
import ssl
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median

import trustme

from benchmarks.instant_model import REPLY
from benchmarks.speed import HEYLLM, watch_memory

CASES, AT_ONCE, DELAY = 300, 4, 0.2
MEGABYTE = b"x" * 10**6

# Both addresses are written in, so every call goes through the proxy.
APP = """
import httpx

client = httpx.Client(timeout=60, limits=httpx.Limits(max_keepalive_connections={kept}))

def ask(request):
    client.get("{service}/orders/7").raise_for_status()
    body = dict(model="m", messages=request["messages"])
    reply = client.post("{model}/chat/completions", json=body).json()
    return reply["choices"][0]["message"]["content"]

def download(request):
    with client.stream("GET", "{target}/large") as answer:
        assert sum(map(len, answer.iter_raw())) == 10**8
    return ask(request)

def upload(request):
    pieces = (b"x" * 10**6 for _ in range(100))
    client.post("{target}/large", content=pieces, headers={{"content-length": str(10**8)}})
    return ask(request)
"""


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, authority: trustme.CA) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("localhost").configure_cert(context)
        self.socket = context.wrap_socket(self.socket, True, do_handshake_on_connect=False)
        self.url = f"https://localhost:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        self.send([MEGABYTE] * 100 if self.path == "/large" else [b'{"state": "shipped"}'])

    def do_POST(self) -> None:
        left = int(self.headers["content-length"])
        while left and (piece := self.rfile.read(min(left, len(MEGABYTE)))):
            left -= len(piece)
        self.send([json.dumps(REPLY).encode()])

    def send(self, pieces: list[bytes]) -> None:
        time.sleep(DELAY)
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(sum(map(len, pieces))))
        self.end_headers()
        self.wfile.writelines(pieces)

    def log_message(self, *_: object) -> None:
        pass


class Bench:
    def __init__(self) -> None:
        self.authority = trustme.CA()
        self.model, self.service, self.unlisted = (Server(self.authority) for _ in range(3))

    def run(self, function: str, cases: int, *, tap: bool, kept: int = 20, target: str = ""):
        """The seconds of the whole command, the peak megabytes of exec, and the results."""
        listed = [
            {"name": str(n), "prompt": f"{n}?", "expect": {"text": "Paris"}} for n in range(cases)
        ]
        layer = {"name": "app", "kind": "llm", "provider": "app", "concurrency": AT_ONCE}
        model = {"kind": "openai-compatible", "baseUrl": f"{self.model.url}/v1", "model": "m"}
        suite = {
            "providers": {"app": {"kind": "python", "function": f"app:{function}"}, "model": model},
            "layers": [layer | {"cases": listed} | ({"tap": "model"} if tap else {})],
        } | ({"services": {"orders": {"url": self.service.url}}} if tap else {})
        app = APP.format(model=model["baseUrl"], service=self.service.url, kept=kept, target=target)
        env = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            (folder / "heyllm.yaml").write_text(json.dumps(suite))
            (folder / "app.py").write_text(app)
            self.authority.cert_pem.write_to_path(folder / "ca.pem")
            env["SSL_CERT_FILE"] = str(folder / "ca.pem")
            peaks, done, started = {}, threading.Event(), time.monotonic()
            command = [HEYLLM, "run", "--report=jsonl"]
            outputs = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
            with subprocess.Popen(command, cwd=folder, env=env, **outputs) as child:
                threading.Thread(target=watch_memory, args=(child.pid, peaks, done)).start()
                records = list(map(json.loads, child.stdout))
            done.set()
        megabytes = max(size for name, size in peaks.values() if "exec" in name)
        return time.monotonic() - started, megabytes, [r for r in records if r["type"] == "result"]

    def time(self, *, tap: bool, kept: int) -> float:
        seconds, _, results = self.run("ask", CASES, tap=tap, kept=kept)
        steps = [step["type"] for result in results for step in result["attempts"][0]["steps"]]
        passed = sum(result["status"] == "pass" for result in results)
        if passed != CASES or steps.count("service") != CASES * tap:
            sys.exit(f"{passed} cases passed, with {steps.count('service')} calls to the service")
        return seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="for each median")
    runs, bench, shares = parser.parse_args().runs, Bench(), []
    for what, kept in (("kept connections", 20), ("a new connection for each call", 0)):
        times = [[bench.time(tap=tap, kept=kept) for tap in (False, True)] for _ in range(runs)]
        direct, tapped = map(median, zip(*times, strict=True))
        shares.append(tapped / direct - 1)
        print(f"{what}: {direct:.2f} s untapped, {tapped:.2f} s tapped; {shares[-1]:.1%} added")
    print(f"no large body: {bench.run('ask', 1, tap=True)[1]} MB")
    for function in ("download", "upload"):
        for what, server in (("a service", bench.service), ("an unlisted host", bench.unlisted)):
            _, megabytes, [result] = bench.run(function, 1, tap=True, target=server.url)
            print(f"100 MB {function}, {what}: {megabytes} MB, {result['status']}")
    return 0 if max(shares) <= 0.03 else 1


if __name__ == "__main__":
    sys.exit(main())
