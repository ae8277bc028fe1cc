"""What changed between two stores.

Verdicts pair by case and criterion, never by fingerprint. A flip is any change to the set of
verdicts of such a pair, so neither a second output nor a new judge model can hide one.
"""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import cast

from heyllm_core import wire
from heyllm_core.errors import Refusal
from heyllm_core.exchange.exchange import Exchange
from heyllm_core.exchange.recordings import as_played
from heyllm_core.exchange.steps import step_of
from heyllm_core.identity.setup import SETUP, differences
from heyllm_core.model.calls import Recording
from heyllm_core.model.recorded import CALLS, CASE, JUDGMENTS, KINDS
from heyllm_core.model.values import JsonObject
from heyllm_core.store import changes
from heyllm_core.store.record import Record
from heyllm_core.text.words import word_changes
from heyllm_snap.entries import Entry, parts_of_call
from heyllm_snap.locate import Side
from heyllm_snap.own_store import OwnStore

_WRITTEN = tuple(part for part in SETUP if part != "code")

Verdicts = dict[tuple[str, str], set[str]]  # by model and item


def compare(a: Side, b: Side) -> JsonObject:
    if not a.store and not b.store:
        raise Refusal(f"neither {a.name} nor {b.name} has a store; check --store")
    found: JsonObject = {"a": a.name, "b": b.name}
    if not all(isinstance(side.store, OwnStore | None) for side in (a, b)):
        return found | _of_verdicts(*(list(s.store.entries()) if s.store else [] for s in (a, b)))
    # A commit from before the first record has an empty one.
    old, new = (cast(OwnStore, side.store or OwnStore(Path(os.devnull))) for side in (a, b))
    ids = {kind: changes.differing_ids(old.record, new.record, kind) for kind in KINDS}
    ids[CASE] += [*old.record.from_npm, *new.record.from_npm]
    found |= _of_verdicts(*(list(side.verdicts(ids[JUDGMENTS])) for side in (old, new)))
    found["baselines"] = list(_baselines(*(list(s.baselines(ids[CASE])) for s in (old, new))))
    if ids[CALLS] or new.record.has_any(CALLS):
        found["calls"] = list(_calls(*(list(side.calls(ids[CALLS])) for side in (old, new))))
    return found | _review(old.record, new.record, ids[CALLS])


def _review(old: Record, new: Record, frozen: Sequence[str]) -> JsonObject:
    pairs = list(changes.pairs(old, new))
    versions = {
        pair.id: (changes.described(pair.old), changes.described(pair.new))
        for pair in pairs
        if pair.old and pair.new
    }
    # `heyllm run --calls update` writes no baseline, and then only the calls can tell.
    for case_id in (each for each in frozen if each not in versions):
        if all(sides := (old.calls(case_id), new.calls(case_id))):
            versions[case_id] = _as_a_version(sides[0]), _as_a_version(sides[1])
    moves = sorted(filter(None, map(changes.move_of, pairs)), key=lambda move: -abs(move.size))
    moved = {move.id for move in moves}
    replies = {
        case_id: word_changes(*map(changes.reply_in, pair))
        for case_id, pair in versions.items()
        if case_id not in moved
    }
    return {
        "edits": [
            {"part": e.part, "change": str(e.change), "cases": e.cases, "varies": e.varies}
            for e in changes.edits_in((case_id, *pair) for case_id, pair in versions.items())
        ],
        "worse": [{"case": move.id, "change": move.what} for move in moves if move.size < 0],
        "better": [{"case": move.id, "change": move.what} for move in moves if move.size > 0],
        "replies": [
            {"case": case_id, "change": " | ".join(map(str, own))}
            for case_id, own in replies.items()
            if own
        ],
        "cases": {
            "added": [pair.id for pair in pairs if not pair.old],
            "removed": [pair.id for pair in pairs if not pair.new],
        },
    }


def _as_a_version(calls: Sequence[Recording]) -> JsonObject:
    exchanges = [
        Exchange("POST", c["path"], c["request"], kind=wire.kind_at(c["path"])) for c in calls
    ]
    asked = [(each, call) for each, call in zip(exchanges, calls, strict=True) if each.view]
    steps = [{**step_of(each), "text": as_played(call).get("said", "")} for each, call in asked]
    return {"calls": steps, "output": [{"text": step["text"]} for step in steps]}


def _of_verdicts(a: list[Entry], b: list[Entry]) -> JsonObject:
    old, new = _verdicts(a), _verdicts(b)
    found: JsonObject = {"added": [], "removed": [], "flipped": []}
    for case, criterion in sorted(old.keys() | new.keys()):
        before, after = old.get((case, criterion), {}), new.get((case, criterion), {})
        about = {**({"case": case} if case else {}), "criterion": criterion}
        was, now = ({model for model, _ in side} for side in (before, after))
        found["added"] += [about | {"model": model} for model in sorted(now - was)]
        found["removed"] += [about | {"model": model} for model in sorted(was - now)]
        found["flipped"] += [about | flip for flip in _flips(before, after)]
    return found


def _verdicts(entries: list[Entry]) -> dict[tuple[str, str], Verdicts]:
    grouped: dict[tuple[str, str], Verdicts] = defaultdict(lambda: defaultdict(set))
    for entry in entries:
        if entry.verdict is not None:
            pair = grouped[entry.case or "", entry.criterion or ""]
            pair[entry.model, entry.item].add(entry.verdict)
    return grouped


def _flips(before: Verdicts, after: Verdicts) -> list[JsonObject]:
    """Among the like of each other where there are such, and else among all."""
    moves = [(key[0], before[key], after[key]) for key in sorted(before.keys() & after.keys())]
    if all(old == new for _, old, new in moves) and before and after:
        models = ", ".join(sorted({model for model, _ in after.keys() - before.keys() or after}))
        moves = [(models, set().union(*before.values()), set().union(*after.values()))]
    return [
        {"model": model, "from": "+".join(sorted(old)), "to": "+".join(sorted(new))}
        for model, old, new in moves
        if old != new
    ]


def _baselines(a: list[Entry], b: list[Entry]) -> Iterator[JsonObject]:
    old, new = ({e.case or "": e.record for e in side if e.is_baseline} for side in (a, b))
    for case in sorted(old.keys() | new.keys()):
        if case not in old or case not in new:
            yield {"case": case, "change": "added" if case in new else "removed", "parts": {}}
        elif parts := differences(old[case], new[case], (*_WRITTEN, "output", "score", "model")):
            yield {"case": case, "change": "changed", "parts": parts}


def _calls(a: list[Entry], b: list[Entry]) -> Iterator[JsonObject]:
    old, new = (
        {(e.case or "", e.record["number"]): parts_of_call(e) for e in side if e.is_call}
        for side in (a, b)
    )
    for key in sorted(old.keys() | new.keys()):
        about = {"case": key[0], "number": key[1]}
        if key not in old or key not in new:
            yield about | {"change": "added" if key in new else "removed", "parts": {}}
        elif parts := differences(old[key], new[key], tuple(old[key] | new[key])):
            yield about | {"change": "changed", "parts": parts}
