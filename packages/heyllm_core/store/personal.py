"""Keeps personal data out of committed files, by stand-ins of the same shape.

    an e-mail address                  masked1@redacted.invalid
    a card number                      9999 0000 0000 0001, grouped as it was
    a match of `settings.redact`       [redacted-1]

A stand-in holds nothing of its value, not even a hash, which could be found by trying. It is
bound again to whatever stands in its place in today's request.
"""

import base64
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from heyllm_core.matchers.patterns import compile_pattern
from heyllm_core.model.cases import Case
from heyllm_core.text import jsontext, pieces
from heyllm_core.text.trees import children, nodes

EMAIL, CARD, PATTERN = "e-mail address", "card number", "match of settings.redact"

# Other scripts put no space around an address. In JSON that stands in a text, \n is no letter.
_LETTER = "A-Za-z0-9\u00c0-\u024f"
_START = r"(?:(?<![{0}\\])|(?<=\\[nrt])|(?<=\\u[0-9a-f]{{4}})|(?<=%[0-7][0-9A-F]))"
_EMAIL = re.compile(
    _START.format(_LETTER)
    + rf"[{_LETTER}](?:[{_LETTER}._%+'-]|\\{{1,2}}_){{0,63}}(?:@|%40|\\u0040)"
    + rf"(?:[{_LETTER}-]{{1,63}}\.){{1,8}}[A-Za-z]{{2,24}}"
)
_CARD = re.compile(
    _START.format("A-Za-z0-9")
    + r"(?<!%)(?<![0-9]\.)[2-69][0-9]{3}"
    + r"(?:[0-9]{9,15}|(?P<gap>[ .+\u00a0\u2009-\u2015\u202f-])(?:[0-9]{6}(?P=gap)[0-9]{4,5}"
    + r"|[0-9]{4}(?P=gap)[0-9]{4}(?P=gap)[0-9]{1,4}))(?![A-Za-z0-9])"
)
_SHORTEST_MATCH = 4  # A shorter one stands in other places by chance.
_LONGEST_FIELD = 200
_FOUR_DIGITS = re.compile(r"[0-9]{4}")
_CARD_PREFIX = "99990000"  # No bank issues these.
_REDACTED = re.compile(r"\[redacted-\d+\]")
_STAND_IN = re.compile(rb"@redacted\.invalid|9999\D?0000|\[redacted-\d|\"base64\":")
_OUR_HASHES = "sha256 fingerprint shape setup checks asks files subject judge outcome".split()
_OUR_HASHES += ["provider code", "startedWith", "masked", "features"]
_TOKEN_LISTS = ("logprobs", "logprobsResult")
_HEX = re.compile(r"[0-9a-f]+")
_TEXT_TYPES = re.compile(r"text/|json|xml")


class Found(NamedTuple):
    sort: str
    text: str

    @property
    def identity(self) -> str:
        """A model may group a card's digits otherwise than it got them."""
        return re.sub(r"\D", "", self.text) if self.sort == CARD else self.text

    @property
    def is_a_stand_in(self) -> bool:
        if self.sort == CARD:
            return self.identity.startswith(_CARD_PREFIX)
        return self.text.endswith("@redacted.invalid") or bool(_REDACTED.fullmatch(self.text))

    def as_(self, identity: str) -> str:
        """Another value, written as this one is."""
        if self.sort != CARD or len(identity) != len(self.identity):
            return identity
        digits = iter(identity)
        return re.sub(r"\d", lambda _: next(digits), self.text)


Bindings = dict[str, str]  # from one identity to another
Patterns = Sequence[str | re.Pattern[str]]  # the user's, and any from `with_matches`


def patterns_of(case: Case) -> tuple[str, ...]:
    return tuple(case.get("settings", {}).get("redact", ()))


def with_matches(patterns: Patterns, value: Any) -> Patterns:
    """With one more for all that they match in the value, wherever else that may stand.

    A pattern may find a value by the words before it, which a reply that quotes it lacks.
    """
    if not patterns:
        return patterns
    fields = (pair for each in nodes(value) if isinstance(each, dict) for pair in each.items())
    short = (f'"{k}": "{v}"' for k, v in fields if isinstance(v, str) and len(v) < _LONGEST_FIELD)
    texts = dict.fromkeys([*_texts_in(value, []), *short])
    matches = {text[span.start : span.stop] for text in texts for span in _matches(text, patterns)}
    wanted = sorted(
        (each for each in matches if len(each) >= _SHORTEST_MATCH), key=len, reverse=True
    )
    anywhere = rf"{_START.format('A-Za-z0-9')}(?:{'|'.join(map(re.escape, wanted))})(?![A-Za-z0-9])"
    return (*patterns, re.compile(anywhere)) if wanted else patterns


