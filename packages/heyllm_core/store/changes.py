"""What differs between two states of the record: the edits, and the cases that moved."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from heyllm_core.identity.requests import OldCalls, in_step, outline_of
from heyllm_core.identity.setup import differing_parts
from heyllm_core.model.calls import named_parts
from heyllm_core.model.recorded import CASE, CaseEntry, accepted_rate, accepted_tally, newest_in
from heyllm_core.model.steps import calls_in
from heyllm_core.model.values import JsonObject
from heyllm_core.statistics import Tally
from heyllm_core.store import personal, version1
from heyllm_core.store.record import Record
from heyllm_core.text.display import some
from heyllm_core.text.jsontext import as_text
from heyllm_core.text.words import WordChange, lines_of, without_figures, word_changes


class Pair(NamedTuple):
    """One case's entry, then and now."""

    id: str
    old: CaseEntry | None
    new: CaseEntry | None


def differing_ids(old: Record, new: Record, kind: str) -> list[str]:
    """Those whose entries may differ. A write holds the same in every record that has it."""

    def writes(record: Record, case_id: str) -> set[str]:
        return record.look(lambda index: {each.name for each in index.current((kind, case_id))})

    def differs(case_id: str) -> bool:
        then, now = writes(old, case_id), writes(new, case_id)
        if not then | now <= {version1.WRITE}:
            return then != now
        # A migration masks personal data, and changes nothing else.
        before, after = ([v.value for v in each.versions(kind, case_id)] for each in (old, new))
        return bool(personal.bound(after, before, ()) != before)

    return list(filter(differs, sorted({*old.ids(kind), *new.ids(kind)})))


def pairs(old: Record, new: Record) -> Iterator[Pair]:
    for case_id in differing_ids(old, new, CASE):
        then, now = (next((v.value for v in r.versions(CASE, case_id)), None) for r in (old, new))
        if then != now:
            yield Pair(case_id, then, now)


def described(entry: CaseEntry) -> JsonObject:
    """Its newest version, with the inputs and checks as a baseline has them."""
    held = newest_in(entry)
    if "red" not in entry:
        return held
    # A red of version 1 holds only hashes of its case.
    return {**entry.get("baseline", {}), "output": [], "calls": [], "score": None} | {
        **{key: value for key, value in held.items() if key != "checks"},
        **held.get("case", {}),
    }


class Move(NamedTuple):
    id: str
    what: str
    size: float  # negative if it got worse


def move_of(pair: Pair) -> Move | None:
    """By what the gate holds it to. The usual rate is a new sample each time, and mere noise."""
    if not pair.new:
        return None
    new = newest_in(pair.new)
    failing = f"; it fails {some(new['failed'])}" if new.get("failed") else ""
    if not pair.old:
        is_red = "red" in pair.new
        return Move(pair.id, f"it is new, and never passed{failing}", -1) if is_red else None
    old = newest_in(pair.old)
    if leaks := _leaks_in(new) - _leaks_in(old):
        return Move(pair.id, f"it now fails a check for absence: {some(sorted(leaks), 2)}", -2)
    rates = f"it passed {_of(accepted_tally(old))}, and now {_of(accepted_tally(new))}"
    rise = accepted_rate(new) - accepted_rate(old)
    if ("red" in pair.old) != ("red" in pair.new):
        is_red = "red" in pair.new
        unweighed = "it passed, and now fails" if is_red else "it failed, and now passes"
        return Move(pair.id, (rates if rise else unweighed) + failing, -1 if is_red else 1)
    before, after = old.get("score"), new.get("score")
    if rise >= 0 and before is not None and after is not None and before != after:
        share = (after - before) / max(abs(before), abs(after))
        return Move(pair.id, f"its score was {before:g}, and is now {after:g}", share)
    if rise:
        return Move(pair.id, rates, rise)
    if _leaks_in(old) - _leaks_in(new):
        return Move(pair.id, "it no longer fails a check for absence", 1)
    return None


