"""The calls that an app makes through the tap."""

from typing import Any, NotRequired, TypedDict

from heyllm_core.model.values import JsonObject, Number

START_UP = "(start-up)"  # stands for a case's name, for the calls that an app makes as it starts


class SentMessage(TypedDict):
    role: str  # user, assistant or tool
    content: str
    toolCalls: NotRequired[list[JsonObject]]  # of the assistant: `id`, `name` and `args`
    id: NotRequired[str]  # of the call that a tool answers
    name: NotRequired[str]  # of that tool


class Sent(TypedDict):
    """A request to a model, whatever its wire format."""

    model: str
    system: str
    messages: list[SentMessage]
    tools: list[JsonObject]
    params: JsonObject  # all the rest, under the format's own names


class Recording(TypedDict):
    """A request with its answer, as it is frozen or cached. It holds no header but the type."""

    method: str
    path: str  # without the API's version
    request: Any
    status: int
    contentType: str
    said: NotRequired[str]  # for a person to read
    json: NotRequired[Any]  # The body is one of these three.
    events: NotRequired[list[str]]
    base64: NotRequired[str]
    latencyMs: NotRequired[Number]
    firstTokenMs: NotRequired[Number]
    at: NotRequired[float]  # in the cache