def _matches(text: str, patterns: Patterns) -> Iterator[range]:
    for pattern in patterns:
        if isinstance(pattern, str):
            yield from compile_pattern(pattern).spans(text)
        else:
            yield from (range(*each.span()) for each in pattern.finditer(text))


def found_in(value: Any, patterns: Patterns = ()) -> list[Found]:
    """In the order in which they first stand in it, with the stand-ins that it has already."""
    streams: list[Any] = []
    patterns = with_matches(patterns, value)
    found = _found_among(_texts_in(value, streams), patterns)
    # A piece of a stream may hold a part of a value, which looks like one of its own.
    in_pieces = _found_among(_texts_in(streams, []), patterns)
    return found + [part for part in in_pieces if not any(part.text in f.text for f in found)]


def _found_among(texts: Iterable[str], patterns: Patterns) -> list[Found]:
    distinct = dict.fromkeys(texts)  # An agent's every call repeats its history.
    return list(dict.fromkeys(each for text in distinct for _, each in _spans(text, patterns)))


def stand_ins_for(found: Sequence[Found], public: Collection[str] = ()) -> Bindings:
    """`public` are the addresses and numbers that may stay as they are."""
    chosen: Bindings = {}
    numbers: Counter[str] = Counter()
    for each in found:
        is_public = each.sort != PATTERN and each.identity in public and not each.is_a_stand_in
        if is_public or each.identity in chosen:
            continue
        numbers[each.sort] += 1
        number, room = numbers[each.sort], len(each.identity) - len(_CARD_PREFIX)
        chosen[each.identity] = {
            EMAIL: f"masked{number}@redacted.invalid",
            CARD: _CARD_PREFIX + str(number).zfill(room),
            PATTERN: f"[redacted-{number}]",
        }[each.sort]
    return chosen


def may_have_stand_ins(value: Any) -> bool:
    return bool(_STAND_IN.search(jsontext.dumps(value)))


def stand_ins_in(value: Any) -> set[str]:
    found = found_in(value) if may_have_stand_ins(value) else ()
    return {each.identity for each in found if each.is_a_stand_in}


def between(old: Any, new: Any, patterns: Patterns) -> Bindings:
    """For each stand-in in `old`, the value that `new` has in its place."""
    bindings: Bindings = {}
    if not may_have_stand_ins(old):
        return bindings
    patterns = with_matches(patterns, new)
    for then, now in _differing_texts(old, new):
        before, after = ([each for _, each in _spans(text, patterns)] for text in (then, now))
        public = {each.identity for each in before if not each.is_a_stand_in}
        for sort in (EMAIL, CARD, PATTERN):
            sides = (
                [
                    each.identity
                    for each in side
                    if each.sort == sort and each.identity not in public
                ]
                for side in (before, after)
            )
            for stand_in, value in zip(*sides, strict=False):
                bindings.setdefault(stand_in, value)
    return bindings


def bound(old: Any, new: Any, patterns: Patterns) -> Any:
    """`old`, with today's values from `new` in place of its stand-ins."""
    return replaced(old, between(old, new, patterns))


def replaced(value: Any, bindings: Mapping[str, str], patterns: Patterns = ()) -> Any:
    """With the `patterns` that the values to be replaced were found by."""
    if not bindings:
        return value
    patterns = with_matches(patterns, value)
    spellings = {
        each.text: each.as_(bindings[each.identity])
        for each in found_in(value, patterns)
        if each.identity in bindings
    }

    def change(text: str) -> str:
        for span, each in reversed(_spans(text, patterns)):
            text = text[: span.start] + spellings.get(each.text, each.text) + text[span.stop :]
        return text

    return _mapped(value, change, spellings) if spellings else value


def _spans(text: str, patterns: Patterns) -> list[tuple[range, Found]]:
    """In order. Two that overlap count as one."""
    spans = [(span, PATTERN) for span in _matches(text, patterns)]
    if "[redacted-" in text:
        spans += [(range(*each.span()), PATTERN) for each in _REDACTED.finditer(text)]
    if "@" in text or "%40" in text or "u0040" in text:
        spans += [(range(*each.span()), EMAIL) for each in _EMAIL.finditer(text)]
    if len(text) > 12 and _FOUR_DIGITS.search(text):
        spans += [(range(*each.span()), CARD) for each in _CARD.finditer(text) if _is_card(each[0])]
    found, end = [], 0
    for span, sort in sorted(spans, key=lambda pair: (pair[0].start, -pair[0].stop)):
        if span and span.start >= end:
            found.append((span, Found(sort, text[span.start : span.stop])))
            end = span.stop
        elif span.stop > end and span:  # What juts out must not stay in clear.
            start, end = found[-1][0].start, span.stop
            found[-1] = range(start, end), Found(PATTERN, text[start:end])
    return found


