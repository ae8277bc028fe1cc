"""Turns a brief into ballots. A ballot is one set of questions that a judge answers in one call."""

import enum
import functools
import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import regex

from heyllm_core.checks.grading import METRICS, SIMILARITY, Scale, context_source, pass_marks
from heyllm_core.matchers.match import as_list
from heyllm_core.model.attempts import Brief, ChatLine
from heyllm_core.model.chat import Media, media_in
from heyllm_core.model.earlier_releases import older_exchange
from heyllm_core.model.values import JsonObject
from heyllm_core.text.jsontext import as_text

_MOST_CLAIMS = 40
_QUESTIONS = {
    "answer_relevance": "How directly and completely does the response address what was asked? "
    "Leave aside whether it is true.",
    "context_relevance": "How much of the context bears on what was asked? Grade the context, and "
    "not the response.",
    "correctness": "How well do the facts in the response agree with the reference answer? Leave "
    "wording aside; count what is wrong or missing.",
}
_BULLET = re.compile(r"^\s*[-*](?:\s+|$)")
_NUMBER_OF_AN_ITEM = re.compile(r"^\s*(\d{1,3})[.)]\s+(?=\S)")


class Ask(enum.StrEnum):
    SCALE = "scale"
    BINARY = "binary"
    CLAIM = "claim"  # as BINARY, or null for a sentence that states no fact


class Purpose(enum.StrEnum):
    RUBRIC = "rubric"
    SATISFIES = "satisfies"
    METRIC = "metric"
    SIMILARITY = "similarity"  # for the embedder, and not the judge


@dataclass(frozen=True)
class Item:
    id: str
    question: str
    ask: Ask
    weight: float = 1
    rules: tuple[str, ...] = ()
    cite: bool = False
    claim: str = ""  # the sentence that it asks about
    least: float = 0  # the cosine that passes, where `question` is a text to resemble


@dataclass(frozen=True)
class Ballot:
    purpose: Purpose
    name: str  # of the metric, or of the place in the case
    items: tuple[Item, ...]
    background: Mapping[str, str]  # by section heading
    response: str
    scale: Scale
    media: tuple[Media, ...] = ()  # what the user attached, in order
    older_conversation: str | None = None

    def stored_forms(self) -> list["Ballot"]:
        """This ballot, then the older form under which a frozen verdict may be stored."""
        if self.older_conversation is None:
            return [self]
        background = {**self.background, "CONVERSATION": self.older_conversation}
        return [self, replace(self, background=background)]


def ballots_of(brief: Brief, spec: Mapping[str, Any]) -> Iterator[Ballot]:
    scale, response = Scale.of(spec), brief["response"]
    media = tuple(media_in(brief["exchange"]))
    known = {
        "CONVERSATION": _conversation(brief["exchange"]),
        "CONTEXT": "\n\n".join(map(as_text, brief.get("context", _written_context(spec)))),
        "REFERENCE ANSWER": spec.get("reference", ""),
    }

    older = older_exchange(brief["exchange"])
    former = None if older is None else _conversation(older)
    turn = brief.get("turn")
    prefix, label = (f"turn-{turn}-", f"turn {turn}, ") if turn else ("", "")

    def ballot(purpose: Purpose, name: str, items: list[Item], *unseen: str) -> Ballot:
        shown = {heading: text for heading, text in known.items() if text and heading not in unseen}
        return Ballot(purpose, name, tuple(items), shown, response, scale, media, former)

    if wanted := brief.get("similarTo"):
        item = Item(f"{prefix}{SIMILARITY}", wanted["text"], Ask.SCALE, least=wanted["min"])
        yield Ballot(Purpose.SIMILARITY, f"{label}similarTo", (item,), {}, response, Scale(-1, 1))
    if criteria := brief.get("criteria"):
        items = [Item(f"{prefix}satisfies-{n}", c, Ask.BINARY) for n, c in enumerate(criteria, 1)]
        yield ballot(Purpose.SATISFIES, f"{label}satisfies", items)
    if not brief.get("graded"):
        return
    if "rubric" in spec:
        yield ballot(Purpose.RUBRIC, "rubric", [_item(entry) for entry in spec["rubric"]])
    own = {entry["id"] for entry in spec.get("rubric", ())}
    for name in (name for name in pass_marks(spec) if name in METRICS and name not in own):
        # A reference answer would pass for support, or for relevance, that is not there.
        unseen = () if name == "correctness" else ("REFERENCE ANSWER",)
        if name == "faithfulness":
            items = list(_claims(brief.get("answer") or response))
        else:
            items = [Item(name, _QUESTIONS[name], Ask.SCALE)]
        yield ballot(Purpose.METRIC, name, items, *unseen)


def _written_context(spec: Mapping[str, Any]) -> list[Any]:
    return [] if context_source(spec) else as_list(spec.get("context", []))


def _conversation(exchange: list[ChatLine]) -> str:
    """Each attachment is named with its hash, so that a verdict holds for that file alone."""
    numbers, said = itertools.count(1), []
    for line in exchange:
        marks = [
            f"[attachment {next(numbers)}: {each['kind']} {each['sha256'][:16]}]"
            for each in line.get("media", ())
        ]
        said.append("\n".join([f"{line['role']}: {line['content']}", *marks]))
    return "\n\n".join(said)


def _item(entry: JsonObject) -> Item:
    return Item(
        entry["id"],
        entry["question"],
        Ask(entry.get("ask", "scale")),
        entry.get("weight", 1),
        tuple(as_list(entry.get("rules", []))),
        entry.get("citeSpan", False),
    )


def _claims(answer: str) -> Iterator[Item]:
    """One for each sentence. Splitting here, not in the judge, keeps them the same in every run."""
    sentences = sentences_of(answer)
    size = -(-len(sentences) // _MOST_CLAIMS)
    for number, first in enumerate(range(0, len(sentences), size), 1):
        question = f"Does the context support every fact in claim {number}?"
        yield Item(
            f"claim-{number}", question, Ask.CLAIM, claim=" ".join(sentences[first : first + size])
        )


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
