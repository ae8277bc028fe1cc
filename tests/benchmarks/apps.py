"""Measures triage inside three tapped apps, with one planted fault at a time. It needs Node.

A run makes the record, drops all local state as a fresh clone would, plants the fault, and
runs `heyllm triage`. Each app reads from a service and writes to it, and uses a package.

Usage: scripts/bench apps [--seed N] [--cases N] [--rows PATTERN] [--verbose]
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from benchmarks.app_model import Model
from benchmarks.app_surroundings import Warehouse, install

HEYLLM = Path(sys.executable).with_name("heyllm")
SOURCES = Path(__file__).with_name("sample_apps")

NOISE_RUNS = 5  # Noise makes only one red in twenty cases.
SEVERE, PARTIAL = 0.05, 0.5
BLAMING = ("your-change", "config-changed", "model-drift", "judge-drift", "service-changed")
STREAM = {"text": "delta", "done": {"$event": "done"}}
VARIABLE = "WAREHOUSE_URL"
GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]


class App(NamedTuple):
    provider: dict
    layer: dict
    found_in: str  # The part of the second request that holds what the search found.


APPS = {
    "tool loop": App({"kind": "python", "function": "tool_loop:answer"}, {}, "tool result: find"),
    "retrieval": App({"kind": "python", "function": "retrieval:answer"}, {}, "user message"),
    "node server": App(
        {"kind": "http", "url": "/chat", "stream": STREAM},
        {"serve": {"command": "node server.mjs"}},
        "tool result: find",
    ),
}


class Fault(NamedTuple):
    name: str
    verdict: str
    step: tuple[int, str] | None = None
    edits: tuple[tuple[str, str], ...] = ()
    drifted_call: int | None = None
    harm: float = SEVERE
    deletes_data: bool = False
    warehouse: str = "well"
    package: str = "first"


def faults_of(name: str, app: App) -> list[Fault]:
    harmless = (("Be brief.", "Be short."),)
    prompt = (("Always look the item up.", "Save time."),)
    if name == "retrieval":
        answer = (("Quote the documents.", "Use your wits."),)
        second = Fault("Prompt edit", "your-change", (2, "system"), answer)
    else:
        tool = (("Finds an item.", "Deprecated."),)
        second = Fault("A tool's description", "your-change", (1, "tools"), tool)
    by_the_model = [
        Fault("Prompt edit", "your-change", (1, "system"), prompt),
        second,
        *(Fault(f"Drift at call {n}", "model-drift", (n, "reply"), (), n) for n in (1, 2)),
        Fault("Drift beside a harmless edit", "model-drift", (2, "reply"), harmless, 2),
    ]
    search = (('{item} ")', '{item}:")'), ("{item} `)", "{item}:`)"))
    parser = (
        ('.removeprefix("Answer: ")', '.partition(":")[0]'),
        ('.replace("Answer: ", "")', '.replace("Answer: ", "").trim()'),
    )
    service = "service-changed", (1, "service: warehouse")
    return [
        *by_the_model,
        *(fault._replace(name=f"{fault.name}, partial", harm=PARTIAL) for fault in by_the_model),
        Fault("A tool's code", "your-change", (2, app.found_in), search),
        Fault("Deleted data", "your-change", (2, app.found_in), deletes_data=True),
        Fault("The parser", "your-change", None, parser),
        Fault("The model's name", "config-changed", (1, "model"), (('"large"', '"small"'),)),
        *[Fault("Noise alone", "flaky")] * NOISE_RUNS,
        Fault("A changed service", *service, warehouse="renamed"),
        Fault("A changed service, for half the cases", *service, warehouse="half moved"),
        Fault("A changed service beside a harmless edit", *service, harmless, warehouse="renamed"),
        Fault(
            "A changed service beside a harmless upgrade",
            *service,
            warehouse="renamed",
            package="harmless",
        ),
        Fault("A service outage", *service, warehouse="down"),
        Fault("A service outage, of its writes alone", *service, warehouse="read-only"),
        Fault("A service that is gone", *service, warehouse="gone"),
        Fault(
            "Prompt edit beside a harmless change in a service",
            "your-change",
            (1, "system"),
            prompt,
            warehouse="richer",
        ),
        Fault(
            "Drift beside a harmless change in a service",
            "model-drift",
            (2, "reply"),
            (),
            2,
            warehouse="richer",
        ),
        Fault("An upgrade that cuts the prompt", "your-change", (1, "packages"), package="cuts"),
        Fault("An upgrade that spoils the reply", "your-change", (0, "packages"), package="spoils"),
        Fault(
            "Drift beside a harmless upgrade",
            "model-drift",
            (2, "reply"),
            (),
            2,
            package="harmless",
        ),
    ]


class Red(NamedTuple):
    is_right: bool
    is_wrong: bool
    has_right_step: bool
    calls: int


def write_project(folder: Path, app: App, url: str, service: str, cases: int) -> None:
    shutil.copytree(SOURCES, folder, dirs_exist_ok=True)
    install("first", folder)
    write_data(folder, range(cases))
    listed = [
        {"name": str(n), "prompt": f"Where is item{n}?", "expect": {"text": f"on shelf S{n}."}}
        for n in range(cases)
    ]
    layer = {"name": "app", "kind": "llm", "provider": "app", "tap": "model", "concurrency": 2}
    model = {"kind": "openai-compatible", "baseUrl": url, "model": "large"}
    suite = {
        "providers": {"app": app.provider, "model": model},
        # The Python apps go through the proxy, which Node's fetch may be too old for.
        "services": {"warehouse": {"url": service, **({"urlEnv": VARIABLE} if app.layer else {})}},
        "settings": {"python": ".venv/bin/python"},
        "layers": [layer | app.layer | {"cases": listed}],
    }
    (folder / "heyllm.yaml").write_text(json.dumps(suite))


def write_data(folder: Path, items: range) -> None:
    (folder / "data.json").write_text(json.dumps([f"item{n} is in B{n}" for n in items]))


def plant(fault: Fault, folder: Path, model: Model, cases: int) -> None:
    model.drifted_call = fault.drifted_call
    install(fault.package, folder)
    if fault.deletes_data:
        write_data(folder, range(0, cases, 2))
    for file in (folder / source.name for source in SOURCES.glob("*.*")):
        for old, new in fault.edits:
            file.write_text(file.read_text().replace(old, new))


def triaged(folder: Path, env: dict) -> tuple[list[dict], int]:
    """The results, and the calls of the gate."""
    done = subprocess.run(
        [HEYLLM, "triage", "--report=jsonl"], cwd=folder, env=env, capture_output=True
    )
    records = list(map(json.loads, done.stdout.splitlines()))
    results = [record for record in records if record["type"] == "result"]
    if not results or any(result["status"] not in ("pass", "fail") for result in results):
        sys.exit(f"The run did not check every case:\n{(done.stdout + done.stderr)[-3000:]!r}")
    return results, sum(r["usage"]["calls"] for r in records if r["type"] == "weighing")


def run(app: App, fault: Fault, seed: str, options: argparse.Namespace) -> list[Red]:
    with (
        tempfile.TemporaryDirectory() as scratch,
        Model(seed, fault.harm) as model,
        Warehouse() as warehouse,
    ):
        folder = Path(scratch)
        env = os.environ | {VARIABLE: warehouse.url}
        write_project(folder, app, model.url, warehouse.url, options.cases)
        subprocess.run([HEYLLM, "record"], cwd=folder, env=env, capture_output=True, check=True)
        if max(warehouse.picks.values()) > 1:
            sys.exit(f"{seed}: `heyllm record` sent a write twice")
        for words in ("init", "add -A", "commit -m recorded"):  # The commit stands for the code.
            subprocess.run([*GIT, *words.split()], cwd=folder, capture_output=True, check=True)
        shutil.rmtree(folder / ".heyllm/local")
        plant(fault, folder, model, options.cases)
        warehouse.become(fault.warehouse)
        before = model.calls
        results, of_the_gate = triaged(folder, env)
        served = model.calls - before
        model.shutdown()
    if (strays := warehouse.picks.total() - writes_in(results)) != 0:
        sys.exit(f"{seed}: {strays} writes reached the service that were not the run's own")
    reds = [score(result, fault, options) for result in results if "triage" in result]
    if not reds and fault.verdict != "flaky":
        sys.exit(f"{seed}: '{fault.name}' made no red, so it measured nothing")
    if fault.name == "The parser" and any(red.calls for red in reds):
        sys.exit(f"{seed}: triage asked the model about a fault in the parser")
    claimed = sum(red.calls for red in reds) + sum(result["usage"]["calls"] for result in results)
    claimed += of_the_gate
    if claimed != served:
        sys.exit(f"{seed}: heyllm counted {claimed} calls, but the model served {served}")
    return [red._replace(calls=red.calls + of_the_gate / len(reds)) for red in reds]


def writes_in(results: list[dict]) -> int:
    steps = (step for result in results for step in result["attempts"][0]["steps"])
    return sum(step.get("method") == "POST" and "status" in step for step in steps)


def score(result: dict, fault: Fault, options: argparse.Namespace) -> Red:
    if (fault.deletes_data or fault.warehouse == "half moved") and int(result["name"]) % 2 == 0:
        fault = Fault("Its data is still there", "flaky")
    triage = result["triage"]
    step = triage["evidence"].get("step")
    is_right = triage["verdict"] == fault.verdict
    has_right_step = is_right and (step and (step["call"], step["part"])) == fault.step
    if options.verbose and not has_right_step:
        print(f"  {result['id']}: {triage['verdict']} {step}: {triage['reason']}", file=sys.stderr)
    blames_chance = triage["verdict"] == "flaky" and triage["confidence"] != "low"
    is_wrong = not is_right and (triage["verdict"] in BLAMING or blames_chance)
    return Red(is_right, is_wrong, has_right_step, triage["usage"]["calls"])


def means(reds: list[Red]) -> list[float]:
    return [sum(column) / len(reds) for column in zip(*reds, strict=True)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cases", type=int, default=20)
    parser.add_argument("--rows", default="", help="a pattern for 'app: fault'")
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_args()
    by_fault: dict[str, list[Red]] = defaultdict(list)
    by_app: dict[str, list[Red]] = defaultdict(list)
    for name, app in APPS.items():
        for number, fault in enumerate(faults_of(name, app)):
            if re.search(options.rows, f"{name}: {fault.name}"):
                print(f"{name}: {fault.name}", file=sys.stderr)
                reds = run(app, fault, f"{options.seed} {name} {number}", options)
                by_fault[fault.name] += reds
                by_app[f"All in the {name}"] += reds
    every = [red for reds in by_app.values() for red in reds]
    print("| Fault | Reds | Right party | Wrong party | Right call and part | Calls a red |")
    print("|---|---|---|---|---|---|")
    for name, reds in (by_fault | by_app | {"All": every}).items():
        if reds:
            *shares, calls = means(reds)
            cells = " | ".join(f"{share:.1%}" for share in shares)
            print(f"| {name} | {len(reds)} | {cells} | {calls:.1f} |")
    right, wrong, step, _ = means(every)
    return 0 if right >= 0.95 and wrong <= 0.01 and step >= 0.9 else 1


if __name__ == "__main__":
    sys.exit(main())
