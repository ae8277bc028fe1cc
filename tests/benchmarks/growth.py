"""Measures work that once grew faster than its input, at a usual size and at ten times that."""

import json
import resource
import subprocess
import sys
import tempfile
import threading
import uuid
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

HEYLLM = Path(sys.executable).with_name("heyllm")


class Handler(BaseHTTPRequestHandler):
    """A login at GET. At POST, a model that is long-winded if asked, and wrong if misled."""

    def do_GET(self) -> None:
        self.answer({"token": f"eyJhbGci.{uuid.uuid4().hex}"})

    def do_POST(self) -> None:
        sent = self.rfile.read(int(self.headers["content-length"]))
        text = "wrong" if b"rude" in sent else "right " * (17_000 if b"at length" in sent else 1)
        self.answer({"choices": [{"message": {"content": text}, "finish_reason": "stop"}]})

    def answer(self, body: dict) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_: object) -> None:
        pass


def write_suite(folder: Path, url: str, kind: str, cases: list[dict]) -> None:
    named = [{"name": f"case-{number}", **case} for number, case in enumerate(cases)]
    layer = {"name": "l", "kind": kind, "gate": True, "cases": named}
    layer |= {"provider": "p"} if kind == "llm" else {}
    provider = {"kind": "openai-compatible", "baseUrl": url, "model": "m"}
    suite = {"providers": {"p": provider}, "layers": [layer]}
    (folder / "heyllm.yaml").write_text(json.dumps(suite, indent=1))


def cpu_of(folder: Path, code: int, says: str, *arguments: str) -> str:
    """The CPU time of a command, which counts only if it ended as it should."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run([HEYLLM, *arguments], cwd=folder, capture_output=True, text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode != code or says not in done.stdout + done.stderr:
        sys.exit(f"exit {done.returncode}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return f"{after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime:.1f} s"


def logins(folder: Path, url: str, size: int) -> str:
    case = {"request": {"url": url}, "save": {"token": "json.token"}}
    write_suite(folder, url, "http", [case] * size)
    return cpu_of(folder, 0, "PASS", "run")


def bisect(folder: Path, url: str, kilobytes: int) -> str:
    items = [{"id": n, "tags": ["new"], "stock": {"inStore": True}} for n in range(kilobytes * 13)]
    prompt = "Be kind.\n" + json.dumps(items, indent=1) + "\nBe brief."
    case = {"system": "file:prompt.md", "prompt": "hi", "expect": {"text": "right"}}
    write_suite(folder, url, "llm", [case])
    (folder / "prompt.md").write_text(prompt)
    cpu_of(folder, 0, "PASS", "run", "--update-baseline")
    edited = prompt.replace("kind", "rude").replace("brief", "short").replace(" 40,", " 41,")
    (folder / "prompt.md").write_text(edited)
    return cpu_of(folder, 1, "culprit: 1 of 3", "triage", "--bisect")


def headings(folder: Path, url: str, size: int) -> str:
    for side in "ab":
        (folder / side).write_text("".join(f"# {side} {n}\n" for n in range(size)))
    write_suite(folder, url, "static", [{"compare": {"left": "file:a", "right": "file:b"}}])
    return cpu_of(folder, 1, "sections only on the left", "run")


def stale_ids(folder: Path, url: str, size: int) -> str:
    write_suite(folder, url, "exec", [{"command": "true"}] * size)
    (folder / "ids").write_text("\n".join(f"l/gone-{n}" for n in range(size // 10)))
    return cpu_of(folder, 2, "matches nothing", "validate", "--id-file", "ids")


def html(folder: Path, url: str, size: int) -> str:
    write_suite(folder, url, "llm", [{"prompt": "at length", "expect": {"text": "right"}}] * size)
    cpu_of(folder, 0, "PASS", "run", "--report", "html", "--report-file", "report.html")
    return f"{(folder / 'report.html').stat().st_size / 1e6:.0f} MB"


WORK: dict[str, tuple[Callable[[Path, str, int], str], int]] = {
    "logins that save a token": (logins, 200),
    "KB of JSON in a prompt under --bisect": (bisect, 61),
    "headings under compare": (headings, 20_000),
    "cases, with a tenth as many stale ids": (stale_ids, 10_000),
    "replies of 100 KB in an HTML report": (html, 500),
}


def main() -> None:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for name, (measure, usual) in WORK.items():
        for size in (usual, 10 * usual):
            with tempfile.TemporaryDirectory() as folder:
                figure = measure(Path(folder), f"http://127.0.0.1:{server.server_port}", size)
            print(f"{size:,} {name}: {figure}", flush=True)


if __name__ == "__main__":
    main()
