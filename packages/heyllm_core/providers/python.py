"""A Python function as a model, so that a whole RAG chain or agent can be the subject."""

from collections.abc import Iterator
from typing import Any

from heyllm_core.errors import Unverified, suggest
from heyllm_core.hosts.host import HostError, TimedOut
from heyllm_core.hosts.services import Service, service
from heyllm_core.model.chat import Entry, Message, Reply, Request, Settings, ToolCall
from heyllm_core.model.provider_error import ProviderError
from heyllm_core.model.status import Finish
from heyllm_core.model.steps import UNTOLD_CALLS
from heyllm_core.model.usage import Usage
from heyllm_core.model.values import JsonObject
from heyllm_core.runtime.child_settings import ChildSettings
from heyllm_core.text import reasoning
from heyllm_core.text.display import show
from heyllm_core.text.jsontext import as_text
from heyllm_core.wire.contract import finish_of, present, served
from heyllm_core.wire.openai_chat import content_of

_KEYS = (
    "text",
    "toolCalls",
    "tool_calls",
    "usage",
    "finish",
    "model",
    "reasoning",
    "context",
    "data",
)


def ask(settings: Settings, request: Request, child: ChildSettings) -> tuple[Reply, Usage]:
    params = present(
        model=settings.get("model"),
        temperature=request.temperature,
        maxTokens=request.max_tokens,
        json=request.json or None,
        responseSchema=request.schema,
        data=request.data,
    )
    messages = [message for turn in request.turns for message in _messages(turn)]
    sent = {
        "system": request.system,
        "messages": messages,
        "tools": request.tools,
        "params": params,
    }
    value, seconds = call(settings, sent, child)
    try:
        return _read(
            {"text": value} if isinstance(value, str) else value, settings, request, seconds
        )
    except (TypeError, AttributeError) as error:
        wanted = "text, or {text, toolCalls, usage}"
        raise ProviderError(
            f"{settings['function']} must return {wanted}, not {show(value)}"
        ) from error


def host_of(settings: Settings, child: ChildSettings) -> Service:
    env = child.env_with(settings.get("env", {}))
    return service("function", settings["function"], child._replace(env=env))


def call(settings: Settings, argument: Any, child: ChildSettings) -> tuple[Any, float]:
    """What the function returns, and the seconds that it took."""
    target = settings["function"]
    function = host_of(settings, child)
    try:
        timeout = settings.get("timeoutMs", 120_000) / 1000
        return function.call({"request": argument, "alone": child.alone}, timeout)
    except HostError as error:
        function.show_output()
        message = f"{target}: {error}\n{error.trace}".rstrip()
        failure = ProviderError(message, retry="retries" in settings)
        failure.obstacle = None  # It is the user's own code that failed.
        failure.is_a_timeout = isinstance(error, TimedOut)
        failure.raised, failure.is_a_crash = True, not failure.is_a_timeout
        raise failure from error
    except Unverified as error:
        raise ProviderError(error.message) from error


def _messages(turn: Entry) -> Iterator[JsonObject]:
    if isinstance(turn, Message):
        yield {"role": turn.role, "content": content_of(turn), **present(name=turn.name)}
    elif isinstance(turn, Reply):
        calls = [
            {"id": made.id, "name": made.name, "args": made.args}
            | ({"malformed": True} if made.malformed else {})
            for made in turn.calls
        ]
        yield {"role": "assistant", "content": turn.text, **present(toolCalls=calls)}
    else:
        for made, result in turn.results:
            yield {"role": "tool", "id": made.id, "name": made.name, "content": as_text(result)}


def _read(value: Any, settings: Settings, request: Request, seconds: float) -> tuple[Reply, Usage]:
    for key in sorted(value.keys() - _KEYS):
        raise ProviderError(f"the function returned the unknown key '{key}'; {suggest(key, _KEYS)}")
    text = "" if value.get("text") is None else value["text"]
    if not isinstance(text, str):
        raise TypeError("text")
    offered, calls = {tool["name"] for tool in request.tools}, []
    for number, entry in enumerate(value.get("toolCalls") or value.get("tool_calls") or ()):
        args = entry.get("args", entry.get("arguments"))
        made = ToolCall.parse(entry.get("id", f"call_{number}"), entry.get("name"), args)
        made.result = entry.get("result")
        made.acted = "result" in entry or (bool(text) and made.name not in offered)
        calls.append(made)
    reply = Reply(
        text,
        calls,
        finish_of(value.get("finish"), {finish.value: finish for finish in Finish}, settings),
        model=served(value.get("model")),
        seconds=seconds,
        acted=bool(text or calls) and all(made.acted for made in calls),
        context=value.get("context"),
        data=value.get("data"),
        reasoning=reasoning.joined(value.get("reasoning")),
    )
    # A function that is offered tools stands in for a model, and then no calls means none.
    tells_calls = request.tools or value.keys() & {"toolCalls", "tool_calls"}
    if request.session.needs_calls and not tells_calls:
        reply.unread = [UNTOLD_CALLS]
    sides = ["inputTokens", "input_tokens"], ["outputTokens", "output_tokens"]
    return reply, Usage.of_call(value.get("usage"), *sides)
