"""The cases of a page. Bodies are written as they come, and only the rows are kept."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

from heyllm_core.checks.grading import Scale, pass_marks, threshold
from heyllm_core.errors import Refusal, Unverified
from heyllm_core.model import results
from heyllm_core.model.attempts import Brief, StoredTurn
from heyllm_core.model.chat import Media, media_in
from heyllm_core.model.records import Result
from heyllm_core.model.results import case_of, layer_of
from heyllm_core.model.status import RED
from heyllm_core.model.turns import content_of, steps_of
from heyllm_core.model.values import JsonObject, Spec
from heyllm_core.store.against import standard_for
from heyllm_core.store.media import MediaStore
from heyllm_core.text.display import count
from heyllm_core.text.jsontext import as_text, digest
from heyllm_core.text.trees import map_strings, nodes
from heyllm_report.attention import NEEDS_ATTENTION, rank_of
from heyllm_report.correction.judged import (
    BETWEEN_REPLIES,
    Judged,
    criteria_of,
    judged_attempts,
    judged_briefs,
    judged_in,
    judgments_of,
)
from heyllm_report.notices import natural
from heyllm_report.page import case, timeline
from heyllm_report.page.timeline import Line
from heyllm_report.tally import Tally

_ROOM_FOR_IMAGES = 40_000_000  # characters
_ROOM = 30_000_000  # characters
_FAVOURED_SHARES = 10  # beside 1 for a case that needs no attention
_SHORTEST = 200
_LIKELY_LABELLED = 300  # The first cases of the sample get as much room as reds do.


def card(result: Result) -> JsonObject:
    """All that the judge read. Nothing in it tells what the judge made of that."""
    spec = result.get("resolved", {})
    briefs = [brief for attempt in judged_attempts(result) for brief in judged_briefs(attempt)]
    asked = [line["content"] for line in briefs[0]["exchange"] if line["role"] == "user"]
    return {
        "replies": [
            {"lines": _as_judged(brief, spec), "criteria": criteria_of([brief], spec)}
            for brief in briefs
        ],
        "rules": list(_rules(spec, len(judged_attempts(result)))),
        "input": asked[-1] if asked else None,
        "output": BETWEEN_REPLIES.join(brief["response"] for brief in briefs),
    }


def label(result: Result, judged: Judged) -> JsonObject:
    """The fields of its row in a file of labels, but for the person's own."""
    judgments = judgments_of(judged_attempts(result)[0])
    fields = {
        "case": judged.case,
        "item": ", ".join(item["id"] for judgment in judgments for item in judgment["items"]),
        "replyHash": judged.reply_hash,
        "criterion": judged.criterion,
        "rubric": judged.rubric,
        "setting": judged.setting,
        "judgeModel": judged.judge,
        "judge": "pass" if judged.passed else "fail",
    }
    return fields | ({"servedModel": judged.served} if judged.served else {})


def _rules(spec: Spec, attempts: int) -> Iterator[str]:
    """What it takes to pass, so that the person and the judge answer the same question."""
    items = spec.get("rubric", ())
    yield from (f"{item['id']}: {as_text(item['rules'])}" for item in items if item.get("rules"))
    if items and (mark := threshold(spec)) is not None:
        scale = Scale.of(spec)
        weights = ", ".join(f"{item['id']} {item.get('weight', 1)}" for item in items)
        mean = f"their mean (weights: {weights})" if len(items) > 1 else "it"
        yield f"Score from {scale.low:g} to {scale.high:g}. To pass, {mean} must reach {mark:g}."
    for name, least in (spec.get("minScores", {}) | pass_marks(spec)).items():
        yield f"{name} must reach {least:g}."
    if spec.get("repeat", 1) > 1:
        yield f"Of the {attempts} attempts shown, {results.passes_needed(spec)} must pass."


def _as_judged(brief: Brief, spec: Spec) -> list[Line]:
    lines: list[Line] = []
    for said in brief["exchange"]:
        lines += timeline.message(said["role"], [said["content"], *said.get("media", ())])
    lines += timeline.message("context", brief.get("context") or spec.get("context") or [])
    lines += timeline.message("reference", spec.get("reference") or [])
    return [*lines, timeline.line("reply", brief["response"], tone="judged")]


def baseline_lines(result: Result) -> list[Line]:
    """Empty if it has no baseline. One that is damaged costs the page only this view."""
    case = case_of(result)
    try:
        record = standard_for(case, Path(case.get("root", ".")))
        return list(_lines(record.baseline(result["id"]) or {}))
    except Refusal as error:
        return [timeline.line("error", str(error), tone="unverified")]
    except (LookupError, TypeError, AttributeError, ValueError, OSError):
        said = "its baseline is damaged; restore it from git, or record it again"
        return [timeline.line("error", said, tone="unverified")]


def _lines(baseline: JsonObject) -> Iterator[Line]:
    calls = baseline.get("calls", ())
    if "output" in baseline and (system := baseline["inputs"].get("system")):
        yield timeline.line("system", system, folded=True, shared=True)
    for number, turn in enumerate(baseline.get("output", ()), 1):
        if "user" in turn:
            yield from timeline.message("user", content_of(turn))
        own = [step for step in calls if step.get("turn", 1) == number]
        steps = steps_of(cast(StoredTurn, {"finish": "", "toolCalls": [], **turn}))
        # A baseline keeps no timings, and `steps_of` gives them as zero.
        for step in steps:
            if step["type"] == "model":
                step.pop("latencyMs", None)
        yield from timeline.of_steps([*own, *steps])
    if "output" not in baseline:
        yield from timeline.of_steps(calls)


