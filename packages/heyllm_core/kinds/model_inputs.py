"""The fields that say what is sent to a model, and the rules for them."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from heyllm_core.checks.check import OF_A_TAPPED_APP, SETTLED_LATER, Aspect
from heyllm_core.checks.elements import forbidden_tools
from heyllm_core.errors import slip_of
from heyllm_core.kinds.grading import MAX_TOKENS, TEMPERATURE
from heyllm_core.kinds.kind import Kind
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
    one_of,
    repeated_names,
    value,
)
from heyllm_core.matchers.match import as_list
from heyllm_core.matchers.validate import Problem
from heyllm_core.model.values import Spec
from heyllm_core.suite.templates import KeyPath, Role, Yields
from heyllm_core.text.display import show, some

MAX_ROUNDS = 3
MAX_TURNS = 6
OF_A_MODEL = (*OF_A_TAPPED_APP, Aspect.MODEL)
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


def request_problems(request: Spec) -> Iterator[Problem]:
    yield from one_of(request, *OPENINGS)
    yield from message_problems(request, "messages")
    yield from repeated_names(request, "tools")


def message_problems(spec: Spec, key: str) -> Iterator[Problem]:
    listed = spec.get(key, ())
    for index, message in enumerate(() if isinstance(listed, str) else listed):
        if message.keys() - {"name"} not in ({"role", "content"}, {"user"}, {"assistant"}):
            yield (key, index), "write {role, content}, {user: ...} or {assistant: ...}"
        elif isinstance(message.get("content"), list) and message["role"] != "user":
            yield (key, index, "content"), "must be text; only a user's message can have parts"


def are_plain_messages(value: Any) -> bool:
    """Whether a ref has yielded what `messages` needs. Such messages can name no media."""

    def is_one(entry: Any) -> bool:
        is_whole = isinstance(entry, dict) and entry.keys() - {"name"} == {"role", "content"}
        has_texts = is_whole and all(isinstance(each, str) for each in entry.values())
        return has_texts and entry["role"] in ("system", "user", "assistant")

    return isinstance(value, list) and bool(value) and all(map(is_one, value))


def checks_that_need_a_simulator(kind: Kind, spec: Spec, *keys: str) -> Iterator[Problem]:
    for key in keys if kind.simulation(spec) is None else ():
        if key in spec:
            yield (key,), "applies only beside `simulate`; give each turn its own `expect`"


def needless_reducer_checks(kind: Kind, spec: Spec) -> Iterator[Problem]:
    for path in kind.places_of_checks(spec, Aspect.REDUCER):
        yield path, "needs a reducer; add `dispatch` to the case"


def missing_phrases(contract: Mapping[str, Any], system: str) -> str | None:
    """How a system prompt breaks its layer's `inputs.mustContain`, if it does."""
    phrases = as_list(contract.get("mustContain", []))
    if missing := [show(phrase) for phrase in phrases if phrase not in system]:
        return f"lacks {some(missing)}, which the layer's inputs.mustContain requires"
    return None


def misspelt_tools(
    kind: Kind, spec: Spec, own_names: Callable[[], Collection[str]] | None = None
) -> Iterator[Problem]:
    """Forbidden tools that are spelt nearly as one that exists, which costs no call to find out.

    An agent has tools of its own too; `own_names` then gives the names that stand in its code.
    """
    known = [tool["name"] for tool in kind.model_request(spec).get("tools", ())]
    known += as_list(spec.get("withheldTools", []))
    for path, name in _forbidden_tools(kind, spec):
        if name in known or "{{" in name or (own_names and name in own_names()):
            continue
        if close := slip_of(name, known) or (own_names and slip_of(name, own_names())):
            yield path, f"'{name}' is not among the case's tools; did you mean '{close}'?"


def _forbidden_tools(kind: Kind, spec: Spec) -> Iterator[tuple[KeyPath, str]]:
    for block in kind.blocks(spec):
        for name in as_list(block.expect.get("notToolCalled", [])):
            yield (*block.path, "notToolCalled"), name
        yield from forbidden_tools(block.expect.get("toolCalls"), (*block.path, "toolCalls"))
