"""The saved summary, and how a run compares with it, case by case."""

import math
from collections.abc import Collection, Mapping
from pathlib import Path

from heyllm_core import statistics
from heyllm_core.model.values import JsonObject
from heyllm_core.store import files
from heyllm_core.text.display import count, some
from heyllm_core.text.jsontext import is_number
from heyllm_report.figures import PASS_RATE, Figures, Series

Values = Mapping[str, float]


def read(path: str) -> dict[str, Values]:
    metrics = files.read(Path(path), metrics=dict)["metrics"]
    values = {name: isinstance(m, dict) and m.get("cases") for name, m in metrics.items()}
    if not values or not all(
        isinstance(v, dict) and v and all(map(is_number, v.values())) for v in values.values()
    ):
        raise files.Unreadable(
            Path(path), "it is not a summary of ours; --update-baseline replaces it"
        )
    return {name: metric["cases"] for name, metric in metrics.items()}


def write(path: str, figures: Figures) -> None:
    metrics = {
        name: {**series.record(name), "cases": series.values}
        for name, series in figures.series.items()
        if series.values
    }
    files.write(Path(path), {"metrics": metrics})


def compare(old: Mapping[str, Values], figures: Figures) -> dict[str, JsonObject]:
    return {name: _change(was, figures.series.get(name, Series())) for name, was in old.items()}


def _average(values: Collection[float]) -> float:
    return math.fsum(values) / len(values)


def _change(old: Values, series: Series) -> JsonObject:
    if not (new := series.values):
        return {"was": _average(old.values()), "now": None, "paired": 0, "halted": series.halted}
    shared = sorted(old.keys() & new.keys())
    # Over shared cases, so that adding or removing a case is not taken for a change in quality.
    was, now = (_average([side[case] for case in shared] or side.values()) for side in (old, new))
    worse = [case for case in shared if new[case] < old[case]]
    better = [case for case in shared if new[case] > old[case]]
    p = statistics.sign_test(len(worse), len(better))
    change = {
        "was": was,
        "now": now,
        "paired": len(shared),
        "p": p,
        "noise": p >= statistics.SIGNIFICANT,
    }
    return change | {"worse": worse, "better": better}


def describe(name: str, change: JsonObject) -> str:
    moved = (f"; {word}: {some(cases, 10)}" for word, cases in moves(name, change))
    return shift(change) + "".join(moved)


def shift(change: JsonObject) -> str:
    if change["now"] is None:
        fate = "its cases were halted" if change["halted"] else "has vanished"
        return f"was {change['was']:.3f}, and {fate}"
    line = f"{change['was']:.3f} -> {change['now']:.3f} ({change['now'] - change['was']:+.3f})"
    if not change["paired"]:
        return f"{line}, with no case in common"
    line += f" over {count(change['paired'], 'shared case')}"
    if change["worse"] or change["better"]:
        line += (
            f"; {'could be' if change['noise'] else 'unlikely to be'} noise (p = {change['p']:.2g})"
        )
    return line


def moves(name: str, change: JsonObject) -> list[tuple[str, list[str]]]:
    """The cases that got worse and those that got better, each under its word."""
    words = ("flipped to red", "flipped to pass") if name == PASS_RATE else ("lower", "higher")
    sides = zip(words, (change.get("worse"), change.get("better")), strict=True)
    return [(word, cases) for word, cases in sides if cases]
