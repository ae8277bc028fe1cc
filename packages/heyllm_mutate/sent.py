"""The prompts that a tapped app sends. They are changed in flight."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from heyllm_core import kinds
from heyllm_core.experiments.probes import Probe
from heyllm_core.identity import sources
from heyllm_core.identity.project_files import files_hash
from heyllm_core.identity.requests import outline_of, without_ids
from heyllm_core.model.calls import Patch, named_parts
from heyllm_core.model.records import SENT_BY, Result
from heyllm_core.model.results import telling_attempt
from heyllm_core.model.steps import CallStep
from heyllm_core.model.turns import user_messages
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_core.suite.templates import strings
from heyllm_core.text.jsontext import digest
from heyllm_core.text.words import hunks, likeness, words_of
from heyllm_mutate.green_cases import GreenCase, Prompt
from heyllm_mutate.instructions import Instruction

_SAME_LINE = 0.5  # the share of its words that a line keeps when a value in it changes
_SAME_PROMPT = 0.6
_SAME_WITHIN_AN_ATTEMPT = 0.8  # since an app that sends two prompts mostly has two templates
_SHARED_LINES = 2
_MOST_COMPARED = 12  # texts of a template
_SHORTEST_QUOTE = 4  # characters; a shorter text is part of too many lines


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


@dataclass(eq=False)
class Sender:
    """A tapped case, with the calls of one attempt."""

    result: Result
    environment: CaseEnvironment
    calls: Sequence[CallStep]
    is_green: bool

    @cached_property
    def prompts(self) -> list["_Sent"]:
        """One for each call. Without a system prompt, the instructions are in its first message."""
        found = []
        for call in self.calls:
            part = "system" if call["system"].strip() else "user message"
            found.append(_Sent(part, named_parts(call).get(part, "")))
        return found

    def own_lines(self, sent: "_Sent") -> set[int]:
        """Those that hold what the case asks, and so are no instruction."""
        if sent.part == "system":
            return set()
        inputs = kinds.of(self.environment.case).split(self.result["resolved"])[0]
        said = [text for _, text in strings(inputs)] + user_messages(telling_attempt(self.result))
        own = {line.strip() for text in said for line in text.split("\n")}
        return {
            number
            for number, line in enumerate(sent.text.split("\n"))
            if line.strip() in own or any(len(t) >= _SHORTEST_QUOTE and t in line for t in own)
        }


class _Sent(NamedTuple):
    part: str
    text: str


@dataclass
class _ThroughTheTap(GreenCase):
    sender: Sender
    template: Template
    fixed: set[int]  # the lines of the template's text that are no value

    def sends(self, instruction: Instruction) -> bool:
        return any(patch["then"] for patch in self._patches(_lines_of(instruction)))

    def without(self, instruction: Instruction) -> Probe:
        return self.whole().patched(self._patches(_lines_of(instruction)), must=True)

    def without_prompts(self) -> Probe:
        return self.whole().patched(self._patches(None), must=True)

    def _patches(self, numbers: Sequence[int] | None) -> list[Patch]:
        """They remove these lines of the template, or else the whole prompt."""
        patches: list[Patch] = []
        for call, (part, text) in zip(self.sender.calls, self.sender.prompts, strict=True):
            patches.append({"now": named_parts(call), "then": {}})
            if text not in self.template.senders:
                continue
            places = line_map(self.template.text, text)
            gone = {places.get(n) for n in self.fixed if numbers is None or n in numbers}
            kept = "\n".join(line for n, line in enumerate(text.split("\n")) if n not in gone)
            if not kept.strip() or (numbers is None and part == "system"):
                patches[-1]["then"][part] = ""
            elif kept != text:
                patches[-1]["then"][part] = kept
        return patches


def _lines_of(instruction: Instruction) -> range:
    return range(instruction.first - 1, instruction.last)


def prompts_of(senders: Sequence[Sender]) -> Iterator[Prompt]:
    sent = {
        (sender.result["id"], each.text): sender
        for sender in senders
        for each in sender.prompts
        if _lines_in(each.text) - sender.own_lines(each)
    }
    for template in group(sent):
        pairs = sorted((i, text) for text, ids in template.senders.items() for i in ids)
        first = sent[min(template.senders[template.text]), template.text]
        shown = next(each for each in first.prompts if each.text == template.text)
        lines = _lines_in(template.text)
        fixed = lines - template.filled_in - first.own_lines(shown)
        if not fixed:
            continue
        own = list(dict.fromkeys(sent[pair] for pair in pairs))
        prompt = Prompt(template.text, _source(own, template.text, fixed), filled_in=lines - fixed)
        for sender in (sender for sender in own if sender.is_green):
            path = (_version(sender, template),)
            prompt.green_cases.append(
                _ThroughTheTap(sender.result, sender.environment, path, sender, template, fixed)
            )
        yield prompt


def _lines_in(text: str) -> set[int]:
    return {number for number, line in enumerate(text.split("\n")) if line.strip()}


def _version(sender: Sender, template: Template) -> str:
    """The case's inputs do not show that the app has changed, so what is remembered needs this."""
    texts = [each.text for each in sender.prompts if each.text in template.senders]
    asked = [[outline_of(call) for call in sender.calls[:1]], texts[:1]]
    return digest([without_ids(asked, sender.result["resolved"]), files_hash(sender.environment)])


def _source(senders: Sequence[Sender], text: str, fixed: set[int]) -> str:
    layers = dict.fromkeys(sender.environment.case["layer"]["name"] for sender in senders)
    lines = text.split("\n")
    places = (sources.place_of(lines[number], senders[0].environment) for number in sorted(fixed))
    place = next(filter(None, places), None)
    return SENT_BY + ", ".join(layers) + (f" ({place['file']}:{place['line']})" if place else "")
