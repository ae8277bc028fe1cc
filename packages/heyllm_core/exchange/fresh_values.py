"""Binds values that are fresh on each run, such as ids, anew when an old reply is played.

An old reply quotes the id that its request held. Today's app made another, and expects that one.
"""

import contextlib
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from heyllm_core.model.calls import Recording
from heyllm_core.text import jsontext
from heyllm_core.text.trees import children
from heyllm_core.text.words import has_digit, hunks, words_of

_SHORTEST = 3  # characters; a shorter value stands in many replies by chance
_DATA = re.compile(r"(?m)(?<=^data:)[^\r\n]*")

Place = tuple[Any, Any]  # a list or a mapping, and a position in it


def between(old: Any, new: Any) -> dict[str, str]:
    """For each old value with a digit in it, what stands in its place in the new request."""
    if isinstance(old, dict) and isinstance(new, dict):
        old, new = ([side[key] for key in old if key in new] for side in (old, new))
    if isinstance(old, list) and isinstance(new, list):
        return {k: v for pair in zip(old, new, strict=False) for k, v in between(*pair).items()}
    if old == new or not isinstance(old, str | int) or not isinstance(new, str | int):
        return {}
    before, after = ([word.strip() for word in words_of(str(side))] for side in (old, new))
    pairs = (
        (before[one], after[other])
        for hunk in hunks(before, after)
        if len(hunk.old) == len(hunk.new)
        for one, other in zip(hunk.old, hunk.new, strict=True)
    )
    return {was: now for was, now in pairs if has_digit(was + now) and len(was) >= _SHORTEST}


def bound(recording: Recording, values: Mapping[str, str]) -> Recording:
    """With the new values in its answer, even where a stream has split one between its pieces."""
    if not values or "base64" in recording:
        return recording
    if "events" not in recording:
        (body,) = _replaced([jsontext.as_text([recording["json"]])], values)
        return {**recording, "json": jsontext.loads(body)[0]}
    lines = iter(
        _replaced([d for event in recording["events"] for d in _DATA.findall(event)], values)
    )
    return recording | {
        "events": [_DATA.sub(lambda _: next(lines), e) for e in recording["events"]]
    }


def _replaced(lines: list[str], values: Mapping[str, str]) -> list[str]:
    """The texts under one key, in all these lines of JSON, are taken as pieces of one text."""
    documents: dict[int, Any] = {}
    for number, line in enumerate(lines):
        with contextlib.suppress(ValueError):
            documents[number] = jsontext.loads(line)
    by_key: dict[Any, list[Place]] = defaultdict(list)
    for holder, key in (place for each in documents.values() for place in _leaves(each)):
        if isinstance(holder[key], str):
            by_key[key].append((holder, key))
        elif (new := values.get(str(holder[key]), "")).isdecimal():
            holder[key] = int(new)
    longest_first = sorted(values, key=len, reverse=True)
    pattern = re.compile(rf"(?<!\d)({'|'.join(map(re.escape, longest_first))})(?!\d)")
    for places in by_key.values():
        _replace_across(places, pattern, values)
    return [
        f" {jsontext.dumps(documents[number]).decode()}" if number in documents else line
        for number, line in enumerate(lines)
    ]


def _replace_across(places: list[Place], pattern: re.Pattern[str], new: Mapping[str, str]) -> None:
    pieces = [holder[key] for holder, key in places]
    characters = list("".join(pieces))
    for found in pattern.finditer("".join(pieces)):
        characters[found.start() : found.end()] = [new[found[0]], *[""] * (len(found[0]) - 1)]
    edges = itertools.pairwise(itertools.accumulate(map(len, pieces), initial=0))
    for (holder, key), (start, end) in zip(places, edges, strict=True):
        holder[key] = "".join(characters[start:end])


def _leaves(value: Any) -> Iterator[Place]:
    for key, item in children(value):
        yield from _leaves(item) if isinstance(item, dict | list) else [(value, key)]
