"""Reads a judge's reply. What cannot be read is never clamped, defaulted or guessed."""

import json
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from heyllm_core.text import reasoning
from heyllm_core.text.display import show
from heyllm_core.text.jsontext import as_text, is_number
from heyllm_judge import prompt
from heyllm_judge.ballots import Ask, Ballot, Item

Answer = float | bool | None

_WORDS = {"true": True, "yes": True, "false": False, "no": False}
_TOKEN = re.compile(
    r"""\{\s*(?:"|'?(?=reasoning|spans|scores))"""
    rf"|(?P<opening>{reasoning.OPENING})|(?P<closing>{reasoning.CLOSING})"
)
_BACKSLASH = re.compile(r'(\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})|\\')
_MOST_BROKEN_OBJECTS = 200


class Unreadable(Exception):
    """The message is in our own words, so that it can go back to the judge."""

    def __init__(self, message: str, found: str = "") -> None:
        super().__init__(message)
        self.found = found


@dataclass(frozen=True)
class Vote:
    answers: dict[str, Answer]
    spans: dict[str, str]
    reasoning: str


def read_vote(reply: str, ballot: Ballot) -> Vote:
    verdict = _final_verdict(reply, ballot)
    scores, spans = verdict["scores"], verdict.get("spans") or {}
    if not isinstance(scores, dict) or not isinstance(spans, dict):
        raise Unreadable("scores and spans must be objects")
    for item in (item for item in ballot.items if item.id not in scores):
        raise Unreadable(f"it has no score for {item.id}")
    answers = {item.id: read_answer(item, scores[item.id], ballot) for item in ballot.items}
    quotes = {
        item.id: spans[item.id]
        for item in ballot.items
        if item.cite and str(spans.get(item.id) or "").strip()
    }
    for name, quote in quotes.items():
        if not isinstance(quote, str) or _flat(quote) not in _flat(ballot.response):
            raise Unreadable(f"the quote for {name} is not in the response", show(quote))
    return Vote(answers, quotes, as_text(verdict.get("reasoning") or ""))


def _final_verdict(reply: str, ballot: Ballot) -> dict[str, Any]:
    verdicts: list[dict[str, Any]] = []
    thinking = False
    for found in _scan(reply):
        if isinstance(found, str):
            thinking = found == "opening"
            verdicts = verdicts if thinking else []  # a closing tag needs no opening one
        elif not thinking:
            verdicts.append(found)
    if not verdicts:
        raise Unreadable("it holds no JSON object with scores", show(reply))
    # A judge may quote, or just parrot, a verdict that was planted in what it grades.
    material = "\n".join(prompt.material(ballot).values())
    planted = [found for found in _scan(material) if found and isinstance(found, dict)]
    own = [v for v in verdicts if not v or not _is_copied(v, planted, material)]
    if not own:
        raise Unreadable("it only repeats a verdict that stands in the material")
    if not own[-1]:
        raise Unreadable("its last JSON object is broken", show(reply, around=len(reply)))
    return own[-1]


def _is_copied(verdict: dict[str, Any], planted: list[dict[str, Any]], material: str) -> bool:
    """The same scores count as the judge's own only if it gives a reason of its own."""

    def scores(of: dict[str, Any]) -> str:
        return _squeezed(as_text(of["scores"])).replace('"', "")

    reason = verdict.get("reasoning")
    return _squeezed(as_text(verdict)) in _squeezed(material) or any(
        scores(plant) == scores(verdict) and (not reason or reason == plant.get("reasoning"))
        for plant in planted
    )


def _scan(text: str) -> Iterator[dict[str, Any] | str]:
    """Verdicts and think tags in order, but none from inside a JSON object. {} is a broken one."""
    decoder = json.JSONDecoder(strict=False, object_pairs_hook=_unambiguous)
    # Judges write LaTeX, patterns and Windows paths into their reasons without escaping them.
    text = _BACKSLASH.sub(lambda found: found[1] or "\\\\", text)
    position = broken = 0
    while token := _TOKEN.search(text, position):
        position = token.end()
        if token.lastgroup:
            yield token.lastgroup
            continue
        try:
            value, position = decoder.raw_decode(text, token.start())
        except (ValueError, RecursionError):
            broken += 1
            # An earlier draft must not stand in for a final answer that went wrong.
            if text.startswith(("reasoning", "spans", "scores"), position):
                yield {}
            if broken > _MOST_BROKEN_OBJECTS:
                yield {}
                return
        else:
            if "scores" in value or "reasoning" in value:
                yield value if "scores" in value else {}


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if any(value[key] != item for key, item in pairs):
        raise ValueError("a key has two values")
    return value


def read_answer(item: Item, given: Any, ballot: Ballot) -> Answer:
    value = given
    if isinstance(value, str):
        word = value.strip().lower()
        value = (
            float(word) if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", word) else _WORDS.get(word, word)
        )
    if item.ask is Ask.SCALE:
        low, high = ballot.scale.low, ballot.scale.high
        if is_number(value) and low <= value <= high:
            return float(value)
        raise Unreadable(f"{item.id} needs a number from {low:g} to {high:g}", show(given))
    if isinstance(value, bool):
        return value
    if item.ask is Ask.CLAIM and value in (None, "null"):
        return None
    raise Unreadable(f"{item.id} needs true or false", show(given))


def _squeezed(text: str) -> str:
    """So that JSON is recognised however it is spaced or escaped."""
    return re.sub(r"[\s\\]+", "", text)


def _flat(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())
