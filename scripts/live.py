"""Serves a small real model and runs the live example against it. Start it with scripts/live."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
START_SECONDS = 900


@contextlib.contextmanager
def serve(model: str, log: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [REPOSITORY / ".venv-live/bin/transformers", "serve", model]
    print(f"Starting {model} ...", file=sys.stderr)
    with log.open("wb") as output:
        server = subprocess.Popen(
            [*command, "--host", "127.0.0.1", "--port", str(port)], stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not is_listening(port):
            if server.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"The model server did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.5)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()


def is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def heyllm(project: Path, url: str, *arguments: str) -> int:
    print(f"\n$ heyllm {' '.join(arguments)}", flush=True)
    command = [REPOSITORY / ".venv/bin/heyllm", *arguments]
    code = subprocess.call(command, cwd=project, env={**os.environ, "LIVE_URL": url})
    print(f"(exit {code})", flush=True)
    return code


def judge(project: Path, url: str) -> int:
    """So small a model is a poor judge. What matters is that no pass rests on a lost vote."""
    saved = project / "judged.jsonl"
    heyllm(
        project,
        url,
        "run",
        "--only",
        "quality",
        "-v",
        "--report=jsonl",
        "--report-file=judged.jsonl",
    )
    records = map(json.loads, saved.read_text("utf-8").splitlines())
    results = [record for record in records if record["type"] == "result"]
    unread = [result for result in results if not result["attempts"][0].get("judgments")]
    print(f"\n{len(unread)} of {len(results)} cases got no readable vote from the judge.")
    if not results or any(result["status"] != "unverified" for result in unread):
        print("Each of those should have been unverified.", file=sys.stderr)
        return 1
    return 0


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        project = shutil.copytree(REPOSITORY / "docs/examples/live", Path(scratch, "project"))
        with serve(MODEL, Path(scratch, "server.log")) as url:
            if heyllm(project, url, "run", "--only", "hygiene,replies"):
                return 1
            return judge(project, url)


if __name__ == "__main__":
    sys.exit(main())
