"""The fields that say how a case is judged."""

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
