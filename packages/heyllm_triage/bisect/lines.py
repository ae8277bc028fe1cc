"""Splits the difference between two texts into edits of one line each."""

import os
from collections.abc import Collection, Iterator
from itertools import zip_longest
from typing import NamedTuple

from rapidfuzz.distance import Indel

_MOST_PAIRS_WEIGHED = 10_000
_ALIKE = 0.5


class Step(NamedTuple):
    old: str | None
    new: str | None
    line: int  # in the new text; for a removed line, the one that took its place

    @property
    def is_blank(self) -> bool:
        return not f"{self.old or ''}{self.new or ''}".strip()


class LineDiff:
    def __init__(self, old: str, new: str) -> None:
        self.steps: list[Step] = []
        line = 1
        for before, after in aligned(*(text.split("\n") if text else [] for text in (old, new))):
            self.steps.append(Step(before, after, line))
            line += after is not None

    def edits(self) -> list[list[int]]:
        """The steps of each edit. Blank lines go with a neighbour, and a move is one edit."""
        groups: list[list[int]] = []
        halves: dict[tuple[str | None, str | None], list[int]] = {}
        last: list[int] = []
        for number, step in enumerate(self.steps):
            if step.old == step.new:
                last = []
                continue
            if last and (step.is_blank or all(self.steps[n].is_blank for n in last)):
                last.append(number)
            elif (step.new, step.old) in halves:
                (last := halves.pop((step.new, step.old))).append(number)
                continue
            else:
                groups.append(last := [number])
            if not step.is_blank and None in (step.old, step.new):
                halves[step.old, step.new] = last
        return groups

    def text_with(self, applied: Collection[int]) -> str:
        lines = (s.new if number in applied else s.old for number, s in enumerate(self.steps))
        return "\n".join(line for line in lines if line is not None)


Pair = tuple[str | None, str | None]


def aligned(old: list[str], new: list[str]) -> Iterator[Pair]:
    # A blank line matches no other here, or it would tie unrelated paragraphs together.
    olds, news = (
        [line or (side, n) for n, line in enumerate(lines)] for side, lines in enumerate((old, new))
    )
    done = new_done = 0
    for start, new_start, size in Indel.opcodes(olds, news).as_matching_blocks():
        yield from _hunk(old[done:start], new[new_done:new_start])
        done, new_done = start + size, new_start + size
        yield from zip(old[start:done], new[new_start:new_done], strict=True)


def _hunk(old: list[str], new: list[str]) -> Iterator[Pair]:
    """The blank lines that both sides begin or end with are no edit."""
    first = len(os.path.commonprefix([old, new]))
    last = len(os.path.commonprefix([old[first:][::-1], new[first:][::-1]]))
    yield from [("", "")] * first
    yield from _paired(old[first : len(old) - last], new[first : len(new) - last])
    yield from [("", "")] * last


def _paired(old: list[str], new: list[str]) -> Iterator[Pair]:
    """Within a hunk: each line with the one that it became, the most alike first."""
    if 1 < len(old) * len(new) <= _MOST_PAIRS_WEIGHED:
        olds, news = ([set(line.split()) for line in side] for side in (old, new))
        score, _, i, j = max(
            (
                len(a & b) / (len(a | b) or 1),
                -abs(i - j) - abs(2 * i - len(old)) / len(old) / 2,
                i,
                j,
            )
            for i, a in enumerate(olds)
            for j, b in enumerate(news)
        )
        if score >= _ALIKE:
            yield from _paired(old[:i], new[:j])
            yield old[i], new[j]
            yield from _paired(old[i + 1 :], new[j + 1 :])
            return
    yield from zip_longest(old, new)
