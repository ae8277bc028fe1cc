"""Draws the conclusion: as the record that --json prints, and in words."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from heyllm_compare.paired_trial import PairedTrial
from heyllm_compare.pairing import Pairing
from heyllm_compare.series import PASS_RATE, Alarm, Answer
from heyllm_compare.sides import Sides
from heyllm_core import kinds
from heyllm_core.cli import lifecycle
from heyllm_core.experiments.engine import Engine
from heyllm_core.model.cases import is_tapped
from heyllm_core.model.usage import Usage
from heyllm_core.model.values import JsonObject
from heyllm_core.text.display import count, excerpt, in_columns, some

_MOST_MOVED = 10
_MOST_NAMED = 10
_HEADLINES = {"no-worse": "NO WORSE", "undecided": "NOT VERIFIED"}


class Verdict(NamedTuple):
    answer: str
    exit_code: int
    reason: str


def record(
    sides: Sides,
    pairing: Pairing,
    trial: PairedTrial | None,
    found: Verdict,
    engine: Engine,
    margin: float,
) -> JsonObject:
    answer, code, reason = found
    if code == 0 and pairing.ran_once:
        reason += f"; {count(len(pairing.ran_once), 'other case')} did no worse in one run"
    return {
        "version": 1,
        "answer": answer,
        "exitCode": code,
        "reason": reason,
        "old": sides.names[0],
        "new": sides.names[1],
        "margin": margin,
        "metrics": {name: s.record() for name, s in trial.series.items()} if trial else {},
        "layers": {name: s.record() for name, s in _fallen_layers(trial).items()},
        "moved": [_with_row(move, sides) for move in _moved(trial)] if trial else [],
        "cases": {
            "differ": list(pairing.pairs),
            "same": pairing.same,
            "onlyOld": pairing.only_old,
            "onlyNew": pairing.only_new,
            "rewritten": pairing.rewritten,
            "notCompared": pairing.unasked,
            "putBack": pairing.put_back,
            "ranOnce": pairing.ran_once,
        },
        "problems": pairing.problems | (trial.problems if trial else {}),
        "pairs": trial.pairs if trial else 0,
        "uncheckedPairs": trial.unchecked if trial else 0,
        "usage": engine.usage.record(),
        "appRuns": engine.app_runs.runs,
    }


def not_verified(reason: str) -> Verdict:
    return Verdict(Answer.UNDECIDED.value, lifecycle.NOT_VERIFIED, reason)


def verdict(sides: Sides, pairing: Pairing, trial: PairedTrial | None, margin: float) -> Verdict:
    def named(answer: Answer) -> str:
        series = trial.series.items() if trial else ()
        return some(label(name) for name, each in series if each.answer is answer)

    if worse := named(Answer.WORSE):
        return Verdict(Answer.WORSE.value, 1, f"{worse} fell")
    if fallen := _fallen_layers(trial):
        return Verdict(Answer.WORSE.value, 1, f"the pass rate fell within the layer {some(fallen)}")
    if doubt := _doubt(pairing, trial, named(Answer.UNDECIDED)) or _unmatched(sides, pairing):
        return not_verified(doubt)
    if trial and trial.series[PASS_RATE].is_zero_on_both_sides:
        return not_verified("no attempt passed on either side, so a fall could not have shown")
    if trial is None:
        same = count(len(pairing.same), "case")
        return Verdict("same", 0, f"both sides would send the same in {same}, so nothing was asked")
    held = f"a fall of more than {margin:g} is ruled out"
    if better := named(Answer.BETTER):
        rest = f"; for the rest, {held}" if named(Answer.NO_WORSE) else ""
        return Verdict(Answer.BETTER.value, 0, f"{better} rose{rest}")
    return Verdict(Answer.NO_WORSE.value, 0, held)


def _fallen_layers(trial: PairedTrial | None) -> dict[str, Alarm]:
    alarms = trial.alarms.items() if trial else ()
    return {name: alarm for name, alarm in alarms if alarm.answer is Answer.WORSE}


def _unmatched(sides: Sides, pairing: Pairing) -> str | None:
    """Cases that came and went in equal measure are probably the same ones under new ids."""
    lost, gained, kept = Counter[str](), Counter[str](), Counter[str]()
    for tally, side, names in (
        (lost, sides.old, [*pairing.only_old, *pairing.rewritten]),
        (gained, sides.new, [*pairing.only_new, *pairing.rewritten]),
        (kept, sides.new, [*pairing.pairs, *pairing.same]),
    ):
        cases = (side[name] for name in names)
        asking = (case for case in cases if kinds.of(case).model_role or is_tapped(case))
        tally.update(case["layer"]["name"] for case in asking)
    places = [f"layer '{name}'" for name in gained if min(lost[name], gained[name]) > kept[name]]
    if places or min(lost.total(), gained.total()) > kept.total():
        return (
            f"most cases of {some(places) or 'the suite'} have no counterpart on the other side; "
            "keep their names, give a dataset an `id` column, or leave them out with --only"
        )
    return None


def _doubt(pairing: Pairing, trial: PairedTrial | None, undecided: str) -> str | None:
    if trial and undecided:
        return f"no answer for {undecided}: {trial.stopped or 'no pair had a score on both sides'}"
    if trial and trial.open_alarms:
        return f"no answer for the layer {some(trial.open_alarms)}: {trial.stopped}"
    if broken := pairing.problems | (trial.never_checked if trial else {}):
        return f"{count(len(broken), 'case')} could not be compared: {some(broken)}"
    if trial:
        return None
    if not pairing.same:
        return "the two sides share no case that asks a model"
    if pairing.unproven:
        return (
            f"no case that asks a model differs, but files do, and {some(pairing.unproven)} may "
            "run them; `heyllm run` tests those, and --only leaves them out here"
        )
    return None


def _moved(trial: PairedTrial) -> list[JsonObject]:
    """Each case by the series in which it moved most. More pairs make a move count for more."""
    moves = []
    for case, pairs in trial.checked.items():
        own = []
        for name in trial.series:
            both = [
                (a.values[name], b.values[name])
                for a, b in pairs
                if name in a.values and name in b.values
            ]
            if both:
                old, new = (sum(side) / len(both) for side in zip(*both, strict=True))
                move = {"id": case, "metric": name, "old": round(old, 4), "new": round(new, 4)}
                own.append((abs(new - old) * len(both), old > new, move | {"pairs": len(both)}))
        moves.append(max(own, key=lambda each: each[0]))
    moves.sort(key=lambda each: (-each[0], -each[1], each[2]["id"]))
    return [move for size, _, move in moves[:_MOST_MOVED] if size]


def _with_row(move: JsonObject, sides: Sides) -> JsonObject:
    """The id of a dataset's row may be only a hash."""
    row = sides.new[move["id"]].get("row")
    return move | {"row": f"{row['file']}:{row['line']}"} if row else move


def label(name: str) -> str:
    return "the pass rate" if name == PASS_RATE else f"the metric {name}"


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
        yield from ["", *in_columns([head, *rows])]
    if found["moved"]:
        yield from ["", "Moved most:", *in_columns([_move(each) for each in found["moved"]])]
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
    if found["appRuns"]:
        yield f"Your app was run {count(found['appRuns'], 'time')}"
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