def _is_card(text: str) -> bool:
    """By Luhn's check digit, which nine in ten other numbers fail."""
    digits = Found(CARD, text).identity
    if digits[0] == "9":
        return digits.startswith(_CARD_PREFIX)
    terms = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    return sum(term // 10 + term % 10 for term in terms) % 10 == 0


def _is_ours(key: str, item: Any) -> bool:
    """A user's pattern, such as one for six digits, must not break a hash."""
    return key in _OUR_HASHES and isinstance(item, str) and bool(_HEX.fullmatch(item))


def _is_a_stream(key: str, holder: Mapping[str, Any]) -> bool:
    return key == "events" and "path" in holder and isinstance(holder[key], list)


def _body_as_text(key: str, holder: Mapping[str, Any]) -> str | None:
    """Of a recording whose answer is no JSON. Bytes that are no text count as empty."""
    if key != "base64" or not isinstance(holder.get("contentType"), str) or "path" not in holder:
        return None
    is_text = _TEXT_TYPES.search(holder["contentType"])
    return base64.b64decode(holder[key]).decode("latin-1") if is_text else ""


def _texts_in(value: Any, streams: list[Any]) -> Iterator[str]:
    """The pieces in its streams and lists of tokens are added to `streams` instead."""
    if isinstance(value, str):
        yield value
    elif type(value) is int and value > 10**12:
        yield str(value)
    elif isinstance(value, list):
        for item in value:
            yield from _texts_in(item, streams)
    elif isinstance(value, dict):
        for key, item in value.items():
            if not key.isalpha():
                yield key
            if _is_a_stream(key, value):
                streams.append(data := pieces.data_of(item))
                if value.keys().isdisjoint(("said", "reply")):  # Those hold its pieces joined.
                    yield from pieces.joined_texts(data)
            elif key in _TOKEN_LISTS:
                streams.append([each for _, each in children(item)])
            elif (body := _body_as_text(key, value)) is not None:
                yield body
            elif not _is_ours(key, item):
                yield from _texts_in(item, streams)


def _mapped(value: Any, change: Callable[[str], str], spellings: Mapping[str, str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if type(value) is int and value > 10**12:
        return int(new) if (new := change(str(value))).isdecimal() else new
    if isinstance(value, list):
        return [_mapped(item, change, spellings) for item in value]
    if not isinstance(value, dict):
        return value
    changed = {}
    for key, item in value.items():
        if _is_a_stream(key, value):
            item = _in_a_stream(item, spellings)
        elif body := _body_as_text(key, value):
            item = base64.b64encode(change(body).encode("latin-1", "replace")).decode()
        elif key in _TOKEN_LISTS and _spell_any(item, spellings):
            item = None
        elif body is None and not _is_ours(key, item):
            item = _mapped(item, change, spellings)
        changed[key if key.isalpha() else change(key)] = item
    return changed


def _in_a_stream(events: list[str], spellings: Mapping[str, str]) -> list[str]:
    data = pieces.data_of(events)
    new = pieces.replaced_in_events(events, spellings)
    if pieces.data_of(new) == data:
        return events  # They stay byte for byte as they were sent.
    return pieces.without_keys(new, _TOKEN_LISTS)


def _spell_any(token_lists: Any, spellings: Mapping[str, str]) -> bool:
    """Such a list has each token as text, as bytes and among its rivals, so all of it must go."""
    tokens = [each for each in nodes(token_lists) if isinstance(each, dict) and "token" in each]
    chosen = [each for each in tokens if "top_logprobs" in each] or tokens
    said = "".join(str(each["token"]) for each in chosen)
    return any(value in said for value in spellings)


def _differing_texts(old: Any, new: Any) -> Iterator[tuple[str, str]]:
    """The pairs that stand in the same place."""
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        renamed = ([key for key in one if key not in two] for one, two in ((old, new), (new, old)))
        for one, two in [*((key, key) for key in old if key in new), *zip(*renamed, strict=False)]:
            yield from _differing_texts([one, old[one]], [two, new[two]])
    elif isinstance(old, list) and isinstance(new, list):
        for pair in zip(old, new, strict=False):
            yield from _differing_texts(*pair)
    elif isinstance(old, str | int) and isinstance(new, str | int):
        yield str(old), str(new)
