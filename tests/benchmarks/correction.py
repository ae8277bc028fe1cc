"""How often the 95% interval of a corrected pass rate holds the truth.

scripts/bench correction [--runs N] [--seed S] [--pairs FILE]

FILE is JSONL with a `human` and a `judge` label in each row, such as LLMBar's. Its rows then
stand for the world, and its first row's `human` label for a pass.
"""

import argparse
import itertools
import json
import random
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from heyllm_report.correction.rate import PPI, ROGAN_GLADEN, Confusion, NotCorrected, Rate

Pairs = list[tuple[bool, bool]]  # the person's verdict and the judge's
# How often each passes a good reply, and a bad one.
JUDGES = {"good": (0.95, 0.1), "lenient": (0.97, 0.5), "strict": (0.7, 0.05), "weak": (0.8, 0.3)}
RATES = (0.3, 0.6, 0.8, 0.9)
LABELS = (30, 100, 300)
CASES = 625


class World(NamedTuple):
    name: str
    truth: float
    draw: Callable[[random.Random, int], Pairs]


class Row(NamedTuple):
    held: float  # among the runs that were not refused
    refused: float
    width: float


def simulated(rate: float, judge: str) -> World:
    good, bad = JUDGES[judge]
    pairs = [(True, True), (True, False), (False, True), (False, False)]
    weights = [rate * good, rate * (1 - good), (1 - rate) * bad, (1 - rate) * (1 - bad)]
    return World(f"{judge} at {rate}", rate, lambda dice, n: dice.choices(pairs, weights, k=n))


def recorded(file: Path) -> World:
    rows = [json.loads(line) for line in file.read_text("utf-8").splitlines()]
    pairs = [(row["human"] == rows[0]["human"], row["judge"] == rows[0]["human"]) for row in rows]
    truth = sum(human for human, _ in pairs) / len(pairs)
    return World(file.name, truth, lambda dice, n: dice.choices(pairs, k=n))


def measure(world: World, method: str, labels: int, runs: int, seed: int) -> Row:
    dice, intervals = random.Random(f"{seed} {world.name} {method} {labels}"), []
    for _ in range(runs):
        run = world.draw(dice, CASES)
        labelled = run[:labels] if method == PPI else world.draw(dice, labels)
        rate = Rate(sum(judge for _, judge in run), CASES)
        try:
            intervals.append(rate.estimate(method, Confusion.of(labelled))[1:])
        except NotCorrected:
            continue
    given = max(1, len(intervals))
    held = sum(low <= world.truth <= high for low, high in intervals) / given
    return Row(held, 1 - len(intervals) / runs, sum(high - low for low, high in intervals) / given)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=4000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--pairs", type=Path)
    parser.add_argument("--verbose", action="store_true", help="Print a line for each world.")
    given = parser.parse_args()
    worlds = [simulated(rate, judge) for rate in RATES for judge in JUDGES]
    worlds = [recorded(given.pairs)] if given.pairs else worlds
    print("| Method | Labels | Held, on average | Held, at worst | Refused | Width |")
    for method, labels in itertools.product((PPI, ROGAN_GLADEN), LABELS):
        rows = [measure(world, method, labels, given.runs, given.seed) for world in worlds]
        held, refused, width = (sum(column) / len(rows) for column in zip(*rows, strict=True))
        worst = min(row.held for row in rows)
        print(f"| {method} | {labels} | {held:.1%} | {worst:.1%} | {refused:.0%} | {width:.2f} |")
        for world, row in zip(worlds, rows, strict=True) if given.verbose else ():
            print(f"    {world.name:16} {row.held:.1%} refused {row.refused:.0%} {row.width:.2f}")


if __name__ == "__main__":
    main()
