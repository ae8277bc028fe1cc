"""Measures `heyllm compare` on 2,000 cases whose rates are known.

Usage: scripts/bench compare [--real RUNS] [--simulated RUNS] [--seed N]
"""

import argparse
import json
import random
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import median

from benchmarks import dice_model
from heyllm_compare.paired_trial import PairedTrial, Side
from heyllm_compare.series import PASS_RATE, Answer
from heyllm_core.experiments.engine import Outcome, follow

CASES, MARGIN, MOST_CALLS = 2000, 0.05, 4000
LARGE_FALL = (0.9, 0.6)
ROWS = [LARGE_FALL, (0.9, 0.8), (0.9, 0.85), (0.9, 0.9), (0.6, 0.6), (0.99, 0.99), (0.6, 0.9)]
GIT = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.invalid"]
Rates = tuple[float, float]


def simulated(
    rates: Rates, seed: object, cases: int = CASES, lost: float = 0
) -> tuple[PairedTrial, int]:
    """With its calls. `lost` is how often a failure of the new side cannot be checked."""
    dice, calls = random.Random(str(seed)), 0

    def outcome(side: Side) -> Outcome:
        nonlocal calls
        if calls == MOST_CALLS:
            return Outcome(None, "the budget ended", is_unpaid=True)
        calls += 1
        passed = dice.random() < rates[side.is_new]
        is_lost = lost and side.is_new and not passed and dice.random() < lost
        return Outcome(None, "lost") if is_lost else Outcome(passed)

    trial = PairedTrial({str(case): () for case in range(cases)}, MARGIN, dice)
    follow(trial.rule(), lambda sides: list(map(outcome, sides)))
    return trial, calls


def simulated_run(rates: Rates, seed: str) -> tuple[str, int]:
    trial, calls = simulated(rates, seed)
    return trial.series[PASS_RATE].answer, calls


def real_run(rates: Rates, seed: str) -> tuple[str, int]:
    rules = [dice_model.rule(rates[0], system="old"), dice_model.rule(rates[1])]
    with dice_model.project(rules, CASES, seed) as project:
        for words in ("init -q -b main", "add -A", "commit -q -m old"):
            subprocess.run([*GIT, *words.split()], cwd=project.folder, check=True)
        project.write_prompt("new")
        order = str(random.Random(seed).getrandbits(32))
        found = json.loads(project.heyllm("compare", "main", "--json", "--seed", order).stdout)
        return found["answer"], project.switch_to("default")


def table(one_run: Callable[[Rates, str], tuple[str, int]], runs: int, seed: int) -> bool:
    """Prints it, and says whether the targets were met."""
    print("| Old | New | Runs | Worse | Better | No worse | No answer | Median calls |")
    print("|---|---|---|---|---|---|---|---|")
    met = True
    with ProcessPoolExecutor() as pool:
        for rates in ROWS:
            seeds = [f"{seed} {rates} {number}" for number in range(runs)]
            found = list(pool.map(partial(one_run, rates), seeds))
            answers, calls = Counter(a for a, _ in found), median(c for _, c in found)
            shares = " | ".join(f"{answers[answer] / runs:.1%}" for answer in Answer)
            print(f"| {rates[0]} | {rates[1]} | {runs:,} | {shares} | {calls:,.0f} |", flush=True)
            if rates == LARGE_FALL:
                met &= calls <= 150
            if rates[0] == rates[1]:
                met &= answers[Answer.WORSE] <= 0.05 * runs
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--real", type=int, default=10)
    parser.add_argument("--simulated", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    met = []
    for name, one_run, runs in (
        ("Simulated", simulated_run, options.simulated),
        ("Through the executables", real_run, options.real),
    ):
        if runs:
            print(f"\n{name}:\n")
            met.append(table(one_run, runs, options.seed))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
