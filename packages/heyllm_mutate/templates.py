"""Groups the prompts that an app has built from one template, and finds what it filled in."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from heyllm_core.text.words import hunks, likeness, words_of

_SAME_LINE = 0.5  # the share of its words that a line keeps when a value in it changes
_SAME_PROMPT = 0.6
_SAME_WITHIN_AN_ATTEMPT = 0.8  # since an app that sends two prompts mostly has two templates
_SHARED_LINES = 2
_MOST_COMPARED = 12  # texts of a template


@dataclass
class Template:
    senders: dict[str, set[str]] = field(default_factory=dict)  # the ids of cases, by text

    @cached_property
    def text(self) -> str:
        """The one that stands for all."""
        return min(
            self.senders, key=lambda text: (-text.count("\n"), min(self.senders[text]), text)
        )

    @cached_property
    def filled_in(self) -> set[int]:
        """The lines of `text`, from 0, in whose place most of the others have something else."""
        kept = [line_map(self.text, other) for other in self.senders]
        lines = self.text.split("\n")
        return {
            number
            for number, line in enumerate(lines)
            if line.strip() and 2 * sum(number in each for each in kept) <= len(kept)
        }

    def fits(self, text: str, senders: set[str]) -> bool:
        known = list(self.senders)[-_MOST_COMPARED:]
        is_beside = any(not senders.isdisjoint(ids) for ids in self.senders.values())
        return any(_are_alike(other, text, is_beside) for other in known)


def group(sent: Iterable[tuple[str, str]]) -> list[Template]:
    """`sent` has the id of a case, and a prompt that it sends."""
    senders = defaultdict(set)
    for case_id, text in sorted(sent):
        senders[text].add(case_id)
    templates: list[Template] = []
    for text, ids in senders.items():
        fitting = [each for each in templates if each.fits(text, ids)] or [Template()]
        first, *others = fitting
        templates = [each for each in templates if not any(each is t for t in fitting)] + [first]
        for other in others:
            first.senders |= other.senders
        first.senders[text] = ids
    return templates


def _are_alike(one: str, other: str, is_beside: bool) -> bool:
    lines, other_lines = one.split("\n"), other.split("\n")
    if _has_a_line_more(lines, other_lines):
        return False
    share = likeness(words_of(one), words_of(other))
    if is_beside:
        return share >= _SAME_WITHIN_AN_ATTEMPT
    # Retrieved documents may make up most of a prompt, after the lines that it opens with.
    shared = {line for line in lines if line.strip()}.intersection(other_lines)
    opens_alike = 0 in line_map(one, other)
    return share >= _SAME_PROMPT or (opens_alike and len(shared) >= _SHARED_LINES)


def _has_a_line_more(lines: Sequence[str], other: Sequence[str]) -> bool:
    """It may be a rule that only some cases get, unless its paragraph differs elsewhere too."""
    by_paragraph = defaultdict(list)
    for hunk in hunks(lines, other):
        paragraph = sum(not line.strip() for line in lines[: hunk.old.start])
        by_paragraph[paragraph].append(hunk)
    return any(
        all(not hunk.old for hunk in own) or all(not hunk.new for hunk in own)
        for own in by_paragraph.values()
    )


@functools.lru_cache(maxsize=4096)
def line_map(text: str, other: str) -> dict[int, int]:
    """For each line of `text` that `other` has too, but for its values: where it stands there."""
    lines, others = text.split("\n"), other.split("\n")
    found: dict[int, int] = {}
    done = other_done = 0
    for hunk in hunks(lines, others):
        found |= zip(range(done, hunk.old.start), range(other_done, hunk.new.start), strict=True)
        done, other_done = hunk.old.stop, hunk.new.stop
        left = list(hunk.new)
        for number in hunk.old:
            words = words_of(lines[number])
            shares = [likeness(words, words_of(others[each])) for each in left]
            if shares and max(shares) >= _SAME_LINE:
                found[number] = left.pop(shares.index(max(shares)))
    return found | dict(zip(range(done, len(lines)), range(other_done, len(others)), strict=True))
