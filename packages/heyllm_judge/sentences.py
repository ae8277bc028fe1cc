"""Splits an answer into sentences. Where it is unsure it joins, since that loses nothing."""

import functools
import re
from typing import Any

_BULLET = re.compile(r"^\s*[-*](?:\s+|$)")
_NUMBER_OF_AN_ITEM = re.compile(r"^\s*(\d{1,3})[.)]\s+(?=\S)")


def sentences_of(answer: str) -> list[str]:
    """Only list marks and lines of pure punctuation are left out. Each sentence stands once."""
    sentences: list[str] = []
    for line in _without_list_marks(answer.split("\n")):
        for piece in map(str.strip, _sentence_end().split(line)):
            has_words = re.search(r"[^\W\d_]", piece)
            is_a_value = re.search(r"\d", piece) or (sentences and sentences[-1].endswith(":"))
            if not has_words and is_a_value and sentences:
                sentences[-1] = f"{sentences[-1]} {piece}".strip()  # It means nothing alone.
            elif has_words or is_a_value:
                sentences.append(piece)
    return list(dict.fromkeys(sentences)) or [answer]


def _without_list_marks(lines: list[str]) -> list[str]:
    """A number is a list mark only as part of 1, 2, 3. Any other may be a fact."""
    numbers = [found and int(found[1]) for found in map(_NUMBER_OF_AN_ITEM.match, lines)]
    last = 0
    while last + 1 in numbers:
        last += 1
    return [
        _NUMBER_OF_AN_ITEM.sub("", line) if number and number <= last > 1 else _BULLET.sub("", line)
        for line, number in zip(lines, numbers, strict=True)
    ]


@functools.cache
def _sentence_end() -> Any:
    import regex

    return regex.compile(
        r"""
        (?<=[.!?])
        (?<!\b[A-Z]\.|\b[DMS][rst]\.|\bMrs\.)  # not after an initial or a title
        (?<!^\s*\d+\.)                         # nor after a number that begins the line
        (?!(?<=\b(?:Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec|Nr|Rs|Art|Vol|Fig|approx|ca|pp?)\.)
           \s+\d)                              # nor inside Dec. 31
        \s+(?![a-z])
        # Other scripts have marks of their own, which need no space after them.
        | (?<=[[\p{Sentence_Terminal}\u037e\u0f0d\u17d4]--[.!?\uff0e]])(?!\p{Sentence_Terminal})
        """,
        regex.VERBOSE | regex.V1,
    )