class Gallery:
    def __init__(self) -> None:
        self._wanted: dict[str, tuple[bool, Path, Media]] = {}
        self._left_out = 0

    def add(self, result: Result, shown: object, is_favoured: bool) -> None:
        root = Path(case_of(result).get("root", "."))
        for media in media_in(shown):
            is_image = re.fullmatch(r"image/[a-z]+", str(media["mediaType"]))
            if is_image and (is_favoured or str(media["sha256"]) not in self._wanted):
                self._wanted[str(media["sha256"])] = is_favoured, root, media

    def urls(self) -> dict[str, str]:
        """By hash."""
        urls, room = {}, _ROOM_FOR_IMAGES
        for _, root, media in sorted(self._wanted.values(), key=lambda each: not each[0]):
            try:
                url = MediaStore(root).attachment(media).url if room > 0 else ""
            except Unverified:
                url = ""
            room -= len(url)
            self._left_out += not url
            urls[media["sha256"]] = url
        return urls

    def notes(self) -> list[str]:
        said = f"{count(self._left_out, 'image')} could not be found, or did not fit on this page."
        return [said] if self._left_out else []


class Trimmer:
    def __init__(self, cases: int, favoured: int) -> None:
        self._share = _ROOM // max(1, cases + favoured * (_FAVOURED_SHARES - 1))
        self._room_for_shared = _ROOM // 10
        self._cases = self._prompts = 0

    def fitted(self, body: JsonObject, is_favoured: bool) -> JsonObject:
        room = self._room(is_favoured)
        lengths = sorted(len(each) for each in nodes(body) if isinstance(each, str))
        if sum(lengths) <= room:
            return body
        # The short texts stay whole, and the long ones share what is left.
        while lengths[0] * len(lengths) <= room:
            room -= lengths.pop(0)
        most = max(_SHORTEST, room // len(lengths))
        self._cases += lengths[-1] > most
        return dict(map_strings(body, lambda text: _cut(text, most)))

    def shared(self, text: str, is_favoured: bool) -> str:
        """A text that many cases may show stays whole, until there are too many such texts."""
        most = max(_SHORTEST, self._room_for_shared, self._room(is_favoured) // 2)
        self._room_for_shared -= len(text)
        self._prompts += len(text) > most
        return _cut(text, most)

    def notes(self) -> list[str]:
        cut = [(self._cases, "case"), (self._prompts, "system prompt")]
        named = " and ".join(count(number, noun) for number, noun in cut if number)
        said = f"Long texts of {named} were cut, so that this page opens"
        return [f"{said}; --report json has them whole."] if named else []

    def _room(self, is_favoured: bool) -> int:
        return self._share * (_FAVOURED_SHARES if is_favoured else 1)


def _cut(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    return f"{text[: most // 2]}\n[{len(text) - most:,} characters cut]\n{text[-most // 2 :]}"


class Cases:
    def __init__(self, tally: Tally) -> None:
        self._population = tally.population
        self._drawn_first = set(tally.population.order[:_LIKELY_LABELLED])
        favoured = sum(tally.statuses[status] for status in NEEDS_ATTENTION)
        self._trimmer = Trimmer(tally.statuses.total(), favoured + len(self._drawn_first))
        self._gallery = Gallery()
        self._rows: list[tuple[Any, JsonObject]] = []
        self._shared: dict[str, int] = {}  # Thousands of cases may have one system prompt.
        self._texts: list[str] = []
        self._roots: set[str] = set()

    def body_of(self, result: Result) -> JsonObject:
        body, judged = case.body(result), judged_in(result)
        if result["status"] in RED:
            body["baseline"] = baseline_lines(result)
        if judged:
            body["card"] = card(result)
        is_favoured = result["status"] in NEEDS_ATTENTION or result["id"] in self._drawn_first
        self._gallery.add(result, body, is_favoured)
        for line in _lines_of(body):
            if line.get("shared"):
                self._share(line, is_favoured)
        fitted = self._trimmer.fitted(body, is_favoured)
        if judged:
            fitted["card"]["isCut"] = fitted["card"] != body["card"]
            fitted["label"] = label(result, judged)
        place = rank_of(result), layer_of(result)["position"], natural(result["id"])
        row = case.row(result) | {"body": len(self._rows)}
        self._rows.append((place, row | ({"isJudged": True} if judged else {})))
        self._roots.add(case_of(result).get("root", "."))
        return fitted

    def rest(self) -> JsonObject:
        """Ask once every body has been made."""
        return {
            "rows": [row for _, row in sorted(self._rows, key=lambda each: each[0])],
            "texts": self._texts,
            "images": self._gallery.urls(),
            "project": digest(sorted(self._roots))[:16],
            "sample": self._population.sample,
            "order": self._population.order,
            "limits": [*self._trimmer.notes(), *self._gallery.notes()],
        }

    def _share(self, line: JsonObject, is_favoured: bool) -> None:
        key = digest(line["text"])
        if key not in self._shared:
            self._shared[key] = len(self._texts)
            self._texts.append(self._trimmer.shared(line["text"], is_favoured))
        line |= {"text": "", "shared": self._shared[key]}


def _lines_of(body: JsonObject) -> Iterator[JsonObject]:
    yield from body["before"]
    yield from body.get("baseline", ())
    for attempt in body["attempts"]:
        yield from attempt["lines"]
