"""Steps: all that happened in an attempt, in order."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NotRequired, TypedDict

from heyllm_core.model.calls import Sent
from heyllm_core.model.faults import Fault
from heyllm_core.model.usage import Tokens
from heyllm_core.model.values import JsonObject, Number
from heyllm_core.text.jsontext import as_text


class _InTurn(TypedDict):
    turn: NotRequired[int]  # counted from 1, in a case that has turns


class _Planted(TypedDict):
    fault: NotRequired[Fault]  # what the tap did to this call


class BeyondText(TypedDict, total=False):
    """What a reply holds besides its text and its calls."""

    commentary: str  # what the model told the user on the way to its answer
    listedTools: list[str]  # those that an MCP server offered it through the provider
    unread: list[str]  # what heyllm could not read, and may be a call


UNTOLD_CALLS = "no word of its tool calls"  # under `unread`, for a function


class ModelStep(_InTurn, BeyondText):
    """One reply of a model. The tool calls that it made follow as steps of their own."""

    type: Literal["model"]
    text: str
    finish: str
    reasoning: NotRequired[str]
    finishReason: NotRequired[str]
    model: NotRequired[str]
    latencyMs: NotRequired[Number]
    firstTokenMs: NotRequired[Number]
    context: NotRequired[Any]
    data: NotRequired[Any]
    usage: NotRequired[Tokens]  # if it was metered


class CallStep(_InTurn, Sent, BeyondText, _Planted):
    """A call that the app made to a model through the tap. Its tool calls follow it."""

    type: Literal["call"]
    provider: str
    path: str
    text: str
    finish: NotRequired[str]
    reasoning: NotRequired[str]
    movedFrom: NotRequired[str]  # the provider that the app meant
    servedModel: NotRequired[str]
    usage: NotRequired[Tokens]
    reply: NotRequired[Any]  # the provider's whole answer, which triage can play again
    streamed: NotRequired[bool]
    events: NotRequired[list[str]]  # of a stream, as they were sent
    layout: NotRequired[JsonObject]  # what the parts leave out of the request's messages
    features: NotRequired[str]  # a hash of the headers that switch a provider's features on
    pieceLengths: NotRequired[list[int]]  # An app may treat each piece of a streamed text alone.
    error: NotRequired[str]  # in place of a reply
    replayed: NotRequired[bool]
    latencyMs: NotRequired[Number]
    firstTokenMs: NotRequired[Number]


# The fields of a step that only serve to play it again.
FOR_REPLAY = ("reply", "events", "pieceLengths", "layout")


class RelayStep(_InTurn, _Planted):
    """Any other request that passed through the tap, such as one for embeddings."""

    type: Literal["relay"]
    provider: str
    method: str
    path: str
    request: Any
    model: NotRequired[str]
    status: NotRequired[int]
    usage: NotRequired[Tokens]  # if it is known; zeros for a request that is free
    reply: NotRequired[Any]  # if it is JSON
    error: NotRequired[str]
    replayed: NotRequired[bool]


READS = ("GET", "HEAD")  # Any other method may change something.


class ServiceStep(_InTurn, _Planted):
    """A call that the app made to one of the suite's services."""

    type: Literal["service"]
    service: str
    method: str
    path: str
    query: JsonObject
    json: NotRequired[Any]  # the request's body, or the fields of its form
    form: NotRequired[bool]
    body: NotRequired[str]  # any other body, or a hash of it
    action: NotRequired[str]  # what it asks for, if a header says that
    sentHeaders: NotRequired[str]  # a hash of those that are the same on each run
    status: NotRequired[int]
    headers: NotRequired[dict[str, str]]  # of the answer
    contentType: NotRequired[str]
    text: NotRequired[str]  # The answer is one of these two, unless it was too large to keep.
    base64: NotRequired[str]
    masked: NotRequired[bool]  # A credential in the answer was overwritten.
    error: NotRequired[str]  # It was down, or the call was refused.
    stubbed: NotRequired[bool]
    repeated: NotRequired[bool]  # It is a write that may have had its effect already.
    replayed: NotRequired[bool]
    latencyMs: NotRequired[Number]


