"""The fields that say how a case is judged, and the rules for them that a schema cannot state."""

from collections.abc import Iterator

from heyllm_core.checks import grading
from heyllm_core.errors import suggest
from heyllm_core.kinds.shapes import (
    BOOLEAN,
    MESSAGE,
    NAME,
    Fields,
    defined,
    list_of,
    mapping,
    texts,
    value,
)
from heyllm_core.matchers.validate import Problem
from heyllm_core.model.values import Spec
from heyllm_core.suite.templates import Yields

TEMPERATURE = value({"type": ["number", "null"], "minimum": 0})
MAX_TOKENS = value({"type": "integer", "minimum": 1})
_NOT_NEGATIVE = value({"type": "number", "minimum": 0})
_NUMBER = value({"type": "number"})

_ITEM_ID = {
    "type": "string",
    "pattern": r"^[^\[\]\n{}]+$",
    "errorMessage": "must be a short name without brackets",
}
_ITEM = {
    "id": value(_ITEM_ID),
    "question": value(defined("text") | {"minLength": 1}, ref=Yields.MESSAGE),
    "weight": _NOT_NEGATIVE,
    "ask": value({"enum": ["scale", "binary"]}),
    "rules": texts(Yields.MESSAGE),
    "citeSpan": BOOLEAN,
}
_METRICS = {
    "type": ["array", "object"],
    "minItems": 1,
    "minProperties": 1,
    "items": NAME.schema,
    "additionalProperties": {"type": ["number", "null"], "exclusiveMinimum": 0, "maximum": 1},
}
_RELIABILITY = {
    "maxSpread": _NOT_NEGATIVE,
    "minRuns": value({"type": "integer", "minimum": 2, "maximum": 10}),
    "enforce": BOOLEAN,
    "ledger": BOOLEAN,
}
_SCALE = mapping({"min": _NUMBER, "max": _NUMBER}).schema | {"description": "Default: 1 to 10."}

_FROM_THE_RUN = {
    "minProperties": 1,
    "additionalProperties": False,
    "properties": {
        "from": {"enum": ["subject", "toolResults", "request"]},
        "tool": NAME.schema,
        "literal": {"type": "string"},
    },
}
_CONTEXT = {"if": {"type": "object"}, "then": _FROM_THE_RUN, "else": defined("texts")}

JUDGE: Fields = {"judge": NAME}
EMBEDDER: Fields = {"embedder": NAME}
VOTING: Fields = {
    "votes": value(
        {"type": "integer", "minimum": 1, "description": "How often to ask the judge. Default: 1."}
    ),
    "judgeParams": mapping({"temperature": TEMPERATURE, "maxTokens": MAX_TOKENS}),
    "reliability": mapping(_RELIABILITY),
}
# What a layer hands to the cases that use `satisfies`.
FOR_CRITERIA: Fields = {**JUDGE, **VOTING}

_MARKS: Fields = {
    "threshold": _NUMBER,
    "scale": value(_SCALE),
    "baseline": BOOLEAN,
    "maxDrop": _NOT_NEGATIVE,
}
INHERITED = (*FOR_CRITERIA, *_MARKS)
CHECKS: Fields = {
    **VOTING,
    **_MARKS,
    "rubric": list_of(mapping(_ITEM, "id", "question")),
    "metrics": value(_METRICS),
    "minScores": value({"type": "object", "additionalProperties": _NUMBER.schema}),
    "context": texts(Yields.MESSAGE)._replace(schema=_CONTEXT),
    "reference": MESSAGE,
}
_NEEDS = {"faithfulness": "context", "context_relevance": "context", "correctness": "reference"}


def grading_problems(spec: Spec, *, has_question: bool) -> Iterator[Problem]:
    scale = grading.Scale.of(spec)
    ids = [item["id"] for item in spec.get("rubric", ())]
    if scale.low >= scale.high:
        yield ("scale",), f"min ({scale.low:g}) must be under max ({scale.high:g})"
        return
    for index in (i for i, name in enumerate(ids) if name in ids[:i]):
        yield ("rubric", index, "id"), f"two items have the id '{ids[index]}'; rename one"
    if ids:
        if not any(item.get("weight", 1) for item in spec["rubric"]):
            yield ("rubric",), "its weights sum to 0, so it checks nothing; raise one"
        if (threshold := grading.threshold(spec)) is not None:
            yield from _mark(threshold, scale, ("threshold",))
    for name, floor in spec.get("minScores", {}).items():
        if name not in ids:
            yield ("minScores", name), f"the rubric has no item '{name}'; {suggest(name, ids)}"
        else:
            yield from _mark(floor, scale, ("minScores", name))
    yield from _metrics(spec, ids, has_question)
    if source := grading.context_source(spec):
        if "from" not in source:
            yield ("context", "from"), "is missing; use one of: subject, toolResults, request"
        elif "tool" in source and source["from"] != "toolResults":
            yield ("context", "tool"), "applies only beside `from: toolResults`; remove it"


def _mark(mark: float, scale: grading.Scale, path: tuple[str, ...]) -> Iterator[Problem]:
    if mark <= scale.low:
        yield (
            path,
            f"{mark:g} is not above the scale's minimum of {scale.low:g}, so it checks nothing",
        )
    elif mark > scale.high:
        yield path, f"{mark:g} is above the scale's maximum of {scale.high:g}, so it can never pass"


def _metrics(spec: Spec, ids: list[str], has_question: bool) -> Iterator[Problem]:
    for index, name in enumerate(grading.pass_marks(spec)):
        path = ("metrics", name if isinstance(spec["metrics"], dict) else index)
        if name in ids:
            continue
        if name not in grading.METRICS:
            yield path, f"unknown metric '{name}'; {suggest(name, [*grading.METRICS, *ids])}"
        elif name in _NEEDS and not spec.get(_NEEDS[name]):
            yield path, f"{name} needs `{_NEEDS[name]}`; add it to the case"
        elif name == "answer_relevance" and not has_question and "context" not in spec:
            yield path, f"{name} needs what was asked; add `question`, or put it in `context`"