def _leaks_in(held: JsonObject) -> set[str]:
    return set(held.get("accepted", {}).get("leaks", ()))


def _of(tally: Tally) -> str:
    return f"{tally[0]:,} of {sum(tally):,}"


@dataclass
class Edit:
    """A change of some words, with all the cases that have it."""

    part: str
    change: WordChange  # as it stands in the first of them
    cases: list[str] = field(default_factory=list)
    varies: bool = False  # Each case has its own figures there, such as a date or an id.


def edits_in(cases: Iterable[tuple[str, JsonObject, JsonObject]]) -> list[Edit]:
    """Each case has its id, and its `described` versions. The most widespread edit comes first."""
    found: dict[tuple[str, str, str], Edit] = {}
    sure: set[tuple[str, str, str]] = set()
    for case_id, old, new in cases:
        seen: set[tuple[str, str]] = set()  # An app sends what the case gives it, and repeats it.
        for part, then, now, is_sure in _changed_parts(old, new):
            for change in word_changes(_text_of(then), _text_of(now)):
                key = part.replace(".", " ").split()[-1], change.removed, change.added
                if key[1:] not in seen:
                    seen.add(key[1:])
                    found.setdefault(key, Edit(part, change)).cases.append(case_id)
                    sure |= {key} if is_sure else set()
    edits = [edit for key, edit in found.items() if key in sure or len(edit.cases) > 1]
    return sorted(_with_figures_folded(edits), key=lambda edit: (edit.varies, -len(edit.cases)))


def _text_of(value: Any) -> str:
    return value if isinstance(value, str) else " ".join(map(str.strip, lines_of(value)))


def _changed_parts(old: JsonObject, new: JsonObject) -> Iterator[tuple[str, Any, Any, bool]]:
    """Each with whether it is surely the user's doing, and no echo of a reply that changed."""
    written = ("inputs", "checks", "providers", "reducer", "tooling")
    yield from ((*each, True) for each in differing_parts(old, new, written))
    then, now = calls_in(old.get("calls", ())), calls_in(new.get("calls", ()))
    on_the_same_replies, unmatched = {other for _, other in in_step(then, now)}, OldCalls(then)
    served = [(old.get("model"), new.get("model"))]
    for number, call in enumerate(now):
        if (taken := unmatched.take(call["path"], call)) is None:
            continue
        served.append((then[taken].get("servedModel"), call.get("servedModel")))
        before, after = (outline_of(each) | named_parts(each) for each in (then[taken], call))
        for name in (name for name in before if name in after and before[name] != after[name]):
            if not name.startswith("assistant"):
                is_sure = number in on_the_same_replies or name in ("model", "tools", "params")
                part = f"the app's {name.partition(' (')[0]}"
                yield part, before[name], after[name], is_sure
    yield from (("the served model", a, b, True) for a, b in served if a and b and a != b)


def _with_figures_folded(edits: list[Edit]) -> Iterator[Edit]:
    """Edits of one case each that differ only in their figures become one."""
    alike: dict[object, list[Edit]] = defaultdict(list)
    for edit in edits:
        shapes = without_figures(edit.change.removed), without_figures(edit.change.added)
        is_fresh = len(edit.cases) == 1 and shapes[0] == shapes[1]
        alike[(edit.part, shapes) if is_fresh else id(edit)].append(edit)
    for first, *others in alike.values():
        cases = list(dict.fromkeys(case for each in (first, *others) for case in each.cases))
        yield from (
            [Edit(first.part, first.change, cases, True)]
            if cases[2:] and others
            else (first, *others)
        )


def reply_in(version: JsonObject) -> str:
    """What the case answered, with the tools that it called."""
    lines = []
    for turn in version.get("output", ()):
        lines += [f"{c['name']}({as_text(c.get('args'))})" for c in turn.get("toolCalls", ())]
        lines.append(turn.get("text", ""))
    return "\n".join(lines)
