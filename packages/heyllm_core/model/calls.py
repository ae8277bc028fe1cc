"""The calls that an app makes through the tap."""

from collections import Counter
from typing import Any, NotRequired, TypedDict

from heyllm_core.model.values import JsonObject, Number

START_UP = "(start-up)"  # stands for a case's name, for the calls that an app makes as it starts
SERVICE = "service "
OWN_REPLY = "application/x-reply"  # the type of a recording that holds a reply of the user's code


class SentMessage(TypedDict):
    role: str  # user, assistant or tool
    content: str
    toolCalls: NotRequired[list[JsonObject]]  # of the assistant: `id`, `name` and `args`
    id: NotRequired[str]  # of the call that a tool answers
    name: NotRequired[str]  # of that tool


def since_last_reply(messages: list[SentMessage]) -> list[SentMessage]:
    last = max((n for n, each in enumerate(messages) if each["role"] == "assistant"), default=-1)
    return messages[last + 1 :]


class Sent(TypedDict):
    """A request to a model, whatever its wire format."""

    model: str
    system: str
    messages: list[SentMessage]
    tools: list[JsonObject]
    params: JsonObject  # all the rest, under the format's own names


class Fresh(TypedDict):
    """A value in a recorded request that the app makes anew on each run."""

    key: str  # of the field that holds it
    value: str
    days: NotRequired[int]  # It is a date, which always lies so far from the day of the run.
    sameTime: NotRequired[bool]  # Its time of day was not read from the clock, and must stay.


class Recording(TypedDict):
    """A request with its answer, as it is frozen or cached. It holds no header of the request."""

    method: str
    path: str  # without the API's version; or SERVICE and a name
    request: Any
    status: int
    contentType: str
    said: NotRequired[str]  # for a person to read
    json: NotRequired[Any]  # The body is one of these four.
    text: NotRequired[str]
    events: NotRequired[list[str]]
    base64: NotRequired[str]
    headers: NotRequired[dict[str, str]]  # of a service's answer
    masked: NotRequired[bool]  # A credential in that answer was overwritten.
    fresh: NotRequired[list[Fresh]]
    latencyMs: NotRequired[Number]
    firstTokenMs: NotRequired[Number]
    # It ended so many milliseconds after the last of so many calls that were under way with it.
    follows: NotRequired[list[int]]
    outcome: NotRequired[str]  # a hash of its case's checks and status, if a stand-in may be played
    retried: NotRequired[bool]  # Earlier tries used tokens too; only the cache says so.
    at: NotRequired[float]  # when it was made; frozen files do not say


Parts = dict[str, Any]  # of a request, under the names that `named_parts` gives them
TOOL_RESULT = "tool result: "


class Layouts(TypedDict):
    now: JsonObject
    then: JsonObject


class Patch(TypedDict):
    """How one of an app's requests is to be changed in flight."""

    now: Parts  # the request as the app makes it, by which its like is known
    then: Parts  # what is to stand in place of some of these
    whole: NotRequired[list[str]]  # These are never twice the same, and are replaced outright.
    layouts: NotRequired[Layouts]  # what is left to change once the parts are put back


class Steering(TypedDict, total=False):
    """What a probe asks of the tap."""

    play: list[JsonObject]  # the steps whose replies the app gets, in place of new ones
    first: int  # only so many of them, and then the provider is asked
    fresh: list[str]  # values in those steps that the app makes anew on each run
    services: list[JsonObject]  # the steps whose answers its services give, where one fits
    patches: list[Patch]
    mustPatch: bool  # an attempt in which nothing was changed shows nothing


def named_parts(request: Sent) -> Parts:
    """Names that still hold when the model has taken another path."""
    parts: Parts = {name: request[name] for name in ("system", "tools", "params")}
    seen: Counter[str] = Counter()
    for message in request["messages"]:
        is_result = message["role"] == "tool"
        name = TOOL_RESULT + message.get("name", "?") if is_result else f"{message['role']} message"
        seen[name] += 1
        parts[name if seen[name] == 1 else f"{name} ({seen[name]})"] = message["content"]
    return parts


def is_to_a_service(recording: Recording) -> bool:
    return recording["path"].startswith(SERVICE)
