"""Puts a conclusion into words, as parts that each format lays out in its own way."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from heyllm_compare.observations import SIDES, saying
from heyllm_compare.series import PASS_RATE
from heyllm_core.model.usage import Usage
from heyllm_core.model.values import JsonObject
from heyllm_core.text.display import amount, count, excerpt, some

_MOST_NAMED = 10
_HEADLINES = {"no-worse": "NO WORSE", "undecided": "NOT VERIFIED"}

Rows = list[list[str]]


class Flip(NamedTuple):
    id: str
    facts: str
    rows: Rows  # each a label and a text


class Worded(NamedTuple):
    title: str
    headline: str
    reason: str
    cases: list[str]
    tables: list[Rows]  # each with its heading first
    moved: Rows
    flips: list[Flip]
    notes: list[str]


def worded(found: JsonObject) -> Worded:
    return Worded(
        f"Comparing {found['new']} with {found['old']}",
        _HEADLINES.get(found["answer"], found["answer"].upper()),
        found["reason"],
        list(_cases(found)),
        list(_tables(found)),
        [_move(each) for each in found["moved"]],
        [_flip(each, found) for each in found["flipped"]],
        list(_notes(found)),
    )


def _cases(found: JsonObject) -> Iterator[str]:
    old, new, cases = found["old"], found["new"], found["cases"]
    differ, same = len(cases["differ"]), len(cases["same"])
    yield f"Cases: {differ:,} differ; {same:,} are the same, and were not asked"
    for title, key in (
        (f"Only in {old}", "onlyOld"),
        (f"Only in {new}", "onlyNew"),
        ("Another case under the same name, so not compared", "rewritten"),
        ("Not compared, since they cannot be asked on both sides", "notCompared"),
        (f"Not compared, since they got no reply from the model of {old}", "notMoved"),
        (f"Compared with the calls in the baselines of {old}, not its code", "putBack"),
    ):
        if cases[key]:
            yield f"{title}: {some(cases[key], _MOST_NAMED)}"


def _tables(found: JsonObject) -> Iterator[Rows]:
    if found["metrics"]:
        head = ["", "before", "after", "difference", "95% interval", "pairs"]
        layers = {f"layer {name}": series for name, series in found["layers"].items()}
        yield [head, *(_row(*each) for each in (found["metrics"] | layers).items())]
    if found["sides"]["old"]["attempts"]:
        head = ["", "cost of 1,000 attempts", "tokens an attempt", "median latency"]
        yield [head, *([found[name], *_spent(found["sides"][name])] for name in SIDES)]


def _row(name: str, series: JsonObject) -> list[str]:
    figures = ["-"] * 4
    if series["interval"]:
        low, high = series["interval"]
        figures = [f"{series['old']:.2f}", f"{series['new']:.2f}", f"{series['difference']:+.2f}"]
        figures.append(f"{low:+.3f} to {high:+.3f}")
    return ["pass rate" if name == PASS_RATE else name, *figures, f"{series['pairs']:,}"]


def _spent(side: JsonObject) -> list[str]:
    usage, attempts = Usage.from_record(side["usage"]), side["attempts"]
    cost = amount(1000 * usage.cost / attempts) if usage.priced else "no price"
    floor = "at least " if 0 < usage.priced < usage.calls else ""
    tokens = f"{'at least ' if usage.unmetered else ''}{usage.tokens / attempts:,.0f}"
    return [floor + cost, tokens if usage.tokens else "unknown", f"{side['latencyMs']:,} ms"]


def _move(move: JsonObject) -> list[str]:
    change = f"{move['metric']} {move['old']:.2f} -> {move['new']:.2f}"
    if move["metric"] == PASS_RATE:
        before, after = (round(move[side] * move["pairs"]) for side in SIDES)
        change = f"passed {before} -> {after} of {move['pairs']}"
    return [move["id"], change, move.get("row", "")]


def _flip(flip: JsonObject, found: JsonObject) -> Flip:
    replies, parting = flip["replies"], flip["parting"]
    facts = [f"passed {flip['passes']['old']} -> {flip['passes']['new']} of {flip['pairs']}"]
    rows = [[found[name], replies[name] or f"(no reply; {flip['failure']})"] for name in SIDES]
    if parting:
        facts.append(f"they part at call {parting['call']}")
    # The last call of most apps only gives the reply.
    if parting and any(parting[name] != saying(replies[name]) for name in SIDES):
        call = f"call {parting['call']}"
        rows += ([f"{found[name]}, {call}", parting[name] or "is not made"] for name in SIDES)
    return Flip(flip["id"], "; ".join(filter(None, [*facts, flip.get("row")])), rows)


def _notes(found: JsonObject) -> Iterator[str]:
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
    if found["appRuns"]:
        yield f"Your app was run {count(found['appRuns'], 'time')}"
