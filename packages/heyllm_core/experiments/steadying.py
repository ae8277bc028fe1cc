"""Tells a change to a request from text that differs on every run, such as a date or an id."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from heyllm_core.matchers.match import as_list
from heyllm_core.matchers.patterns import compile_pattern
from heyllm_core.model.values import Spec
from heyllm_core.text import jsontext
from heyllm_core.text.clock import is_the_present
from heyllm_core.text.words import has_digit, hunks, words_of


class Steadied(NamedTuple):
    value: Any  # the old one, with today's ids and dates in it
    is_random: bool = False  # it has changed where words differ from run to run
    is_edited: bool = False  # it has changed elsewhere


def steadied(old: Any, now: Any, others: Sequence[Any], spec: Spec, *, is_data: bool) -> Steadied:
    """`others` are what further runs have in place of `now`. `is_data` is for a tool's result."""
    if old == now:
        return Steadied(now)
    if isinstance(old, str) and isinstance(now, str):
        texts = [other for other in others if isinstance(other, str)]
        return _of_text(old, now, texts, spec, is_data)
    if isinstance(old, dict) and isinstance(now, dict):
        keys: Sequence[Any] = [
            *(key for key in now if key in old),
            *(k for k in old if k not in now),
        ]
        has_lost = list(keys) != list(now)
    elif isinstance(old, list) and isinstance(now, list) and len(old) == len(now):
        keys, has_lost = range(len(old)), False
    elif jsontext.is_number(old) and jsontext.is_number(now):
        is_unsteady = any(other != now for other in others) or is_the_present(
            str(now), is_data=is_data
        )
        return Steadied(now) if is_unsteady else Steadied(old, is_edited=True)
    else:
        return Steadied(old, is_edited=True)
    inner = [
        steadied(old[key], _at(now, key), [_at(o, key) for o in others], spec, is_data=is_data)
        for key in keys
    ]
    values = [each.value for each in inner]
    value: Any = values if isinstance(old, list) else dict(zip(keys, values, strict=True))
    if isinstance(old, dict) and value != now and list(old) != sorted(old):
        value = {key: value[key] for key in old}  # The order of a schema's properties counts.
    is_edited = has_lost or any(each.is_edited for each in inner)
    return Steadied(value, any(each.is_random for each in inner), is_edited)


def _at(holder: Any, key: Any) -> Any:
    try:
        return holder[key]
    except (LookupError, TypeError):
        return None


def _of_text(old: str, now: str, others: Sequence[str], spec: Spec, is_data: bool) -> Steadied:
    old_words, words = words_of(old), words_of(now)
    unsteady = [hunk.old for other in others for hunk in hunks(words, words_of(other))]
    varying = {number for span in unsteady for number in span}
    gaps = {span.start for span in unsteady if not span}
    old_ignored, ignored = _ignored(old_words, spec), _ignored(words, spec)
    result, is_random, is_edited = list(words), False, False
    for hunk in reversed(list(hunks(old_words, words))):
        before = [old_words[n] for n in hunk.old if n not in old_ignored and old_words[n].strip()]
        after = [n for n in hunk.new if n not in ignored and words[n].strip()]
        is_ignored = not (old_ignored.isdisjoint(hunk.old) and ignored.isdisjoint(hunk.new))
        if is_ignored and not before and not after:
            continue
        is_an_id = all(
            has_digit(words[n])
            and (n in varying or is_the_present(words[n].strip(), is_data=is_data))
            for n in after
        )
        if before and after and is_an_id and all(map(has_digit, before)):
            continue
        result[hunk.new.start : hunk.new.stop] = old_words[hunk.old.start : hunk.old.stop]
        wordy = [n in varying and not has_digit(words[n]) for n in after]
        wordy = wordy or [hunk.new.start in gaps]
        is_random |= any(wordy)
        is_edited |= not all(wordy)
    return Steadied("".join(result), is_random, is_edited)


def _ignored(words: list[str], spec: Spec) -> set[int]:
    """The positions of the words that `fingerprintIgnore` matches in whole or in part."""
    sources = as_list(spec.get("fingerprintIgnore", []))
    text = "".join(words)
    spans = [span for source in sources for span in compile_pattern(source, "m").spans(text)]
    starts = itertools.accumulate(map(len, words), initial=0)
    return {
        number
        for number, (word, start) in enumerate(zip(words, starts, strict=False))
        if any(span.start < start + len(word.rstrip(" ")) and start < span.stop for span in spans)
    }
