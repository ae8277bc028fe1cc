"""Puts a request and its checks together as the body of a case.

A case has one judge, one reference and one `similarTo`, so some tests need several cases.
"""

from dataclasses import dataclass, field
from typing import Any

from heyllm_core.matchers.match import as_list, is_matcher
from heyllm_core.model.values import JsonObject
from heyllm_core.suite.templates import as_written, replaced, strings
from heyllm_import.assertions.assertion import Check
from heyllm_import.providers.provider import Provider

_TOP_SCORE = 10


@dataclass(frozen=True)
class Body:
    keys: JsonObject
    is_scored: bool = False  # It is a judge case, and no llm case.
    judge: str = ""
    embedder: str = ""
    subject: str = ""  # if it asks another provider than its cell's


@dataclass
class _Part:
    expect: JsonObject = field(default_factory=dict)
    embedder: Provider | None = None
    judged: list[Check] = field(default_factory=list)

    @property
    def is_scored(self) -> bool:
        return any(check.scored or check.metrics for check in self.judged)

    def takes(self, check: Check) -> bool:
        if "similarTo" in check.expect:
            return not self.embedder and not self.is_scored
        if self.embedder and (check.scored or check.metrics):
            return False
        return all(_go_together(check, other) for other in self.judged)


def bodies_of(request: JsonObject, checks: list[Check], repeat: int) -> list[Body]:
    parts = [_Part()]
    for check in checks:
        if not check.grader:
            for key, spec in check.expect.items():
                parts[0].expect[key] = _both(parts[0].expect.get(key), spec)
            continue
        part = next((each for each in parts if each.takes(check)), None)
        if part is None:
            parts.append(part := _Part())
        if "similarTo" in check.expect:
            part.expect, part.embedder = part.expect | check.expect, check.grader
        else:
            part.judged.append(check)
    found = []
    for part in parts:
        # A judge case has no `repeat`, so each try is a case.
        found += (
            [_scored(request, part)] * repeat if part.is_scored else [_plain(request, part, repeat)]
        )
    return found


def _go_together(one: Check, other: Check) -> bool:
    is_shown_alike = all(other.shown.get(key, each) == each for key, each in one.shown.items())
    has_a_mean = len(one.scored) > 1 or len(other.scored) > 1
    is_apart = has_a_mean or one.metrics.keys() & other.metrics.keys()
    return one.grader is other.grader and is_shown_alike and not is_apart


def _both(first: Any, second: Any) -> Any:
    if first is None or first == second:
        return second
    specs = [each for spec in (first, second) for each in _conjuncts(spec)]
    joined: list[Any] = []
    for spec in specs:
        name = next(iter(spec)) if is_matcher(spec) and len(spec) == 1 else ""
        like = (each for each in joined if is_matcher(each) and name in each)
        if name in ("$contains", "$notContains") and (earlier := next(like, None)):
            earlier[name] = [*as_list(earlier[name]), *as_list(spec[name])]
        else:
            joined.append(dict(spec) if is_matcher(spec) else spec)
    return {"$all": joined} if len(joined) > 1 else joined[0]


def _conjuncts(spec: Any) -> list[Any]:
    return list(spec["$all"]) if is_matcher(spec) and spec.keys() == {"$all"} else [spec]


def _literally(value: JsonObject) -> Any:
    """Lint would take a text that begins with TODO for an unfinished check."""
    written = as_written(value)
    for path, text in strings(written):
        if text.startswith("TODO"):
            written = replaced(written, path, {"literal": text})
    return written


def _judge_of(part: _Part) -> str:
    return next((check.grader.name for check in part.judged if check.grader), "")


def _plain(request: JsonObject, part: _Part, repeat: int) -> Body:
    criteria = list(dict.fromkeys(text for check in part.judged for text in check.criteria))
    expect = part.expect | ({"satisfies": criteria} if criteria else {})
    keys = request | ({"repeat": repeat} if repeat > 1 else {})
    keys |= {"expect": _literally(expect)} if expect else {}
    return Body(keys, False, _judge_of(part), part.embedder.name if part.embedder else "")


def _scored(request: JsonObject, part: _Part) -> Body:
    keys: JsonObject = {"expect": part.expect} if part.expect else {}
    rubric: list[JsonObject] = []
    floors: dict[str, float] = {}
    metrics: dict[str, float] = {}
    for check in part.judged:
        keys |= check.shown
        metrics |= check.metrics
        for text in check.criteria:
            rubric.append({"id": f"holds-{len(rubric) + 1}", "ask": "binary", "question": text})
            floors[rubric[-1]["id"]] = _TOP_SCORE
        for text in check.scored:
            rubric.append({"id": f"score-{len(rubric) + 1}", "question": text})
            floors[rubric[-1]["id"]] = round(check.least * _TOP_SCORE, 6)
    if rubric:
        # If each item reaches its floor, their mean reaches the lowest of these.
        keys |= {"rubric": rubric, "scale": {"min": 0, "max": _TOP_SCORE}}
        keys["threshold"] = min(floors.values())
        is_a_mean = any(len(check.scored) > 1 for check in part.judged)
        keys |= {"minScores": floors} if len(rubric) > 1 and not is_a_mean else {}
    keys |= {"metrics": metrics} if metrics else {}
    return Body({"input": request} | _literally(keys), True, _judge_of(part))
