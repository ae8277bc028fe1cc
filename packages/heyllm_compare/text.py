"""The conclusion, for people to read."""

from collections import defaultdict
from collections.abc import Iterator

from heyllm_compare.series import PASS_RATE
from heyllm_core.model.usage import Usage
from heyllm_core.model.values import JsonObject
from heyllm_core.text.display import count, excerpt, some

_MOST_NAMED = 10
_HEADLINES = {"no-worse": "NO WORSE", "undecided": "NOT VERIFIED"}


def lines(found: JsonObject) -> Iterator[str]:
    old, new, cases = found["old"], found["new"], found["cases"]
    yield f"Comparing {new} with {old}"
    differ, same = len(cases["differ"]), len(cases["same"])
    yield f"Cases: {differ:,} differ; {same:,} are the same, and were not asked"
    for title, key in (
        (f"Only in {old}", "onlyOld"),
        (f"Only in {new}", "onlyNew"),
        ("Another case under the same name, so not compared", "rewritten"),
        ("Not compared, since they cannot be asked on both sides", "notCompared"),
        (f"Compared with the calls in the baselines of {old}, not its code", "putBack"),
    ):
        if cases[key]:
            yield f"{title}: {some(cases[key], _MOST_NAMED)}"
    if found["metrics"]:
        head = ["", "before", "after", "difference", "95% interval", "pairs"]
        layers = {f"layer {name}": series for name, series in found["layers"].items()}
        rows = [_row(*each) for each in (found["metrics"] | layers).items()]
        yield from ["", *_table([head, *rows])]
    if found["moved"]:
        yield from ["", "Moved most:", *_table([_move(each) for each in found["moved"]])]
    yield ""
    alike = defaultdict(list)
    for case, problem in found["problems"].items():
        alike[problem].append(case)
    for problem, ids in list(alike.items())[:_MOST_NAMED]:
        yield f"Could not check {some(ids, 3)}: {excerpt(problem, 400)}"
    if found["pairs"]:
        usage = Usage.from_record(found["usage"])
        unchecked = f", {found['uncheckedPairs']:,} unchecked" if found["uncheckedPairs"] else ""
        tokens = f"{'at least ' if usage.unmetered else ''}{count(usage.tokens, 'token')}"
        calls = count(usage.calls, "call")
        yield f"Asked {count(found['pairs'], 'pair')}{unchecked}: {calls}, {tokens}"
    yield f"{_HEADLINES.get(found['answer'], found['answer'].upper())}: {found['reason']}"


def _row(name: str, series: JsonObject) -> list[str]:
    figures = ["-"] * 4
    if series["interval"]:
        low, high = series["interval"]
        figures = [f"{series['old']:.2f}", f"{series['new']:.2f}", f"{series['difference']:+.2f}"]
        figures.append(f"{low:+.3f} to {high:+.3f}")
    return ["pass rate" if name == PASS_RATE else name, *figures, f"{series['pairs']:,}"]


def _move(move: JsonObject) -> list[str]:
    change = f"{move['metric']} {move['old']:.2f} -> {move['new']:.2f}"
    if move["metric"] == PASS_RATE:
        before, after = (round(move[side] * move["pairs"]) for side in ("old", "new"))
        change = f"passed {before} -> {after} of {move['pairs']}"
    return [move["id"], change, move.get("row", "")]


def _table(rows: list[list[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "".join(
            f"  {cell:<{width}}" for cell, width in zip(row, widths, strict=True)
        ).rstrip()
