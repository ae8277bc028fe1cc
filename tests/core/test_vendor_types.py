"""Our requests, held to the types of the vendors' own SDKs. Nothing is sent."""

import collections.abc
import types
import typing

import pytest
import typing_extensions

from heyllm_core import wire
from heyllm_core.model.chat import Attachment, Message, Request, ToolCall, ToolResults
from heyllm_core.model.status import Finish
from heyllm_core.suite import endpoints
from heyllm_core.wire.contract import ServedReply
from heyllm_core.wire.schemas import fits_strict_mode, for_anthropic
from heyllm_judge import prompt
from heyllm_judge.ballots import ballots_of

pytestmark = pytest.mark.slow


def closed(**properties):
    shape = {"type": "object", "properties": properties, "required": list(properties)}
    return shape | {"additionalProperties": False}


ORDER = {
    "type": "object",
    "description": "An order.",
    "properties": {
        "id": {"type": "integer", "minimum": 1},
        "placed": {"type": "string", "format": "date"},
        "code": {"type": "string", "maxLength": 8},
        "lines": {"type": "array", "minItems": 2, "items": {"$ref": "#/$defs/line"}},
        "note": {"oneOf": [{"type": "string"}, {"type": "null"}]},
    },
    "required": ["id"],
    "$defs": {"line": {"type": ["object", "null"], "properties": {"minimum": {"type": "number"}}}},
}
TOOLS = [{"name": "find", "description": "Finds.", "parameters": ORDER}, {"name": "ping"}]
FILES = [
    Attachment("image", "a.png", "image/png", "AAAA"),
    Attachment("pdf", "a.pdf", "application/pdf", "AAAA"),
    Attachment("audio", "a.wav", "audio/wav", "AAAA"),
]


def bodies(kind):
    """A plain request, JSON mode, a history, media, and a tool round trip with a schema."""
    spoken, settings = wire.of_provider(kind), {"model": "m", "baseUrl": "http://127.0.0.1:1"}
    call = ToolCall("c1", "find", {"id": 7})
    reply = spoken.parse(spoken.write_reply(ServedReply("", [call], Finish.STOP, "m", None)), {})
    asked = Message("user", "Where is 7?")
    history = [Message("system", "Be kind."), asked, Message("assistant", "Here.", "ann"), asked]
    trip = [asked, reply, ToolResults([(reply.calls[0], {"status": "shipped"})])]
    files = [f for f in FILES if not endpoints.why_not({"kind": kind}, f.kind, f.media_type)]
    for request in (
        Request([Message("user", "What is this?", parts=["What is this?", *files])]),
        Request([asked], "Be kind.", max_tokens=50),
        Request([asked], json=True),
        Request(history),
        Request(trip, "Be kind.", TOOLS, schema=ORDER),
        Request([asked], schema=closed(id={"type": "integer"})),
    ):
        yield spoken.build(settings, request).body


