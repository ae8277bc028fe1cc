"""Compares and merges texts word by word. A date with its time counts as one word."""

import difflib
import functools
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from heyllm_core.text.display import excerpt

_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_TIME = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm]\b)?(?:Z|[+-]\d\d:?\d\d)?"
DATE = re.compile(
    r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?"
    r"(?:\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}"
    rf"|{_MONTH} +{_DAY},? \d{{4}}|{_DAY} {_MONTH},? \d{{4}})"
    rf"(?P<time>(?:T|,? | at ){_TIME})?"
)
# Each word keeps the spaces after it, or spaces alone would tie unrelated sentences together.
_WORD = re.compile(rf"(?:{DATE.pattern}|\w(?:[\w.:+-]*\w)?|[^ ]) *| +", re.ASCII)
_DIGIT = re.compile(r"[0-9]")
_ALIKE = 0.5
_TOKEN = re.compile(rf"{DATE.pattern}|\w(?:[\w.:+'-]*\w)?| +|(?s:.)")  # a word, or what parts two
_NEAR = 2  # words
_AROUND = 12  # tokens
_LONGEST_CHANGE = 300


class Hunk(NamedTuple):
    """Where two lists of words differ."""

    old: range
    new: range


class Merged(NamedTuple):
    text: str
    is_clean: bool  # every change found its place


def words_of(text: str) -> list[str]:
    """Joined, they are the text again."""
    return [found[0] for found in _WORD.finditer(text)]


def has_digit(word: str) -> bool:
    return _DIGIT.search(word) is not None


@functools.lru_cache(maxsize=256)
def without_figures(text: str) -> tuple[str, ...]:
    """Its words, with one mark for all that may be an id, a count or a date."""
    return tuple("#" if has_digit(word) else word for word in words_of(text))


def hunks(old: Sequence[str], new: Sequence[str]) -> Iterator[Hunk]:
    from rapidfuzz.distance import Indel

    old_done = new_done = 0
    for old_start, new_start, size in Indel.opcodes(old, new).as_matching_blocks():
        if (old_start, new_start) != (old_done, new_done):
            yield Hunk(range(old_done, old_start), range(new_done, new_start))
        old_done, new_done = old_start + size, new_start + size


def likeness(one: Sequence[str], other: Sequence[str]) -> float:
    """From 0 to 1."""
    from rapidfuzz.distance import Indel

    return Indel.normalized_similarity(one, other)


def merge(base: str, wanted: str, live: str) -> Merged:
    """Makes the changes that turn `base` into `wanted`, but in `live`, which is much like it."""
    if live == base or wanted == base:
        return Merged(wanted if live == base else live, True)
    wanted_words, live_words = words_of(wanted), words_of(live)
    base_marks, live_marks = without_figures(base), without_figures(live)
    own = list(hunks(base_marks, live_marks))
    is_clean = True
    for change in reversed(list(hunks(words_of(base), wanted_words))):
        place = _place_of(change.old, own)
        meant = base_marks[change.old.start : change.old.stop]
        if place is None or likeness(meant, live_marks[place]) < _ALIKE:
            is_clean = False
            continue
        live_words[place] = wanted_words[change.new.start : change.new.stop]
    return Merged("".join(live_words), is_clean)


def _place_of(span: range, own: Sequence[Hunk]) -> slice | None:
    """Where a span of the base stands in the live text. None if an end of it is lost there."""
    start, stop = span.start, span.stop
    for hunk in own:
        growth = len(hunk.new) - len(hunk.old)
        is_same_place = not span and not hunk.old and hunk.old.start == span.start
        if is_same_place or any(
            hunk.old.start < n < hunk.old.stop for n in (span.start, span.stop)
        ):
            return None
        if hunk.old.stop <= span.start:
            start, stop = start + growth, stop + growth
        elif hunk.old.start < span.stop:
            stop += growth
    return slice(start, stop)


class WordChange(NamedTuple):
    before: str  # a few words on either side
    removed: str
    added: str
    after: str

    def __str__(self) -> str:
        """As `git diff --word-diff` marks it."""
        removed, added = (excerpt(each, _LONGEST_CHANGE) for each in (self.removed, self.added))
        marked = f"[-{removed}-]" * bool(removed) + f"{{+{added}+}}" * bool(added)
        return f"{self.before}{marked}{self.after}"


def word_changes(old: str, new: str) -> list[WordChange]:
    """Changes that are only a word or two apart count as one."""
    before, after = ([found[0] for found in _TOKEN.finditer(text)] for text in (old, new))
    joined: list[Hunk] = []
    for hunk in hunks(before, after):
        between = "".join(before[joined[-1].old.stop : hunk.old.start]) if joined else "\n"
        if "\n" not in between and len(between.split()) <= _NEAR:
            first = joined.pop()
            hunk = Hunk(
                range(first.old.start, hunk.old.stop), range(first.new.start, hunk.new.stop)
            )
        joined.append(hunk)
    changes = []
    for gone, come in joined:
        start, stop = max(0, gone.start - _AROUND), gone.stop + _AROUND
        lead, trail = "".join(before[start : gone.start]), "".join(before[gone.stop : stop])
        lead = lead.rpartition("\n")[2] if "\n" in lead or not start else f"...{lead}"
        trail = trail.partition("\n")[0] if "\n" in trail or stop >= len(before) else f"{trail}..."
        removed, added = (
            "".join(before[gone.start : gone.stop]),
            "".join(after[come.start : come.stop]),
        )
        changes.append(WordChange(lead, removed, added, trail))
    return changes


def lines_of(value: Any) -> list[str]:
    if value is None:
        return []
    if not isinstance(value, str):
        value = json.dumps(value, indent=2, sort_keys=True, ensure_ascii=False)
    return str(value).split("\n")


def changed_lines(old: Any, new: Any) -> list[str]:
    """A unified diff, without its two headings."""
    return list(difflib.unified_diff(lines_of(old), lines_of(new), n=1, lineterm=""))[2:]
