"""How fast the HTML report of a large run opens, and answers a key press. It needs Chromium.

Each time is taken inside the page, up to the frame that shows the answer.
"""

import argparse
import json
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

WORDS = (
    "order saddle refund parcel warranty helmet delivery invoice chain courier size lamp".split()
)
PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
WATCH = f"""
addEventListener("keydown", (event) => {{
  window.answered = {PAINTED}.then(() => performance.now() - event.timeStamp);
}}, true);
window.opened = new Promise((done) => addEventListener("load", done))
  .then(() => {PAINTED}).then(() => performance.now());
"""


class Model(BaseHTTPRequestHandler):
    """It answers in 120 words, and as a judge passes nine replies in ten."""

    def do_POST(self) -> None:
        asked = self.rfile.read(int(self.headers["content-length"]))
        dice = random.Random(asked)
        text = " ".join(dice.choices(WORDS, k=120))
        if b"[RUBRIC]" in asked:
            scores = {"satisfies-1": dice.random() < 0.9}
            text = json.dumps({"reasoning": text[:200], "scores": scores})
        choice = {"message": {"content": text}, "finish_reason": "stop"}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [choice]}).encode())

    def log_message(self, *_: object) -> None:
        pass


def write_report(folder: Path, size: int) -> Path:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/v1"
    cases = [
        {"name": f"c{n}", "prompt": f"Where is order {n}?", "expect": {"satisfies": "is helpful"}}
        for n in range(size)
    ]
    suite = {
        "providers": {
            name: {"kind": "openai-compatible", "baseUrl": url, "model": name} for name in "pj"
        },
        "layers": [{"name": "a", "kind": "llm", "provider": "p", "judge": "j", "cases": cases}],
    }
    (folder / "heyllm.yaml").write_text(json.dumps(suite))
    command = [sys.executable, "-m", "heyllm", "run", "--report", "html", "--report-file", "r.html"]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    server.shutdown()
    return folder / "r.html"


def press(page: Page, keys: list[str]) -> list[float]:
    times = []
    for key in keys:
        page.keyboard.press(key)
        times.append(page.evaluate("answered"))
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    times: dict[str, list[float]] = {"open": [], "a key, searching": [], "a key, labelling": []}
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        report = write_report(Path(folder), options.cases)
        print(f"{options.cases:,} judged cases, {report.stat().st_size / 1e6:.0f} MB")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(options.runs):
            with browser.new_context(offline=True) as context:
                page = context.new_page()
                page.add_init_script(WATCH)
                page.goto(report.as_uri())
                times["open"].append(page.evaluate("opened"))
                page.focus("#search")
                times["a key, searching"] += press(page, [*"order 99", *["Backspace"] * 8])
                page.wait_for_selector("#list[aria-busy=false]")
                page.click("text=Label a random sample")
                page.wait_for_selector("#card")
                times["a key, labelling"] += press(page, ["p", "ArrowRight"] * 100)
    for name, each in times.items():
        print(f"{name}: median {statistics.median(each):.0f} ms, slowest {max(each):.0f} ms")


if __name__ == "__main__":
    main()
