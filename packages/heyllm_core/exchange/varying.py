"""The parts of a request that differ from run to run: ids, dates, signatures and credentials.

An id counts as such only once two runs have shown that. One that merely looks random may be a
customer's, and a replay must not answer for another customer.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, cast

from heyllm_core.exchange import fresh_values
from heyllm_core.exchange.credentials import CREDENTIAL
from heyllm_core.model.calls import Fresh, Recording, is_to_a_service
from heyllm_core.text import jsontext
from heyllm_core.text.clock import days_from_now, has_another_time, time_of_day
from heyllm_core.text.trees import children
from heyllm_core.text.words import DATE, has_digit, likeness, words_of

_SHORTEST_ID = 4
_SHORTEST_QUOTED = 6  # A shorter value stands in many answers by chance.
_A_DATE = DATE.pattern.replace("?P<time>", "?:")
_A_TIME = re.compile(rf"{_A_DATE}|(?<![\w.])(?:\d{{8}}T\d{{6}}Z?|\d+(?:\.\d+)?)(?![\w])")
_BASE64 = re.compile(r"[\w+/=-]{16,}", re.ASCII)
_MIXED_CASE = re.compile(r"(?:[a-z][A-Z].*){2}")
_MARKER = r"\[secret:[^\s\]]+\]"


class Change(NamedTuple):
    key: str
    old: str
    new: str

    @property
    def is_an_id(self) -> bool:
        """One that stands for the same thing wherever it turns up."""
        return len(self.old) >= _SHORTEST_QUOTED and not days_from_now(self.new)


def changes_between(old: Any, new: Any) -> list[Change]:
    """The values that stand in one place of two requests, and are not the same."""
    found: list[Change] = []
    for key, then, now in _pairs(old, new):
        for split in _ways_to_split(key, then) if then != now else ():
            before, after = split(then), split(now)
            pairs = [pair for pair in zip(before, after, strict=False) if pair[0] != pair[1]]
            if len(before) == len(after) and all(_may_be_made_up(a + b) for a, b in pairs):
                found += (Change(key, *pair) for pair in pairs if all(pair))
                break
    return found


def _ways_to_split(key: str, text: str) -> Sequence[Any]:
    if key == "path":
        return [lambda path: path.split("/")]
    if _BASE64.fullmatch(text):
        return [str.split]
    return [lambda each: [word.strip() for word in words_of(each)], str.split]


def _may_be_made_up(value: str) -> bool:
    return has_digit(value) or bool(_MIXED_CASE.search(value))


def may_vary(request: Any, given: str) -> bool:
    """Whether a second run could tell anything. `given` is all that the app had been told."""
    words = (word.strip() for _, text in _leaves(request) for word in words_of(text))
    own = (w for w in words if len(w) >= _SHORTEST_ID and _may_be_made_up(w) and w not in given)
    is_open = any(not days_from_now(word) or has_another_time(word) for word in own)
    return is_open or "jsonrpc" in dict(_leaves(request))  # JSON-RPC counts its requests.


def has_a_time(request: Any) -> bool:
    return any(_times_in(request))


def learnt(
    pairs: Sequence[tuple[Recording, Any]], known: Iterable[str] = ()
) -> Iterator[list[Fresh]]:
    """For each recording, from the request that a second run made in its place.

    `known` are the fresh values that the first run had in place of frozen ones. A request to a
    model has a fresh value only where it quotes one of a service's.
    """
    to_services = [pair for pair in pairs if is_to_a_service(pair[0])]
    changes = {id(each): changes_between(each["request"], now) for each, now in to_services}
    values = {*known, *(change.old for own in changes.values() for change in own)}
    quotable = sorted(value for value in values if len(value) >= _SHORTEST_QUOTED)
    times = {value for _, request in to_services for _, value in _times_in(request)}
    for recording, _ in pairs:
        found = [(key, old) for key, old, _ in changes.get(id(recording), ())]
        found += [
            (k, v) for k, text in _leaves(recording["request"]) for v in quotable if v in text
        ]
        fresh = {(key, value): Fresh(key=key, value=value) for key, value in found}
        for key, value in _times_in(recording["request"]):
            later = [c.new for c in changes.get(id(recording), ()) if c[:2] == (key, value)]
            if value in times and all(map(days_from_now, later)):
                date = fresh[key, value] = Fresh(key=key, value=value, days=days_from_now(value)[0])
                if has_another_time(value) and value not in values:
                    date["sameTime"] = True
        yield list(fresh.values())


def _times_in(request: Any) -> Iterator[tuple[str, str]]:
    for key, text in _leaves(request):
        yield from ((key, each) for each in _A_TIME.findall(text) if days_from_now(each))


def is_loose(recording: Recording) -> bool:
    """Whether it may stand for a request that is not quite its own."""
    return "fresh" in recording or is_to_a_service(recording)


def adapted(recording: Recording, request: Any) -> tuple[Any, list[Change]]:
    """Its request, with today's values where it has fresh ones or credentials."""
    changes: list[Change] = []

    def adapt(old: Any, new: Any, key: str) -> Any:
        if isinstance(old, dict) and isinstance(new, dict):
            # A machine without a key may leave out its field.
            kept = {k: v for k, v in old.items() if k in new or v != CREDENTIAL}
            kept = {k: v for k, v in new.items() if v == CREDENTIAL} | kept
            return {k: adapt(v, new[k], k) if k in new else v for k, v in kept.items()}
        if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
            return [adapt(*pair, key) for pair in zip(old, new, strict=True)]
        if CREDENTIAL in (old, new):
            return new
        if old == new or not (_is_plain(old) and _is_plain(new)):
            return old
        own = {each["value"]: each for each in recording.get("fresh", ()) if each["key"] == key}
        found = _in_place_of(str(old), str(new), key, own, is_to_a_service(recording))
        changes.extend(found or ())
        return old if found is None else new

    return adapt(recording["request"], request, ""), changes