class TunnelStep(_InTurn):
    """A connection that passed unread: a WebSocket, or any to a host that is not listed."""

    type: Literal["tunnel"]
    origin: str
    provider: NotRequired[str]
    service: NotRequired[str]
    error: NotRequired[str]


class ToolStep(_InTurn):
    """A model's call to a tool, with the result if the tool had one."""

    type: Literal["tool"]
    name: str
    args: Any
    result: NotRequired[Any]
    malformed: NotRequired[bool]
    hosted: NotRequired[bool]  # it is no function call, but one to a tool of the provider's


class HttpStep(_InTurn):
    """A server's answer to one request."""

    type: Literal["http"]
    status: int
    text: str
    latencyMs: Number
    firstTokenMs: NotRequired[Number]


class ProcessStep(_InTurn):
    """A command that ran."""

    type: Literal["process"]
    exitCode: int
    stdout: str
    stderr: str


class StageStep(_InTurn):
    """One stage of a chain."""

    type: Literal["stage"]
    name: str
    output: Any


class ReducerStep(_InTurn):
    """One event that the user's reducer took, with the effects that it caused."""

    type: Literal["reducer"]
    name: str
    effects: list[Any]


STEP_TYPES: dict[str, type] = {
    "model": ModelStep,
    "call": CallStep,
    "relay": RelayStep,
    "service": ServiceStep,
    "tunnel": TunnelStep,
    "tool": ToolStep,
    "http": HttpStep,
    "process": ProcessStep,
    "stage": StageStep,
    "reducer": ReducerStep,
}

if TYPE_CHECKING:
    Step = (
        ModelStep
        | CallStep
        | RelayStep
        | ServiceStep
        | TunnelStep
        | ToolStep
        | HttpStep
        | ProcessStep
        | StageStep
        | ReducerStep
    )
else:
    # msgspec cannot choose among TypedDicts, so the reader looks each step up in STEP_TYPES.

    class Step(_InTurn):
        """One thing that happened. Steps of unknown types are allowed, and passed on."""

        type: str


def calls_in(steps: Iterable[Step]) -> list[CallStep]:
    """Those that an app made to a model, and got an answer to."""
    return [step for step in steps if step["type"] == "call" and "error" not in step]


def service_calls_in(steps: Iterable[Step]) -> list[ServiceStep]:
    return [step for step in steps if step["type"] == "service"]


def writes_in(steps: Iterable[Step]) -> list[ServiceStep]:
    return [call for call in service_calls_in(steps) if call["method"] not in READS]


def errors_in(steps: Iterable[Step]) -> list[Step]:
    """The calls that went wrong by themselves, and not by a planted fault."""
    return [step for step in steps if "error" in step and "fault" not in step]


def outages_in(steps: Iterable[Step]) -> list[ServiceStep]:
    """The calls that found a service down, but for those that a later one got over."""
    last = {(c["service"], c["method"], c["path"]): c for c in service_calls_in(steps)}
    return [call for call in last.values() if "error" in call]


def unlisted_hosts_in(steps: Iterable[Step]) -> list[str]:
    tunnels = (step for step in steps if step["type"] == "tunnel")
    return sorted({s["origin"] for s in tunnels if s.keys().isdisjoint(("provider", "service"))})


def retrieved(source: Mapping[str, str], steps: Sequence[Step]) -> list[Any]:
    """`source` is a case's `context`, from `subject` or `toolResults`. No piece comes twice."""
    found: list[Any] = []
    for step in steps:
        if step["type"] == "model" and source["from"] == "subject" and "context" in step:
            found += step["context"] if isinstance(step["context"], list) else [step["context"]]
        elif step["type"] == "tool" and source["from"] == "toolResults" and "result" in step:
            found += [step["result"]] if source.get("tool") in (None, step["name"]) else []
    return list({as_text(piece): piece for piece in found}.values())
