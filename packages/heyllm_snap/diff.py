"""What changed between two stores.

Verdicts pair by case and criterion, never by fingerprint. A flip is any change to the set of
verdicts of such a pair, so neither a second output nor a new judge model can hide one.
"""

from collections import defaultdict
from collections.abc import Iterator

from heyllm_core.errors import Refusal
from heyllm_core.identity.setup import SETUP
from heyllm_core.model.values import JsonObject
from heyllm_core.store import baselines
from heyllm_snap.entries import Entry, parts_of_call
from heyllm_snap.locate import Side

Verdicts = dict[tuple[str, str], set[str]]  # by model and item


def compare(a: Side, b: Side) -> JsonObject:
    if not a.exists and not b.exists:
        raise Refusal(f"neither {a.name} nor {b.name} has a store; check --store")
    old, new = _verdicts(a.entries), _verdicts(b.entries)
    found: JsonObject = {"a": a.name, "b": b.name, "added": [], "removed": [], "flipped": []}
    for case, criterion in sorted(old.keys() | new.keys()):
        before, after = old.get((case, criterion), {}), new.get((case, criterion), {})
        about = {**({"case": case} if case else {}), "criterion": criterion}
        was, now = ({model for model, _ in side} for side in (before, after))
        found["added"] += [about | {"model": model} for model in sorted(now - was)]
        found["removed"] += [about | {"model": model} for model in sorted(was - now)]
        found["flipped"] += [about | flip for flip in _flips(before, after)]
    if any(entry.case for entry in (*a.entries, *b.entries)):
        found["baselines"] = list(_baselines(a.entries, b.entries))
    if any(entry.is_call for entry in (*a.entries, *b.entries)):
        found["calls"] = list(_calls(a.entries, b.entries))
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
    changes = [(key[0], before[key], after[key]) for key in sorted(before.keys() & after.keys())]
    if all(old == new for _, old, new in changes) and before and after:
        models = ", ".join(sorted({model for model, _ in after.keys() - before.keys() or after}))
        changes = [(models, set().union(*before.values()), set().union(*after.values()))]
    return [
        {"model": model, "from": "+".join(sorted(old)), "to": "+".join(sorted(new))}
        for model, old, new in changes
        if old != new
    ]


def _baselines(a: list[Entry], b: list[Entry]) -> Iterator[JsonObject]:
    old, new = ({e.case or "": e.record for e in side if e.is_baseline} for side in (a, b))
    for case in sorted(old.keys() | new.keys()):
        if case not in old or case not in new:
            yield {"case": case, "change": "added" if case in new else "removed", "parts": {}}
        elif parts := baselines.differences(
            old[case], new[case], (*SETUP, "output", "score", "model")
        ):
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
        elif parts := baselines.differences(old[key], new[key], tuple(old[key] | new[key])):
            yield about | {"change": "changed", "parts": parts}