def misfit(value, hint, path="$"):
    """Why `value` is not of this type. Unlike pydantic, it refuses keys that are not declared."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if typing_extensions.is_typeddict(hint):
        return _misfit_of_fields(value, hint, path)
    if isinstance(hint, typing_extensions.TypeAliasType):
        return misfit(value, hint.__value__, path)
    if origin in (typing.Required, typing.NotRequired, typing.Annotated):
        return misfit(value, arguments[0], path)
    if origin in (typing.Union, types.UnionType):
        reasons = [misfit(value, each, path) for each in arguments]
        return max(reasons, key=len) if all(reasons) else None
    if origin is typing.Literal:
        return None if value in arguments else f"{path} is {value!r}"
    if origin in (dict, collections.abc.Mapping):
        return None if isinstance(value, dict) else f"{path} is no object"
    if origin is not None:
        if not isinstance(value, list):
            return f"{path} is no list"
        found = (misfit(item, arguments[0], f"{path}[{n}]") for n, item in enumerate(value))
        return next(filter(None, found), None)
    fits = hint in (object, typing.Any) or isinstance(
        value, (int, float) if hint is float else hint
    )
    return None if fits else f"{path} is no {hint.__name__}"


def _misfit_of_fields(value, hint, path):
    if not isinstance(value, dict):
        return f"{path} is no object"
    hints = typing_extensions.get_type_hints(hint, include_extras=True)
    for key, inner in hints.items():
        if key not in value and typing.get_origin(inner) is typing.Required:
            return f"{path} lacks {key}"
    for key, item in value.items():
        if (
            reason := misfit(item, hints[key], f"{path}.{key}")
            if key in hints
            else f"{path}.{key}?"
        ):
            return reason
    return None


def request_type(kind):
    if kind == "anthropic":
        from anthropic.types.message_create_params import MessageCreateParamsBase

        return MessageCreateParamsBase
    if kind == "openai-responses":
        from openai.types.responses.response_create_params import ResponseCreateParamsBase

        return ResponseCreateParamsBase
    from openai.types.chat.completion_create_params import CompletionCreateParamsBase

    return CompletionCreateParamsBase


@pytest.mark.parametrize("kind", ["openai-compatible", "openai-responses", "anthropic"])
def test_requests_are_of_the_sdks_type(kind):
    for body in bodies(kind):
        assert misfit(body, request_type(kind)) is None
        assert misfit(body | {"max_token": 1}, request_type(kind)) == "$.max_token?"


@pytest.mark.parametrize("kind", ["openai-compatible", "openai-responses", "anthropic"])
def test_requests_for_a_stream_are_of_the_sdks_type(kind):
    settings = {"model": "m", "baseUrl": "http://127.0.0.1:1", "stream": True}
    body = wire.of_provider(kind).build(settings, Request([Message("user", "Hi")])).body
    assert body.pop("stream") is True
    assert misfit(body, request_type(kind)) is None


def test_gemini_requests_are_of_the_sdks_types():
    from google.genai import types as google

    # Its models refuse fields that they do not declare.
    models = {
        "systemInstruction": google.Content,
        "contents": google.Content,
        "tools": google.Tool,
        "generationConfig": google.GenerationConfig,
    }
    for body in bodies("gemini"):
        for key, value in body.items():
            for item in value if isinstance(value, list) else [value]:
                read = models[key].model_validate(item)
                assert read.model_dump(mode="json", by_alias=True, exclude_none=True) == item


def test_anthropic_gets_the_schema_that_its_sdk_would_send():
    from anthropic import transform_schema

    assert for_anthropic(ORDER) == transform_schema(ORDER)
    assert for_anthropic(ORDER)["properties"]["id"]["description"] == "{minimum: 1}"


@pytest.mark.parametrize(
    ("schema", "is_strict"),
    [
        (closed(a={"type": ["string", "null"]}, type=closed()), True),
        (closed(allOf={"type": "string"}), True),
        ({"type": "array", "items": closed()}, False),
        (closed(a={"type": ["object", "null"], "properties": {}}), False),
        (closed(a={"allOf": [closed()]}), False),
        (closed(a={"anyOf": [{"type": "object"}, {"type": "null"}]}), False),
        (closed(a={}), False),
        (ORDER, False),
    ],
)
def test_only_what_openai_accepts_is_marked_strict(schema, is_strict):
    assert fits_strict_mode(schema) == is_strict


def test_many_claims_need_no_more_unions_than_anthropic_takes():
    answer = " ".join(f"Shop {n} is open." for n in range(30))
    brief = {"exchange": [], "response": answer, "graded": True}
    (ballot,) = ballots_of(brief, {"metrics": ["faithfulness"], "context": "x"})
    scores = for_anthropic(prompt.reply_schema(ballot))["properties"]["scores"]["properties"]
    assert len(scores) == 30
    assert all(isinstance(each["type"], str) for each in scores.values())
