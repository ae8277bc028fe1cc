"""Measures triage on cases whose cause is known, through the real executables and heyllm-mock.

Each situation has one green baseline run behind it. Usage: python scripts/triage_bench.py [SEED]
"""

import json
import math
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from pathlib import Path
from typing import NamedTuple

BIN = Path(sys.executable).parent
REDS = 250


class Situation(NamedTuple):
    old: float | None  # the old inputs' pass rate today; None if the case was not edited
    today: float
    verdict: str

    def __str__(self) -> str:
        return f"unedited {self.today}" if self.old is None else f"edited {self.old}/{self.today}"


class Measured(NamedTuple):
    causes: list[dict]
    seconds: float

    def share(self, test) -> float:
        return sum(map(test, self.causes)) / len(self.causes)


SITUATIONS = [
    Situation(None, 0.5, "flaky"),
    Situation(None, 0.7, "flaky"),
    Situation(None, 0.05, "model-drift"),
    Situation(None, 0, "model-drift"),
    Situation(0.6, 0.6, "flaky"),
    Situation(0, 0, "model-drift"),
    Situation(1, 0, "your-change"),
    Situation(0.9, 0.05, "your-change"),
]
IN_BETWEEN = [Situation(None, rate, "") for rate in (0.1, 0.2, 0.3, 0.4)]


def write_suite(folder: Path, url: str, cases: int, system: str) -> None:
    listed = [
        {"name": f"c{n}", "system": system, "prompt": f"question {n}", "expect": {"text": "right"}}
        for n in range(cases)
    ]
    suite = {
        "providers": {"p": {"kind": "openai-compatible", "baseUrl": url, "model": "m"}},
        "layers": [{"name": "bench", "kind": "llm", "provider": "p", "cases": listed}],
    }
    (folder / "heyllm.yaml").write_text(json.dumps(suite))


def write_script(folder: Path, situation: Situation) -> None:
    def dice(rate: float) -> list[dict]:
        return [{"reply": "right", "weight": rate}, {"reply": "wrong", "weight": 1 - rate}]

    old = situation.today if situation.old is None else situation.old
    rules = [
        {"when": {"mode": "default"}, "reply": "right"},
        {"when": {"system": "old"}, "oneOf": dice(old)},
        {"oneOf": dice(situation.today)},
    ]
    (folder / "mock.yaml").write_text(json.dumps({"rules": rules}))


def calls_so_far(url: str, mode: bytes) -> int:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{url}/_mock/mode", mode) as response:
        return json.load(response)["calls"]


def measure(situation: Situation, cases: int, seed: int) -> Measured:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_script(folder, situation)
        command = [BIN / "heyllm-mock", "mock.yaml", "--seed", str(seed)]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as mock:
            try:
                return triage(folder, mock.stdout.readline().strip(), situation, cases)
            finally:
                mock.terminate()


def triage(folder: Path, url: str, situation: Situation, cases: int) -> Measured:
    def heyllm(*arguments: str) -> bytes:
        done = subprocess.run([BIN / "heyllm", *arguments], cwd=folder, capture_output=True)
        if done.returncode:
            sys.exit((done.stdout + done.stderr).decode()[-2000:])
        return done.stdout

    write_suite(folder, url, cases, "old")
    heyllm("run", "--update-baseline")
    write_suite(folder, url, cases, "old" if situation.old is None else "new")
    before, started = calls_so_far(url, b"today"), time.monotonic()
    stream = heyllm("triage", "--report", "jsonl")
    seconds = time.monotonic() - started
    causes = [r["triage"] for r in map(json.loads, stream.splitlines()) if "triage" in r]
    claimed = cases + sum(cause["usage"]["calls"] for cause in causes)
    if (served := calls_so_far(url, b"today") - before) != claimed:
        sys.exit(f"triage counted {claimed} calls, but the mock served {served}")
    return Measured(causes, seconds)


def figures(measured: Measured, verdict: str) -> list[float]:
    """Right, wrong, inconclusive, calls for each red case, and wrong among `high`."""
    high = [cause["verdict"] for cause in measured.causes if cause["confidence"] == "high"]
    return [
        measured.share(lambda cause: cause["verdict"] == verdict),
        measured.share(lambda cause: cause["verdict"] not in (verdict, "inconclusive")),
        measured.share(lambda cause: cause["verdict"] == "inconclusive"),
        measured.share(lambda cause: cause["usage"]["calls"]),
        sum(found != verdict for found in high) / max(1, len(high)),
    ]


def row(name: object, reds: int, values: list[float]) -> None:
    right, wrong, undecided, calls, high = values
    cells = f"{right:.1%} | {wrong:.1%} | {undecided:.1%} | {calls:.1f} | {high:.1%}"
    print(f"| {name} | {reds} | {cells} |", flush=True)


def main(seed: int) -> int:
    def run(situation: Situation, number: int) -> Measured:
        return measure(situation, math.ceil(REDS / (1 - situation.today)), seed * 100 + number)

    print("| Situation | Red cases | Right | Wrong | Inconclusive | Calls | `high` but wrong |")
    print("|---|---|---|---|---|---|---|")
    rows, reds = [], []
    for number, situation in enumerate(SITUATIONS):
        measured = run(situation, number)
        rows.append(figures(measured, situation.verdict))
        reds.append(len(measured.causes))
        row(situation, reds[-1], rows[-1])
    right, wrong, _, calls, high = means = [sum(c) / len(rows) for c in zip(*rows, strict=True)]
    row("**Average**", sum(reds), means)

    print("\n| Unedited rate | Red cases | flaky | model-drift | inconclusive | Calls |")
    print("|---|---|---|---|---|---|")
    for number, situation in enumerate(IN_BETWEEN, len(SITUATIONS)):
        measured = run(situation, number)
        counts = Counter(cause["verdict"] for cause in measured.causes)
        shares = (
            f"{counts[v] / counts.total():.0%}" for v in ("flaky", "model-drift", "inconclusive")
        )
        spent = measured.share(lambda cause: cause["usage"]["calls"])
        print(f"| {situation.today} | {counts.total()} | {' | '.join(shares)} | {spent:.1f} |")

    seconds = measure(Situation(0, 0, ""), 80, seed).seconds
    print(f"\n80 red cases (edited 0/0): {seconds:.1f} s for the whole `heyllm triage`")
    met = right >= 0.95 and wrong <= 0.01 and calls <= 9 and high <= 0.01 and seconds < 20
    return 0 if met and min(reds) >= 200 else 1


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 1))
