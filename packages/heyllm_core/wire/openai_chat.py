"""OpenAI's Chat Completions format, which most self-hosted servers and gateways speak too."""

from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, urlsplit

from heyllm_core.model.chat import Entry, Message, Reply, Request, Settings, ToolCall
from heyllm_core.model.provider_error import ProviderError
from heyllm_core.model.status import Finish
from heyllm_core.model.usage import Usage
from heyllm_core.text.display import show
from heyllm_core.text.jsontext import as_text
from heyllm_core.wire.serving import ServedReply, role_of, text_of
from heyllm_core.wire.shared import Payload, endpoint, finish_of, present, served

NAME = "chat"
PATH_ENDING = "/chat/completions"
BASE_URL = "https://api.openai.com/v1"
_FINISHES = {
    **dict.fromkeys(("stop", "tool_calls", "function_call"), Finish.STOP),
    "length": Finish.LENGTH,
    "content_filter": Finish.REFUSED,
}
_REPLAYED = ("content", "tool_calls", "function_call", "reasoning_details", "reasoning_content")


def address(settings: Settings, path: str, key: str | None) -> tuple[str, dict[str, str]]:
    url = endpoint(settings.get("baseUrl", BASE_URL), path)
    if version := settings.get("apiVersion"):
        url += f"{'&' if '?' in url else '?'}api-version={quote(version)}"
    return url, {"authorization": f"Bearer {key}"} if key else {}


def schema_format(schema: Mapping[str, Any]) -> dict[str, Any]:
    return {"name": "response", "schema": schema, "strict": _is_strict(schema)}


def _is_strict(schema: Any) -> bool:
    """Strict mode rejects a schema unless every object is closed and all its keys required."""
    if isinstance(schema, list):
        return all(map(_is_strict, schema))
    if not isinstance(schema, dict):
        return True
    if schema.get("type") == "object" and (
        schema.get("additionalProperties") is not False
        or set(schema.get("required", ())) != set(schema.get("properties", ()))
    ):
        return False
    return all(map(_is_strict, schema.values()))


def build(settings: Settings, request: Request, key: str | None) -> Payload:
    url, headers = address(settings, "/chat/completions", key)
    system = [{"role": "system", "content": request.system}] if request.system else []
    response_format: dict[str, Any] | None = {"type": "json_object"} if request.json else None
    if request.schema:
        response_format = {"type": "json_schema", "json_schema": schema_format(request.schema)}
    body = present(
        model=settings["model"],
        messages=system + [message for turn in request.turns for message in _messages(turn)],
        tools=[{"type": "function", "function": tool} for tool in request.tools],
        temperature=request.temperature,
        response_format=response_format,
    )
    if request.max_tokens:
        body[settings.get("maxTokensParam") or _cap_field(url)] = request.max_tokens
    return Payload(url, body, headers)


def _cap_field(url: str) -> str:
    """OpenAI's reasoning models reject `max_tokens`, and some other servers know nothing else."""
    first_party = (urlsplit(url).hostname or "").endswith((".openai.com", ".azure.com"))
    return "max_completion_tokens" if first_party else "max_tokens"


def _messages(turn: Entry) -> Iterator[dict[str, Any]]:
    if isinstance(turn, Message):
        yield {"role": turn.role, "content": turn.content}
    elif isinstance(turn, Reply):
        kept = present(**{name: turn.raw.get(name) for name in _REPLAYED})
        yield {"role": "assistant", "content": None if turn.calls else turn.text, **kept}
    else:
        for call, result in turn.results:
            if call.id is None:
                yield {"role": "function", "name": call.name, "content": as_text(result)}
            else:
                yield {"role": "tool", "tool_call_id": call.id, "content": as_text(result)}


def usage(body: dict[str, Any]) -> Usage:
    return Usage.of_call(body.get("usage"), ["prompt_tokens"], ["completion_tokens"])


def parse(body: dict[str, Any]) -> Reply:
    choice = body["choices"][0]
    if choice.get("error"):
        raise ProviderError(f"the reply holds an error: {show(choice['error'], 300)}")
    reason = choice.get("finish_reason") or None
    finish = finish_of(reason, _FINISHES)
    message = (choice.get("message") or {}) if finish is Finish.REFUSED else choice["message"]
    text = _text(message.get("content"))
    if message.get("refusal"):
        finish, text = Finish.REFUSED, text or _text(message["refusal"])
    calls = []
    for index, call in enumerate(message.get("tool_calls") or ()):
        call["id"] = call.get("id") or f"call_{index}"
        function = call["function"]
        calls.append(ToolCall.parse(call["id"], function.get("name"), function.get("arguments")))
    if not calls and (legacy := message.get("function_call")):
        calls.append(ToolCall.parse(None, legacy.get("name"), legacy.get("arguments")))
    return Reply(text, calls, finish, reason, served(body.get("model")), message)


def _text(content: Any) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list):
        raise TypeError("content is neither text nor a list of parts")
    return "".join(part["text"] for part in content if part.get("type", "text") == "text")


def read_messages(body: dict[str, Any]) -> Iterator[Message]:
    for message in body["messages"]:
        yield Message(role_of(message), text_of(message.get("content")))


def write_reply(reply: ServedReply) -> dict[str, Any]:
    content = reply.text or (None if reply.calls else "")
    message: dict[str, Any] = {"role": "assistant", "content": content}
    for call in reply.calls:
        function = {"name": call.name, "arguments": as_text(call.args)}
        entry = {"id": call.id, "type": "function", "function": function}
        message.setdefault("tool_calls", []).append(entry)
    reason = reply.reason("stop", "tool_calls", "length", "content_filter")
    return {
        "id": "mock",
        "object": "chat.completion",
        "created": 0,
        "model": reply.model,
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        **reply.figures("usage", "prompt_tokens", "completion_tokens", "total_tokens"),
    }
