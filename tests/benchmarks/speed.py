"""Times heyllm and its peers on the same work. Start it with `scripts/bench speed`."""

import argparse
import contextlib
import fcntl
import json
import os
import re
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks import tap

HEYLLM = Path(sys.executable).with_name("heyllm")
QUIET_PEERS = {
    "PROMPTFOO_DISABLE_TELEMETRY": "1",
    "PROMPTFOO_DISABLE_UPDATE": "1",
    "PROMPTFOO_DISABLE_SHARING": "1",
    "PROMPTFOO_DISABLE_REMOTE_GENERATION": "1",
}


class Work(NamedTuple):
    cases: int
    delay: int  # milliseconds
    at_once: int
    tools: tuple[str, ...] = ("heyllm", "hey-llm-you-okay", "promptfoo")
    is_dataset: bool = False
    is_replay: bool = False  # the timed run is the second, under --changed-only

    @property
    def limit(self) -> float:
        return -(-self.cases // self.at_once) * self.delay / 1000


WORK = {
    "one": Work(1, 0, 8),
    "slow": Work(2_000, 200, 64),
    "instant": Work(10_000, 0, 64),
    "replay": Work(10_000, 0, 64, ("heyllm", "hey-llm-you-okay"), is_replay=True),
    "wide": Work(10_000, 1000, 256, ("heyllm", "hey-llm-you-okay")),
    "rows": Work(10_000, 0, 64, ("heyllm",), is_dataset=True),
    "many-rows": Work(100_000, 0, 64, ("heyllm",), is_dataset=True),
}


def write_suite(folder: Path, work: Work, url: str) -> None:
    """Ours and the first peer's, which read the same file; and promptfoo's."""
    questions = [f"Question {n}: what is the capital of France?" for n in range(work.cases)]
    case = "      - name: {}\n        prompt: '{}'\n        expect: {{ text: Paris }}\n"
    cases = "".join(case.format(f"c{n}", question) for n, question in enumerate(questions))
    if work.is_dataset:
        (folder / "rows.csv").write_text("\n".join(["question", *questions]))
        cases = case.format("c", "{{question}}") + "        dataset: rows.csv\n"
    (folder / "heyllm.yaml").write_text(
        f"version: 1\nproviders:\n  p: {{ kind: openai-compatible, baseUrl: '{url}', model: m }}\n"
        "layers:\n  - name: bench\n    kind: llm\n    provider: p\n    gate: true\n"
        f"    concurrency: {work.at_once}\n    cases:\n{cases}"
    )
    check = [{"type": "contains", "value": "Paris"}]
    theirs = {
        "prompts": ["{{question}}"],
        "providers": [{"id": "openai:chat:m", "config": {"apiBaseUrl": url, "apiKey": "none"}}],
        "tests": [{"vars": {"question": question}, "assert": check} for question in questions],
    }
    (folder / "promptfooconfig.json").write_text(json.dumps(theirs))


def commands(work: Work, *, isolated: bool) -> Iterator[tuple[str, list | None]]:
    """Each tool with its command, or None if it cannot be run here."""
    peers = Path(os.environ.get("PEERS", "."), "node_modules/.bin").absolute()
    flags = ["eval", "--no-cache", "--no-table", "--no-progress-bar", "-j", str(work.at_once)]
    known = {
        "heyllm": [HEYLLM, "run"],
        "hey-llm-you-okay": [peers / "heyllm", "run"],
        "promptfoo": [peers / "promptfoo", *flags] if isolated else None,
    }
    for tool in work.tools:
        yield tool, known[tool] if known[tool] and known[tool][0].exists() else None


def watch_memory(top: int, peaks: dict[int, tuple[str, int]], done: threading.Event) -> None:
    """Notes the name and peak resident size of each process under `top`. Linux only."""
    while not done.wait(0.1):
        unseen = [top]
        while unseen:
            with contextlib.suppress(OSError, TypeError):
                folder = Path("/proc", str(pid := unseen.pop()))
                status = (folder / "status").read_text()
                peak = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) // 1024
                peaks[pid] = status.split()[1], peak
                unseen += map(int, (folder / f"task/{pid}/children").read_text().split())


def measure(command: list, work: Work, server: str) -> tuple[float, dict]:
    """Times a run in a new folder. For a replay, an untimed first run fills the cache."""
    with tempfile.TemporaryDirectory() as folder:
        write_suite(Path(folder), work, f"{server}/{work.delay}/v1")
        if not work.is_replay:
            return timed(command, folder, server, work.cases)
        timed([*command, "--changed-only"], folder, server, work.cases)
        return timed([*command, "--changed-only"], folder, server, 0)


def timed(command: list, folder: str, server: str, calls_due: int) -> tuple[float, dict]:
    """A run counts only if it passed, and made exactly the calls that were due."""
    env = {k: v for k, v in os.environ.items() if "proxy" not in k.lower()}
    env |= {**QUIET_PEERS, "PROMPTFOO_CONFIG_DIR": folder}
    with tempfile.TemporaryFile() as log:
        peaks, done, started = {}, threading.Event(), time.monotonic()
        with subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log) as child:
            threading.Thread(target=watch_memory, args=(child.pid, peaks, done)).start()
        seconds = time.monotonic() - started
        done.set()
        calls = json.load(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(server))
        if child.returncode or calls != calls_due:
            log.seek(0)
            said = log.read()[-2000:].decode(errors="replace")
            sys.exit(f"{command[0]} exited with {child.returncode} after {calls} calls:\n{said}")
    return seconds, peaks


def raise_loopback() -> None:
    """A new network namespace has it down."""
    set_flags, up = 0x8914, 1
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, set_flags, struct.pack("16sH22x", b"lo", up))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="*", help=f"any of: {', '.join(WORK)}, tap")
    parser.add_argument("--runs", type=int, default=3, help="for each median; promptfoo gets one")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.isolated:
        raise_loopback()
    mock = [sys.executable, Path(__file__).with_name("instant_model.py")]
    with subprocess.Popen(mock, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = f"http://127.0.0.1:{server.stdout.readline().strip()}"
            for name in options.work or [*WORK, "tap"]:
                if name == "tap":
                    print("\ntap:", flush=True)
                    tap.measure(url)
                else:
                    compare(name, url, options)
        finally:
            server.terminate()


def compare(name: str, url: str, options: argparse.Namespace) -> None:
    work = WORK[name]
    print(
        f"\n{name}: {work.cases:,} x {work.delay} ms, {work.at_once} at once; limit {work.limit} s"
    )
    tools = dict(commands(work, isolated=options.isolated))
    measured = {tool: [] for tool, command in tools.items() if command}
    # In turns, so that a slow spell of the machine falls on all alike.
    for turn in range(options.runs * (5 if work.cases == 1 else 1)):
        for tool in (tool for tool in measured if tool != "promptfoo" or not turn):
            measured[tool].append(measure(tools[tool], work, url))
    for tool in tools:
        if tool not in measured:
            print(f"  {tool}: skipped; it needs $PEERS and, for promptfoo, a working `unshare`")
            continue
        seconds, peaks = zip(*measured[tool], strict=True)
        sizes = ", ".join(f"{process} {size}" for process, size in peaks[0].values())
        spread = f"{min(seconds):.2f} to {max(seconds):.2f}"
        print(f"  {tool}: {median(seconds):.2f} s ({spread}); peak MB: {sizes}", flush=True)


if __name__ == "__main__":
    main()
