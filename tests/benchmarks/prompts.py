"""Measures bisect and mutate where the truth is known, through the real commands and heyllm-mock.

Usage: scripts/bench prompts [SEED]. It exits 1 if a target is missed.
"""

import contextlib
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

BIN = Path(sys.executable).parent
RULES = 16
REDS = 320
PROMPTS = 40


class Bench:
    def __init__(self, folder: Path, url: str) -> None:
        self.folder, self.url = folder, url

    def stream(self, cases: list[dict], *arguments: str) -> list[dict]:
        provider = {"kind": "openai-compatible", "baseUrl": self.url, "model": "m"}
        layer = {"name": "bench", "kind": "llm", "provider": "p", "gate": False, "cases": cases}
        suite = {"providers": {"p": provider}, "layers": [layer]}
        (self.folder / "heyllm.yaml").write_text(json.dumps(suite))
        command = [BIN / "heyllm", *arguments, "--report", "jsonl"]
        done = subprocess.run(command, cwd=self.folder, capture_output=True)
        return [json.loads(line) for line in done.stdout.splitlines()]


@contextlib.contextmanager
def bench(rules: list[dict], seed: int) -> Iterator[Bench]:
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "mock.yaml").write_text(json.dumps({"seed": seed, "rules": rules}))
        command = [BIN / "heyllm-mock", "mock.yaml"]
        with subprocess.Popen(command, cwd=scratch, stdout=subprocess.PIPE, text=True) as mock:
            try:
                yield Bench(Path(scratch), mock.stdout.readline().strip())
            finally:
                mock.terminate()


def dice(rate: float) -> dict:
    return {"oneOf": [{"reply": "right", "weight": rate}, {"reply": "wrong", "weight": 1 - rate}]}


def case(name: str, lines: list[str], prompt: str = "Well?") -> dict:
    return {"name": name, "system": "\n".join(lines), "prompt": prompt, "expect": {"text": "right"}}


def bisect(good: float, bad: float, together: int, seed: int) -> tuple[float, float, int]:
    """Each case has a prompt of its own, so that none profits from another's culprit."""

    def guilty(number: int) -> set[int]:
        return {(number + 5 * step) % RULES for step in range(together)}

    def edited(number: int) -> list[str]:
        marks = {rule: f"BAD{order}" for order, rule in enumerate(sorted(guilty(number)))}
        return [f"- Rule {n} of case {number}, {marks.get(n, 'reworded')}." for n in range(RULES)]

    rules = [
        {"when": {"system": {"$contains": [f"BAD{n}" for n in range(together)]}}, **dice(bad)},
        dice(good),
    ]
    old = [case(f"{c}", [f"- Rule {n} of case {c}." for n in range(RULES)]) for c in range(REDS)]
    with bench(rules, seed) as place:
        records = place.stream(old, "run", "--update-baseline")
        frozen = sorted(int(r["name"]) for r in records if r.get("status") == "pass")
        records = place.stream([case(f"{c}", edited(c)) for c in frozen], "triage", "--bisect")
    reds = [record for record in records if "triage" in record]
    right = wrong = 0
    for red in reds:
        culprit = red["triage"].get("culprit", {})
        if culprit.get("status") in ("confirmed", "further-cause"):
            named = {edit["textLine"] - 1 for edit in culprit["edits"]}
            right += named == guilty(int(red["name"])) and culprit["status"] == "confirmed"
            wrong += named != guilty(int(red["name"]))
    calls = [red["usage"]["calls"] + red["triage"]["usage"]["calls"] for red in reds]
    cells = f"{right / len(reds):.1%} | {wrong / len(reds):.1%} | {fmean(calls):.1f} | {max(calls)}"
    print(f"| {good} / {bad} | {together} | {len(reds)} | {cells} |", flush=True)
    return right / len(reds), wrong / len(reds), max(calls)


def mutate(rate: float, seed: int) -> tuple[float, float]:
    """Even rules have a case that fails without them. Odd ones have a case that does not care."""
    rules = [
        {"when": {"user": f"topic {n}?", "system": {"$notContains": f"topic {n}."}}, **dice(0)}
        for n in range(0, RULES, 2)
    ]
    cases = [
        case(f"{p}-{n}", [f"- Prompt {p} on topic {m}." for m in range(RULES)], f"On topic {n}?")
        for p in range(PROMPTS)
        for n in range(RULES)
    ]
    with bench([*rules, dice(rate)], seed) as place:
        records = place.stream(cases, "mutate")
    green = {record["name"] for record in records if record.get("status") == "pass"}
    guarded, unguarded = [], []
    for mutant in (record for record in records if record["type"] == "mutant"):
        prompt, rule = mutant["text"].split()[2], mutant["lines"][0] - 1
        is_guarded = rule % 2 == 0 and f"{prompt}-{rule}" in green
        (guarded if is_guarded else unguarded).append(mutant)
    found, false = (fmean(m["status"] == "caught" for m in side) for side in (guarded, unguarded))
    calls = fmean(mutant["usage"]["calls"] for mutant in guarded + unguarded)
    cells = f"{found:.1%} of {len(guarded)} | {false:.1%} of {len(unguarded)}"
    print(f"| {rate} | {cells} | {calls:.1f} |", flush=True)
    return found, false


def main(seed: int) -> int:
    print("| Pass rates | Guilty edits | Red cases | Right | Wrong | Calls, mean | Calls, most |")
    print("|---|---|---|---|---|---|---|")
    steady, noisy = bisect(1, 0, 1, seed), bisect(0.9, 0.05, 1, seed)
    bisect(1, 0, 2, seed), bisect(0.9, 0.05, 2, seed)
    print("\n| Pass rate | Guarded, and caught | Unguarded, but caught | Calls for a mutant |")
    print("|---|---|---|---|")
    exact, flaky, _ = (mutate(rate, seed) for rate in (1, 0.8, 0.5))
    bisected = steady[0] == 1 and steady[2] <= 40 and noisy[0] >= 0.9 and noisy[1] <= 0.02
    return 0 if bisected and exact == (1, 0) and flaky[1] <= 0.02 else 1


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 1))
