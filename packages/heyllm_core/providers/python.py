"""A Python function as a model, so that a whole RAG chain or agent can be the subject."""

from collections.abc import Iterator
from typing import Any

from heyllm_core.errors import Unverified, suggest
from heyllm_core.hosts.host import HostError
from heyllm_core.hosts.services import service
from heyllm_core.model.chat import Entry, Message, Reply, Request, Settings, ToolCall
from heyllm_core.model.provider_error import ProviderError
from heyllm_core.model.status import Finish
from heyllm_core.model.usage import Usage
from heyllm_core.model.values import JsonObject
from heyllm_core.runtime.child_settings import ChildSettings
from heyllm_core.text import reasoning
from heyllm_core.text.display import show
from heyllm_core.text.jsontext import as_text
from heyllm_core.wire.openai_chat import content_of
from heyllm_core.wire.shared import finish_of, present, served

_KEYS = ("text", "toolCalls", "tool_calls", "usage", "finish", "model", "reasoning")


def ask(settings: Settings, request: Request, child: ChildSettings) -> tuple[Reply, Usage]:
    target = settings["function"]
    own = {name: as_text(value) for name, value in settings.get("env", {}).items()}
    function = service("function", target, child._replace(env={**child.env, **own}))
    params = present(
        model=settings.get("model"),
        temperature=request.temperature,
        maxTokens=request.max_tokens,
        json=request.json or None,
        responseSchema=request.schema,
    )
    messages = [message for turn in request.turns for message in _messages(turn)]
    sent = {
        "system": request.system,
        "messages": messages,
        "tools": request.tools,
        "params": params,
    }
    try:
        timeout = settings.get("timeoutMs", 120_000) / 1000
        value, seconds = function.call({"request": sent, "alone": child.alone}, timeout)
    except HostError as error:
        function.show_output()
        message = f"{target}: {error}\n{error.trace}".rstrip()
        failure = ProviderError(message, retry="retries" in settings)
        failure.raised = True
        raise failure from error
    except Unverified as error:
        raise ProviderError(error.message) from error
    try:
        return _read(
            {"text": value} if isinstance(value, str) else value, settings, request, seconds
        )
    except (TypeError, AttributeError) as error:
        message = f"{target} must return text, or {{text, toolCalls, usage}}, not {show(value)}"
        raise ProviderError(message) from error


def _messages(turn: Entry) -> Iterator[JsonObject]:
    if isinstance(turn, Message):
        yield {"role": turn.role, "content": content_of(turn), **present(name=turn.name)}
    elif isinstance(turn, Reply):
        calls = [
            {"id": call.id, "name": call.name, "args": call.args}
            | ({"malformed": True} if call.malformed else {})
            for call in turn.calls
        ]
        yield {"role": "assistant", "content": turn.text, **present(toolCalls=calls)}
    else:
        for call, result in turn.results:
            yield {"role": "tool", "id": call.id, "name": call.name, "content": as_text(result)}


def _read(value: Any, settings: Settings, request: Request, seconds: float) -> tuple[Reply, Usage]:
    for key in sorted(value.keys() - _KEYS):
        raise ProviderError(f"the function returned the unknown key '{key}'; {suggest(key, _KEYS)}")
    text = "" if value.get("text") is None else value["text"]
    if not isinstance(text, str):
        raise TypeError("text")
    calls = [
        ToolCall.parse(c.get("id", f"call_{n}"), c.get("name"), c.get("args", c.get("arguments")))
        for n, c in enumerate(value.get("toolCalls") or value.get("tool_calls") or ())
    ]
    offered = {tool["name"] for tool in request.tools}
    for call in calls:
        call.acted = bool(text) and call.name not in offered
    reply = Reply(
        text,
        calls,
        finish_of(value.get("finish"), {finish.value: finish for finish in Finish}, settings),
        model=served(value.get("model")),
        seconds=seconds,
        acted=bool(text) and all(call.acted for call in calls),
        reasoning=reasoning.joined(value.get("reasoning")),
    )
    sides = ["inputTokens", "input_tokens"], ["outputTokens", "output_tokens"]
    return reply, Usage.of_call(value.get("usage"), *sides)
