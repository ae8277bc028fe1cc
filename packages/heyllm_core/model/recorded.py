"""What the record holds of a case. There are three kinds of entry, each under the case's id.

case        `baseline`: the case as it last passed. `red`: that it has since failed when recorded.
calls       its frozen calls
judgments   its frozen verdicts

A baseline and a red both hold `usual`, the counts of the version that they describe. `heyllm
record` adds `accepted`, the counts that the gate holds the case to. Those stay through an edit that
is not shown to matter, so that small falls add up against them.
"""

from typing import Annotated, NotRequired, TypedDict

import msgspec

from heyllm_core.model.values import JsonObject
from heyllm_core.statistics import Tally

CASE, CALLS, JUDGMENTS = KINDS = "case", "calls", "judgments"

_Count = Annotated[int, msgspec.Meta(ge=0)]


class Counts(TypedDict):
    passes: _Count
    attempts: _Count


class Accepted(Counts):
    """What the gate holds a case to."""

    further: NotRequired[Counts]  # the attempts that it got for having failed
    leaks: NotRequired[list[str]]  # the checks for absence that failed
    countsDrops: NotRequired[bool]  # a score more than `maxDrop` down counts as a failure in these
    falls: NotRequired[_Count]  # how often the user has accepted that it got worse
    frozenRed: NotRequired[bool]  # no run of it passed when its calls were frozen


class CaseEntry(TypedDict, total=False):
    baseline: JsonObject
    red: JsonObject


def newest_in(entry: CaseEntry) -> JsonObject:
    return entry["red"] if "red" in entry else entry["baseline"]


def counts_of(tally: Tally) -> Counts:
    return {"passes": tally[0], "attempts": sum(tally)}


def tally_in(counts: Counts | None) -> Tally:
    return (counts["passes"], counts["attempts"] - counts["passes"]) if counts else (0, 0)


def usual_of(held: JsonObject) -> Tally | None:
    """Of a baseline or a red."""
    return tally_in(held["usual"]) if "usual" in held else None


def accepted_tally(held: JsonObject) -> Tally:
    """All the attempts that the gate goes by. A baseline without counts stands for one pass."""
    counts = held.get("accepted") or held.get("usual") or counts_of((1, 0))
    fair, further = tally_in(counts), tally_in(held.get("accepted", {}).get("further"))
    return fair[0] + further[0], fair[1] + further[1]


def accepted_rate(held: JsonObject) -> float:
    passes, failures = accepted_tally(held)
    return passes / max(1, passes + failures)


def flaw_in_counts(held: JsonObject) -> str:
    for name, kind in (("usual", Counts), ("accepted", Accepted)):
        if name not in held:
            continue
        try:
            counts = msgspec.convert(held[name], kind)
            is_sound = min(*tally_in(counts), *tally_in(held[name].get("further"))) >= 0
        except msgspec.ValidationError:
            is_sound = False
        if not is_sound:
            return f"its `{name}` is not a count of passes and attempts"
    return ""