def differ_only_in(changes: Iterable[Change], old: Any, new: Any) -> bool:
    fresh = [Fresh(key=each.key, value=each.old) for each in changes]
    recording = cast(Recording, {"path": "", "request": old, "fresh": fresh})
    return bool(adapted(recording, new)[0] == new)


def _in_place_of(
    old: str, new: str, key: str, fresh: Mapping[str, Fresh], ignores_secrets: bool
) -> list[Change] | None:
    """None unless the two texts differ only in their fresh values."""
    whole = (rf"(?<![^\W_]){re.escape(v)}(?![^\W_])" for v in sorted(fresh, key=len, reverse=True))
    if not (values := "|".join([*whole, *[_MARKER] * ignores_secrets])):
        return None
    pieces = re.split(f"({values})", old)
    anything = rf"({_MARKER}|{_A_DATE}|[\w+=.:%~{'' if key == 'path' else '/'}-]+)"
    if not (found := re.fullmatch(anything.join(map(re.escape, pieces[::2])), new)):
        return None
    pairs = zip(pieces[1::2], found.groups(), strict=True)
    changes = [Change(key, was, now) for was, now in pairs if was != now and was in fresh]
    return changes if all(_may_be(each.new, fresh[each.old]) for each in changes) else None


def _may_be(new: str, fresh: Fresh) -> bool:
    if "sameTime" in fresh and time_of_day(new) != time_of_day(fresh["value"]):
        return False
    return "days" not in fresh or fresh["days"] in days_from_now(new)


def bound(recording: Recording, changes: Iterable[Change]) -> Recording:
    """With today's values in its answer, where that quotes the old ones."""
    changes = list(changes)
    values = {each.old: each.new for each in changes if len(each.old) >= _SHORTEST_QUOTED}
    if not is_to_a_service(recording):
        return fresh_values.bound(recording, values)
    patterns = [rf"(?<![^\W_]){re.escape(old)}(?![^\W_])" for old in sorted(values, key=len)[::-1]]

    def rebind(text: str) -> str:
        for key, old, new in (each for each in changes if each.old not in values):
            field = rf'("{re.escape(key)}"\s*:\s*"?){re.escape(old)}(?![\w.])'
            text = re.sub(field, r"\g<1>" + new.replace("\\", r"\\"), text, count=1)
        return re.sub("|".join(patterns), lambda found: values[found[0]], text) if values else text

    new = recording | {"headers": {k: rebind(v) for k, v in recording.get("headers", {}).items()}}
    return new | {"text": rebind(recording["text"])} if "text" in recording else new


def closeness(old: Any, new: Any) -> float:
    """How much two requests have in common. Only its order means anything."""
    pairs = list(_pairs(old, new))
    shared = sum(1 if a == b else likeness(words_of(a), words_of(b)) / 2 for _, a, b in pairs)
    return 2 * shared - len([*_leaves(old), *_leaves(new)])


def _is_plain(value: Any) -> bool:
    return isinstance(value, str) or jsontext.is_number(value)


def _leaves(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Each text and number, under the name of the field that holds it."""
    if _is_plain(value):
        yield key, str(value)
    for name, item in children(value):
        yield from _leaves(item, name if isinstance(name, str) else key)


def _pairs(old: Any, new: Any, key: str = "") -> Iterator[tuple[str, str, str]]:
    if _is_plain(old) and _is_plain(new):
        yield key, str(old), str(new)
    theirs = dict(children(new))
    for name, item in children(old):
        if name in theirs:
            yield from _pairs(item, theirs[name], name if isinstance(name, str) else key)
