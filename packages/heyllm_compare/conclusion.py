"""Draws the conclusion, as the record that --json prints."""

from heyllm_compare.contest import Contest
from heyllm_compare.pairing import Pairing
from heyllm_compare.series import PASS_RATE, Answer
from heyllm_compare.sides import Sides
from heyllm_core.cli import lifecycle
from heyllm_core.model.usage import Usage
from heyllm_core.model.values import JsonObject
from heyllm_core.text.display import count, some

_MOST_MOVED = 10


def record(
    sides: Sides, pairing: Pairing, contest: Contest | None, usage: Usage, margin: float
) -> JsonObject:
    answer, code, reason = _verdict(pairing, contest, margin)
    return {
        "version": 1,
        "answer": answer,
        "exitCode": code,
        "reason": reason,
        "old": sides.names[0],
        "new": sides.names[1],
        "margin": margin,
        "metrics": {name: s.record() for name, s in contest.series.items()} if contest else {},
        "moved": [_with_row(move, sides) for move in _moved(contest)] if contest else [],
        "cases": {
            "differ": list(pairing.pairs),
            "same": pairing.same,
            "onlyOld": pairing.only_old,
            "onlyNew": pairing.only_new,
            "rewritten": pairing.rewritten,
            "notCompared": pairing.unasked,
        },
        "problems": pairing.problems | (contest.problems if contest else {}),
        "pairs": contest.pairs if contest else 0,
        "uncheckedPairs": contest.unchecked if contest else 0,
        "usage": usage.record(),
    }


def _verdict(pairing: Pairing, contest: Contest | None, margin: float) -> tuple[str, int, str]:
    def named(answer: Answer) -> str:
        series = contest.series.items() if contest else ()
        return some(label(name) for name, each in series if each.answer is answer)

    if worse := named(Answer.WORSE):
        return Answer.WORSE.value, 1, f"{worse} fell"
    if doubt := _doubt(pairing, contest, named(Answer.UNDECIDED)):
        return Answer.UNDECIDED.value, lifecycle.NOT_VERIFIED, doubt
    if contest is None:
        same = count(len(pairing.same), "case")
        return "same", 0, f"both sides would send the same in {same}, so nothing was asked"
    held = f"a fall of more than {margin:g} is ruled out"
    if better := named(Answer.BETTER):
        rest = f"; for the rest, {held}" if named(Answer.NO_WORSE) else ""
        return Answer.BETTER.value, 0, f"{better} rose{rest}"
    return Answer.NO_WORSE.value, 0, held


def _doubt(pairing: Pairing, contest: Contest | None, undecided: str) -> str | None:
    if contest and undecided:
        return (
            f"no answer for {undecided}: {contest.stopped or 'no pair had a score on both sides'}"
        )
    if broken := pairing.problems | (contest.never_checked if contest else {}):
        return f"{count(len(broken), 'case')} could not be compared: {some(broken)}"
    if contest:
        return None
    if not pairing.same:
        return "the two sides share no case that asks a model"
    if pairing.unproven:
        return (
            f"no case that asks a model differs, but files do, and {some(pairing.unproven)} may "
            "run them; `heyllm run` tests those, and --only leaves them out here"
        )
    return None


def _moved(contest: Contest) -> list[JsonObject]:
    """Each case by the series in which it moved most. More pairs make a move count for more."""
    moves = []
    for case, pairs in contest.checked.items():
        own = []
        for name in contest.series:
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
