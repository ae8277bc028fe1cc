"""Measures triage on suites whose cause is known.

Each case has a usual rate of its own, and the baseline run is drawn from it. A real run records the
baselines, drops all local state as a fresh clone would, and then runs `heyllm triage`.

Usage: scripts/bench triage [--real RUNS] [--simulated RUNS] [--seed N] [--rows PATTERN]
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
from typing import Any, NamedTuple, Self

from benchmarks import dice_model
from benchmarks.triage_worlds import BLAMING, Red, Run, Simulation, Situation, draw

MOST_CALLS = 10
LARGE = 1000  # cases; such a row gets a tenth of the runs


class Row(NamedTuple):
    name: str
    situation: Situation
    least_right: float = 0
    most_wrong: float = 1
    has_target: bool = False


def falls(factor: float, **target: Any) -> list[Row]:
    return [
        Row(f"Edit x{factor}", Situation(edit=factor), **target),
        Row(f"Drift x{factor}", Situation(drift=factor), **target),
        Row(f"Drift x{factor}, harmless edit", Situation(drift=factor, edit=1), **target),
    ]


def sized(cases: int) -> list[Row]:
    return [
        Row(f"{cases:,} cases: edit x0.6", Situation(edit=0.6, cases=cases)),
        Row(f"{cases:,} cases: drift x0.6", Situation(drift=0.6, cases=cases)),
        Row(f"{cases:,} cases: harmless edit", Situation(edit=1, cases=cases)),
    ]


QUIET = {"most_wrong": 0.02, "has_target": True}
NAMED = {"least_right": 0.9, "has_target": True}
ROWS = [
    *falls(0.6, least_right=0.97, has_target=True),
    *falls(0.8, least_right=0.8, most_wrong=0.05, has_target=True),
    Row("Nothing changed", Situation(), **QUIET),
    Row("Harmless edit", Situation(edit=1), **QUIET),
    Row("Beta(3, 1): nothing changed", Situation(alpha=3), **QUIET),
    Row("Beta(3, 1): harmless edit", Situation(edit=1, alpha=3), **QUIET),
    Row("An edit breaks two cases", Situation(edit=0, hit=2), **NAMED),
    Row("A drift breaks two cases", Situation(drift=0, hit=2), **NAMED),
    Row("Edit x0.6 in a quarter of the cases", Situation(edit=0.6, hit=0.25)),
    Row("Edit x0.2 in a quarter of the cases", Situation(edit=0.2, hit=0.25)),
    Row("Drift x0.7 and edit x0.6", Situation(drift=0.7, edit=0.6)),
    Row("Beta(3, 1), recorded 6 times: nothing changed", Situation(alpha=3, recordings=6)),
    Row("Beta(3, 1), recorded 6 times: drift x0.6", Situation(0.6, alpha=3, recordings=6)),
    *sized(10),
    *sized(LARGE),
]


def real_run(situation: Situation, seed: str) -> Run:
    rules = []
    for case, rates in enumerate(draw(situation, random.Random(seed))):
        rules += [
            dice_model.rule(rates.usual, case, mode="default"),
            dice_model.rule(rates.old, case, system="old"),
            dice_model.rule(rates.today, case),
        ]
    with dice_model.project(rules, situation.cases, seed) as project:
        for _ in range(situation.recordings):
            project.heyllm("run", "--update-baseline")
        shutil.rmtree(project.folder / ".heyllm/local")
        project.write_prompt("old" if situation.edit is None else "new")
        before = project.switch_to("today")
        stream = project.heyllm("triage", "--report", "jsonl").stdout
        served = project.switch_to("today") - before - situation.cases
    results = [r for r in map(json.loads, stream.splitlines()) if "triage" in r]
    if (claimed := sum(r["triage"]["usage"]["calls"] for r in results)) != served:
        sys.exit(f"triage counted {claimed} calls, but the mock served {served}")
    reds = [
        Red(int(r["case"]["row"]["vars"]["number"]), r["triage"]["verdict"], r["triage"]["scope"])
        for r in results
    ]
    return Run(reds, served)


def simulated_run(situation: Situation, seed: str) -> Run:
    return Simulation(situation, seed).run()


class Figures(NamedTuple):
    right: float  # runs that named each guilty party and no other; or broken cases that were named
    wrong: float  # runs in which a group was blamed on an innocent party
    wrong_reds: float  # reds that were blamed on one
    calls: float  # for each red

    @classmethod
    def of(cls, situation: Situation, runs: list[Run]) -> Self:
        guilty, innocent = situation.guilty, set(BLAMING) - situation.guilty
        blamed = [{r.verdict for r in run.reds if r.scope == "group"} & {*BLAMING} for run in runs]
        reds = [red for run in runs for red in run.reds]
        right = sum(parties == guilty for parties in blamed) / len(runs)
        if situation.hit > 1:
            named = sum(red.case < situation.harmed and red.verdict in guilty for red in reds)
            right = named / (situation.harmed * len(runs))
        return cls(
            right,
            sum(bool(parties & innocent) for parties in blamed) / len(runs),
            sum(red.verdict in innocent for red in reds) / max(1, len(reds)),
            sum(run.calls for run in runs) / max(1, len(reds)),
        )

    def meet(self, row: Row) -> bool:
        is_calm = bool(row.situation.guilty) or self.wrong_reds <= 0.01
        is_right = self.right >= row.least_right and self.wrong <= row.most_wrong
        return not row.has_target or (is_calm and is_right and self.calls <= MOST_CALLS)


def table(rows: list[Row], one_run: Callable[[Situation, str], Run], runs: int, seed: int) -> bool:
    """Prints it, and says whether every target was met."""
    print("| Situation | Runs | Right | Wrong party | Reds blamed wrongly | Calls a red |")
    print("|---|---|---|---|---|---|")
    met = []
    with ProcessPoolExecutor() as pool:
        for row in rows:
            times = max(1, runs // 10) if row.situation.cases >= LARGE else runs
            seeds = [f"{seed} {row.name} {number}" for number in range(times)]
            found = Figures.of(
                row.situation, list(pool.map(partial(one_run, row.situation), seeds))
            )
            met.append(found.meet(row))
            cells = f"{found.right:.1%} | {found.wrong:.1%} | {found.wrong_reds:.1%}"
            missed = "" if met[-1] else " (missed)"
            print(f"| {row.name}{missed} | {times:,} | {cells} | {found.calls:.1f} |", flush=True)
    return all(met)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--real", type=int, default=100)
    parser.add_argument("--simulated", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rows", default="")
    options = parser.parse_args()
    rows = [row for row in ROWS if re.search(options.rows, row.name)]
    met = []
    for name, one_run, runs in (
        ("Simulated", simulated_run, options.simulated),
        ("Through the executables", real_run, options.real),
    ):
        if runs:
            print(f"\n{name}:\n")
            met.append(table(rows, one_run, runs, options.seed))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
