"""What changed between two stores.

Verdicts pair by case and criterion, never by fingerprint. A flip is any change to the set of
verdicts of such a pair, so neither a second output nor a new judge model can hide one.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

from heyllm_core.store import snapshots
from heyllm_core.stream.records import Record
from heyllm_snap.entries import Entry
from heyllm_snap.locate import Side

Key = tuple[str, str, str]  # case, criterion, and the item where those two do not tell
Verdicts = dict[str, set[str]]  # by model


def compare(a: Side, b: Side) -> Record:
    ambiguous = _ambiguous(a.entries) | _ambiguous(b.entries)
    old, new = (_verdicts(side.entries, ambiguous) for side in (a, b))
    found: Record = {"a": a.name, "b": b.name, "added": [], "removed": [], "flipped": []}
    for key in sorted(old.keys() | new.keys()):
        before, after = old.get(key, {}), new.get(key, {})
        about = {
            name: part
            for name, part in zip(("case", "criterion", "item"), key, strict=True)
            if part
        }
        found["added"] += [about | {"model": m} for m in sorted(after.keys() - before.keys())]
        found["removed"] += [about | {"model": m} for m in sorted(before.keys() - after.keys())]
        found["flipped"] += [about | flip for flip in _flips(before, after)]
    if any(entry.case for entry in (*a.entries, *b.entries)):
        found["baselines"] = list(_baselines(a.entries, b.entries))
    return found


def _ambiguous(entries: list[Entry]) -> set[tuple[str | None, str | None]]:
    items = Counter(key[:2] for key in {(e.case, e.criterion, e.item) for e in entries})
    return {key for key, number in items.items() if number > 1}


def _verdicts(
    entries: list[Entry], ambiguous: set[tuple[str | None, str | None]]
) -> dict[Key, Verdicts]:
    grouped: dict[Key, Verdicts] = defaultdict(lambda: defaultdict(set))
    for entry in entries:
        if entry.verdict is not None:
            item = entry.item if (entry.case, entry.criterion) in ambiguous else ""
            grouped[entry.case or "", entry.criterion or "", item][entry.model].add(entry.verdict)
    return grouped


def _flips(before: Verdicts, after: Verdicts) -> list[Record]:
    changes = [
        (model, before[model], after[model]) for model in sorted(before.keys() & after.keys())
    ]
    if all(old == new for _, old, new in changes) and before and after:
        models = ", ".join(sorted(after.keys() - before.keys() or after.keys()))
        changes = [(models, set().union(*before.values()), set().union(*after.values()))]
    return [
        {"model": model, "from": "+".join(sorted(old)), "to": "+".join(sorted(new))}
        for model, old, new in changes
        if old != new
    ]


def _baselines(a: list[Entry], b: list[Entry]) -> Iterator[Record]:
    old, new = ({e.case or "": e.record for e in side if e.verdict is None} for side in (a, b))
    for case in sorted(old.keys() | new.keys()):
        if case not in old or case not in new:
            yield {"case": case, "change": "added" if case in new else "removed", "parts": {}}
        elif parts := snapshots.differences(
            old[case], new[case], (*snapshots.SETUP, "output", "score", "model")
        ):
            yield {"case": case, "change": "changed", "parts": parts}
