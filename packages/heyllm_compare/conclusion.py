"""Draws the conclusion, as the record that --json prints."""

from collections import Counter
from typing import NamedTuple

from heyllm_compare.observations import Observations
from heyllm_compare.paired_trial import PairedTrial
from heyllm_compare.pairing import Pairing
from heyllm_compare.series import PASS_RATE, Alarm, Answer
from heyllm_compare.sides import Sides
from heyllm_core import kinds
from heyllm_core.cli import lifecycle
from heyllm_core.experiments.engine import Engine
from heyllm_core.model.cases import is_tapped
from heyllm_core.model.values import JsonObject
from heyllm_core.text.display import count, some

_MOST_MOVED = 10


class Verdict(NamedTuple):
    answer: str
    exit_code: int
    reason: str


def record(
    sides: Sides,
    pairing: Pairing,
    trial: PairedTrial | None,
    seen: Observations,
    found: Verdict,
    engine: Engine,
    margin: float,
) -> JsonObject:
    answer, code, reason = found
    unmoved = trial.idle_cases if trial else []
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
        "flipped": [_with_row(flip, sides) for flip in seen.flipped()],
        "sides": seen.sides(),
        "rejected": seen.rejected,
        "cases": {
            "differ": [case for case in pairing.pairs if case not in unmoved],
            "notMoved": unmoved,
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


def why_rejected(seen: Observations) -> str:
    """Empty if the new side takes the app's parameters."""
    if not (rejected := seen.rejected):
        return ""
    names = some(f"`{each['parameter']}`" for each in rejected)
    what = "parameter" if len(rejected) == 1 else "parameters"
    return f"{rejected[0]['provider']} rejects the {what} {names}, which the app sends"


def _why_unmoved(sides: Sides, trial: PairedTrial | None, seen: Observations) -> str:
    """Plain cases may have been compared, but they say nothing of an app."""
    if not (sides.moved and trial and trial.idle_cases):
        return ""
    if any(is_tapped(sides.new[case]) for case in (*trial.checked, *trial.problems)):
        return ""
    (old, new), model = sides.names, sides.moved["model"]
    others = f"; the app asks it for {some(sorted(seen.other_models))}" * bool(seen.other_models)
    return f"no call moved to {new}, since {old} gave no reply from its `model`, {model}{others}"


def verdict(
    sides: Sides, pairing: Pairing, trial: PairedTrial | None, seen: Observations, margin: float
) -> Verdict:
    def named(answer: Answer) -> str:
        series = trial.series.items() if trial else ()
        return some(label(name) for name, each in series if each.answer is answer)

    if why := why_rejected(seen) or _why_unmoved(sides, trial, seen):
        return not_verified(why)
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
