"""The service and the package that the sample apps depend on."""

import json
import shutil
import subprocess
import sys
import threading
import uuid
from collections import Counter
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

# Its version, what its `prompt` replaces, and what its `tidy` does.
RELEASES = {
    "first": ("1.0.0", "", ""),
    "harmless": ("1.1.0", "", ""),
    "cuts": ("2.0.0", "Always look the item up.", ""),
    "spoils": ("2.0.0", "", "shelf"),
}


def install(release: str, folder: Path) -> None:
    """As pip and npm would, with the project's own lists of what it needs."""
    version, of_prompts, of_replies = RELEASES[release]
    if not (folder / ".venv").exists():
        subprocess.run(
            [sys.executable, "-m", "venv", "--without-pip", folder / ".venv"], check=True
        )
    site = next(folder.glob(".venv/lib/*/site-packages"))
    for old in site.glob("shelfkit-*"):
        shutil.rmtree(old)
    cuts = {"prompt": json.dumps(of_prompts), "tidy": json.dumps(of_replies)}
    files = {
        ".gitignore": ".venv\nnode_modules\n",
        "requirements.txt": f"shelfkit=={version}\n",
        site / f"shelfkit-{version}.dist-info/METADATA": f"Name: shelfkit\nVersion: {version}\n",
        site / "shelfkit.py": "".join(
            f"{n} = lambda t: t.replace({c}, '')\n" for n, c in cuts.items()
        ),
        "package.json": json.dumps({"dependencies": {"shelfkit": version}}),
        "node_modules/shelfkit/package.json": json.dumps({"name": "shelfkit", "version": version}),
        "node_modules/shelfkit/index.js": "".join(
            f"exports.{name} = (text) => text.replace({cut}, '');\n" for name, cut in cuts.items()
        ),
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


class Warehouse(ThreadingHTTPServer):
    """Each answer has a time or an id that no other has."""

    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.state = "well"
        self.picks: Counter[str] = Counter()  # the writes that have come, by bin
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def become(self, state: str) -> None:
        self.state = state
        self.picks.clear()
        if state == "gone":
            self.__exit__()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def place_of(self, number: int) -> dict:
        has_moved = self.state == "half moved" and number % 2
        field = "location" if self.state == "renamed" else "place"
        more = {"aisle": "north"} if self.state == "richer" else {}
        shelf = "the yard" if has_moved else f"shelf S{number}"
        return {field: shelf, "at": datetime.now().isoformat(), **more}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        place = self.server.place_of(int(self.path.removeprefix("/bins/B")))
        self._send(503 if self.server.state == "down" else 200, place)

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.picks[body["bin"]] += 1
        self._send(503 if self.server.state == "read-only" else 201, {"id": uuid.uuid4().hex})

    def _send(self, status: int, body: dict) -> None:
        data = json.dumps(body if status < 500 else {"error": "Try again later."}).encode()
        self.send_response(status)
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_: object) -> None:
        pass
