"""The fields that say what is sent to a model."""

from heyllm_core.checks.check import SETTLED_LATER, THROUGH_A_TAP, Aspect
from heyllm_core.kinds.grading_fields import MAX_TOKENS, TEMPERATURE
from heyllm_core.kinds.shapes import (
    ANY,
    MESSAGE,
    NAME,
    SAID,
    Fields,
    Shape,
    defined,
    expect,
    list_of,
    mapping,
    value,
)
from heyllm_core.suite.templates import Role, Yields

MAX_ROUNDS = 3
MAX_TURNS = 6
OF_A_MODEL = (*THROUGH_A_TAP, Aspect.MODEL)
OF_A_REPLY = (Aspect.TEXT, Aspect.JSON, *OF_A_MODEL, Aspect.STREAM, *SETTLED_LATER)
PROVIDERS = value(defined("names", "A list compares models."))

_ROLE = value({"enum": ["system", "user", "assistant"]})
MESSAGES = list_of(
    mapping({"role": _ROLE, "content": SAID, "user": SAID, "assistant": MESSAGE, "name": NAME})
)

_MESSAGES_OR_REF = Shape(
    MESSAGES.schema | {"type": ["array", "string"], "pattern": "^(file|exec):"},
    {(): Yields.JSON, **MESSAGES.refs},
    MESSAGES.fills,
)

_OBJECT_OR_REF = {"type": ["object", "string"], "pattern": "^(file|exec):"}
_TOOL = mapping(
    {"name": NAME, "description": value(defined("text")), "parameters": value({"type": "object"})},
    "name",
)
_TOOLS = {"type": ["array", "string"], "pattern": "^(file|exec):", "items": _TOOL.schema}
_DATA = "Values for a function or an endpoint. A model does not get them."
_PARAMS = {
    "temperature": TEMPERATURE,
    "maxTokens": MAX_TOKENS,
    "json": value({"type": "boolean"}, fill=Role.DATA),
    "responseSchema": value(_OBJECT_OR_REF, ref=Yields.JSON),
    "data": value({"type": "object", "description": _DATA}, fill=Role.DATA),
    "toolResponseDefault": value(
        {"description": "Answers any tool that has no fixture."}, ref=Yields.VALUE
    ),
}
_ROUNDS = f"Model calls in one turn. Default: {MAX_ROUNDS}."
_TURN = mapping({"user": SAID, "expect": expect(*OF_A_REPLY, Aspect.REDUCER)}, "user")
_SIMULATION = {
    "provider": NAME,
    "goal": value(defined("text") | {"minLength": 1}, ref=Yields.MESSAGE),
    "maxTurns": value({"type": "integer", "minimum": 1, "description": f"Default: {MAX_TURNS}."}),
}
SIMULATE = mapping(_SIMULATION, "provider", "goal")

INPUTS: Fields = {
    "system": value(defined("text"), ref=Yields.TEXT),
    "prompt": SAID,
    "messages": _MESSAGES_OR_REF,
    "conversation": list_of(_TURN),
    "simulate": SIMULATE,
    "tools": value(_TOOLS, ref=Yields.JSON),
    "toolResponses": Shape(
        _OBJECT_OR_REF | {"description": "What each tool answers, by name."},
        refs={(): Yields.JSON, (ANY,): Yields.VALUE},
        fills={(): Role.DATA},
    ),
    "maxRounds": value({"type": "integer", "minimum": 1, "description": _ROUNDS}),
    "params": mapping(_PARAMS),
}
OPENINGS = ("prompt", "messages", "conversation", "simulate")  # a request has exactly one
