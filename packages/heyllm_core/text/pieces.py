"""Replaces values in JSON and in streams of it, even where a stream has split one in pieces."""

import contextlib
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from heyllm_core.text import jsontext
from heyllm_core.text.trees import children, nodes

# What an event holds: all after `data:`, or a whole line of JSON.
_DATA = re.compile(r"(?m)(?:(?<=^data:)|^(?=\{))[^\r\n]*")

_Place = tuple[Any, Any]  # a list or a mapping, and a position in it


def replaced_in_json(value: Any, new: Mapping[str, str]) -> Any:
    (text,) = _replaced([jsontext.as_text([value])], new)
    return jsontext.loads(text)[0]


def replaced_in_events(events: Sequence[str], new: Mapping[str, str]) -> list[str]:
    lines = iter(_replaced([data for event in events for data in _DATA.findall(event)], new))
    return [_DATA.sub(lambda old: _in_place_of(old, next(lines)), event) for event in events]


def _in_place_of(old: re.Match[str], new: str) -> str:
    return new.lstrip() if old[0].startswith("{") else new


def data_of(events: Sequence[str]) -> list[Any]:
    """What each holds: its JSON value, or else its text."""
    return [jsontext.loads_or(data, data) for event in events for data in _DATA.findall(event)]


def joined_texts(values: list[Any]) -> list[str]:
    """The texts that stand under one key, joined."""
    return ["".join(holder[key] for holder, key in own) for own in _texts_by_key(values)]


def _texts_by_key(values: list[Any]) -> list[list[_Place]]:
    by_key: dict[Any, list[_Place]] = defaultdict(list)
    for holder, key in (place for each in values for place in _leaves(each)):
        if isinstance(holder[key], str):
            by_key[key].append((holder, key))
    return list(by_key.values())


def without_keys(events: Sequence[str], keys: Sequence[str]) -> list[str]:
    """With null under these keys, at any depth."""

    def emptied(data: re.Match[str]) -> str:
        value = jsontext.loads_or(data[0], None)
        holders = [n for n in nodes(value) if isinstance(n, dict) and any(map(n.get, keys))]
        for holder in holders:
            holder.update(dict.fromkeys(holder.keys() & keys))
        return _in_place_of(data, f" {jsontext.dumps(value).decode()}") if holders else data[0]

    return [_DATA.sub(emptied, event) for event in events]


def _replaced(lines: list[str], values: Mapping[str, str]) -> list[str]:
    """The texts under one key, in all these lines of JSON, are taken as pieces of one text."""
    documents: dict[int, Any] = {}
    for number, line in enumerate(lines):
        with contextlib.suppress(ValueError):
            documents[number] = jsontext.loads(line)
    for holder, key in (place for each in documents.values() for place in _leaves(each)):
        if type(holder[key]) is int and (new := values.get(str(holder[key]), "")).isdecimal():
            holder[key] = int(new)
    pattern = re.compile("|".join(map(_as_a_whole, sorted(values, key=len, reverse=True))))
    for places in _texts_by_key(list(documents.values())):
        _replace_across(places, pattern, values)
    return [
        f" {jsontext.dumps(documents[number]).decode()}"
        if number in documents
        else pattern.sub(lambda found: values[found[0]], line)
        for number, line in enumerate(lines)
    ]


def _as_a_whole(value: str) -> str:
    """A pattern for it that does not match within a longer number."""
    return r"(?<!\d)" * value[0].isdigit() + re.escape(value) + r"(?!\d)" * value[-1].isdigit()


def _replace_across(places: list[_Place], pattern: re.Pattern[str], new: Mapping[str, str]) -> None:
    pieces = [holder[key] for holder, key in places]
    characters = list("".join(pieces))
    for found in pattern.finditer("".join(pieces)):
        characters[found.start() : found.end()] = [new[found[0]], *[""] * (len(found[0]) - 1)]
    edges = itertools.pairwise(itertools.accumulate(map(len, pieces), initial=0))
    for (holder, key), (start, end) in zip(places, edges, strict=True):
        # Texts that only stand under one key may hide a value's edge when they are joined.
        joined = "".join(characters[start:end])
        is_untouched = joined == holder[key]
        holder[key] = pattern.sub(lambda found: new[found[0]], joined) if is_untouched else joined


def _leaves(value: Any) -> Iterator[_Place]:
    for key, item in children(value):
        yield from _leaves(item) if isinstance(item, dict | list) else [(value, key)]
