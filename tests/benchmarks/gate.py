"""Measures the gate on suites whose rates are known, and triage on what the gate blocks.

A real run makes the record, drops all local state as a fresh clone would, and runs the suite.

Usage: scripts/bench gate [--real RUNS] [--simulated RUNS] [--seed N] [--rows PATTERN]
"""

import argparse
import json
import random
import re
import shutil
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import fmean
from typing import NamedTuple

from benchmarks import dice_model
from benchmarks.gate_worlds import Run, Simulation, World
from benchmarks.triage_worlds import BLAMING

MOST_EXTRA = 0.4  # calls of a quiet run of 30 or more cases
LEAST_CAUGHT = 0.8  # of the falls that the report says it could have missed
NOISY = (3, 1)


class Row(NamedTuple):
    name: str
    world: World
    least: float = 0  # of the runs, which exit 1
    most: float = 1

    @property
    def is_real(self) -> bool:
        """Whether the real project can stand for it."""
        return self.world.layers == 1 and not self.world.is_old_record


def both(names: tuple[str, str], world: World, **target: float) -> list[Row]:
    size = f"{world.cases} cases" + (" of Beta(3, 1)" if world.beta == NOISY else "")
    return [
        Row(f"{size}: {name}", world._replace(is_edited=is_edited), **target)
        for name, is_edited in zip(names, (False, True), strict=True)
    ]


def quiet(world: World, most: float) -> list[Row]:
    return both(("nothing changed", "harmless edit"), world, most=most)


def fall(world: World) -> list[Row]:
    return both((f"drift x{world.factor}", f"edit x{world.factor}"), world, least=0.9)


ROWS = [
    *quiet(World(30), 0.02),
    *quiet(World(200), 0.02),
    *quiet(World(10), 0.04),
    *quiet(World(30, beta=NOISY), 0.04),
    Row("30 cases: one broken", World(30, is_edited=True, broken=1), least=0.9),
    Row("200 cases: one broken", World(200, is_edited=True, broken=1), least=0.9),
    *fall(World(30, 0.8)),
    *fall(World(200, 0.8)),
    *fall(World(10, 0.6)),
    *fall(World(30, 0.6, beta=NOISY)),
    Row("10 cases: drift x0.6, harmless edit", World(10, 0.6, True, is_a_drift=True)),
    Row("30 cases: drift x0.8, harmless edit", World(30, 0.8, True, is_a_drift=True)),
    Row("200 cases of Beta(3, 1): harmless edit", World(200, 1, True, beta=NOISY), most=0.04),
    Row("10 layers of 10 cases: harmless edit", World(100, 1, True, layers=10), most=0.02),
    Row("Old record, 30 cases: harmless edit", World(30, 1, True, is_old_record=True), most=0.02),
    Row("Old record, 30 cases: one broken", World(30, 1, True, 1, is_old_record=True)),
    Row("Old record, 30 cases: edit x0.8", World(30, 0.8, True, is_old_record=True)),
]


class Trial(NamedTuple):
    run: Run
    blamed: set[str]  # the parties that triage named
    was_caught: bool | None = None  # a fall of the size that this run could have missed


def simulated_trial(world: World, seed: str) -> Trial:
    simulation = Simulation(world, seed)
    run = simulation.run()
    blamed = simulation.blamed() if run.exit_code == 1 else set()
    if world.is_harmed or run.exit_code or not run.could_miss:
        return Trial(run, blamed)
    return Trial(run, blamed, simulation.run(1 - run.could_miss).exit_code == 1)


def real_trial(world: World, seed: str) -> Trial:
    rules = []
    for case, rates in enumerate(world.draw(random.Random(seed))):
        rules += [
            dice_model.rule(rates.usual, case, mode="default"),
            dice_model.rule(rates.old, case, system="old"),
            dice_model.rule(rates.today, case),
        ]
    with dice_model.project(rules, world.cases, seed, "auto") as project:
        if (recorded := project.heyllm("record")).returncode:
            sys.exit(recorded.stdout.decode())
        shutil.rmtree(project.folder / ".heyllm/local")
        project.write_prompt("new" if world.is_edited else "old")
        recording = project.switch_to("today")
        ran = project.heyllm("triage" if world.is_harmed else "run", "--report", "jsonl")
        served = project.switch_to("today") - recording - world.cases
    records = list(map(json.loads, ran.stdout.splitlines()))
    probes = sum(r["usage"]["calls"] for r in records if r["type"] == "weighing")
    causes = [record["triage"] for record in records if "triage" in record]
    if (claimed := probes + sum(cause["usage"]["calls"] for cause in causes)) != served:
        sys.exit(f"the stream counts {claimed} probes, but the mock served {served}")
    blamed = {cause["verdict"] for cause in causes}.intersection(BLAMING)
    return Trial(Run(ran.returncode, recording, probes), blamed)


def cells_of(row: Row, trials: list[Trial], *, holds_to_targets: bool) -> list[str]:
    world, runs = row.world, [trial.run for trial in trials]
    red = fmean(run.exit_code == 1 for run in runs)
    extra = fmean(run.probes / world.cases for run in runs)
    caught = [trial.was_caught for trial in trials if trial.was_caught is not None]
    is_cheap = world.is_harmed or world.cases < 30 or world.beta == NOISY or world.layers > 1
    is_met = row.least <= red <= row.most and (is_cheap or extra <= MOST_EXTRA)
    is_met &= not caught or fmean(caught) >= LEAST_CAUGHT
    is_met &= all(run.exit_code != 2 for run in runs)
    missed = [run.could_miss for run in runs if run.could_miss]
    right = fmean(trial.blamed == {world.guilty} for trial in trials)
    wrong = fmean(bool(trial.blamed - {world.guilty}) for trial in trials)
    return [
        row.name + (" (missed)" if holds_to_targets and not is_met else ""),
        f"{red:.1%}",
        f"{extra:.0%}",
        f"{fmean(run.recording for run in runs):.0f}",
        f"{fmean(missed):.0%}, caught in {fmean(caught):.0%}" if caught else "",
        f"{right:.1%}, {wrong:.1%}" if world.is_harmed and not world.is_old_record else "",
    ]


def table(rows: list[Row], trial: Callable[[World, str], Trial], runs: int, seed: int) -> bool:
    """Prints it, and says whether every target was met. A few runs cannot be held to one."""
    print("| World | Exit 1 | More calls | Calls to record | Could miss | Triage: right, wrong |")
    print("|---|---|---|---|---|---|")
    is_met = True
    with ProcessPoolExecutor() as pool:
        for row in rows:
            seeds = [f"{seed} {row.name} {number}" for number in range(runs)]
            trials = list(pool.map(partial(trial, row.world), seeds, chunksize=1 + runs // 50))
            cells = cells_of(row, trials, holds_to_targets=runs >= 200)
            is_met &= cells[0] == row.name
            print(f"| {' | '.join(cells)} |", flush=True)
    return is_met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--real", type=int, default=20)
    parser.add_argument("--simulated", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rows", default="")
    options = parser.parse_args()
    rows = [row for row in ROWS if re.search(options.rows, row.name)]
    is_met = True
    if options.simulated:
        print(f"\n{options.simulated:,} simulated runs a row:\n")
        is_met = table(rows, simulated_trial, options.simulated, options.seed)
    if options.real:
        print(f"\n{options.real:,} runs a row through the executables:\n")
        is_met &= table(
            [row for row in rows if row.is_real], real_trial, options.real, options.seed
        )
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
