"""What the tap adds to a call, and its memory over many."""

import http.client
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

PAIRS, MANY = 1000, 10_000
SYSTEM = "You answer questions about capitals. " * 50


def measure(server: str) -> None:
    """Runs this file behind heyllm-tap, as the app."""
    provider = {"kind": "openai-compatible", "baseUrl": f"{server}/0/v1", "model": "m"}
    tap = Path(sys.executable).with_name("heyllm-tap")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "heyllm.yaml").write_text(json.dumps({"providers": {"model": provider}}))
        command = [tap, "--", sys.executable, Path(__file__).absolute(), provider["baseUrl"]]
        done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True)
    if (printed := done.stdout.count(b'"text":"Paris"')) != 2 * PAIRS + MANY:
        sys.exit(f"the tap read {printed} calls")


class Client:
    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        self._connection = http.client.HTTPConnection(parts.netloc)
        self._path = f"{parts.path}/chat/completions"

    def ask(self, number: int, *, stream: bool) -> float:
        """The milliseconds to the whole reply, or to the first event of a stream."""
        messages = [
            {"role": "system", "content": SYSTEM},
            {"role": "user", "content": f"{number}?"},
        ]
        body = json.dumps({"model": "m", "messages": messages, "stream": stream}).encode()
        started = time.perf_counter()
        self._connection.request("POST", self._path, body, {"content-type": "application/json"})
        answer = self._connection.getresponse()
        first = answer.readline() if stream else answer.read()
        taken = time.perf_counter() - started
        assert b"Paris" in first, first
        answer.read()
        return taken * 1000


def megabytes_of_the_tap() -> float:
    status = Path(f"/proc/{os.getppid()}/status").read_text()
    return int(re.search(r"VmRSS:\s*(\d+)", status)[1]) / 1024


def main() -> None:
    clients = Client(sys.argv[1]), Client(os.environ["OPENAI_BASE_URL"])
    for stream, what in ((False, "a whole call"), (True, "the first token")):
        times = [[client.ask(n, stream=stream) for client in clients] for n in range(PAIRS)]
        direct, tapped = map(median, zip(*times, strict=True))
        print(f"  {what}: {direct:.2f} ms direct, {tapped:.2f} tapped; {tapped - direct:.2f} added")
    before = megabytes_of_the_tap()
    for number in range(MANY):
        clients[1].ask(number, stream=number % 2 == 0)
    print(f"  memory: {before:.1f} MB, and {megabytes_of_the_tap():.1f} after {MANY:,} more calls")


if __name__ == "__main__":
    main()
