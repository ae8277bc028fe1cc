"""OpenAI's Chat Completions format, which most self-hosted servers and gateways speak too."""

from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, urlsplit

from heyllm_core.model.chat import Attachment, Entry, Message, Reply, Request, Settings, ToolCall
from heyllm_core.model.provider_error import ProviderError
from heyllm_core.model.status import Finish
from heyllm_core.model.usage import Usage
from heyllm_core.text import reasoning
from heyllm_core.text.display import show
from heyllm_core.text.jsontext import as_text
from heyllm_core.wire.schemas import fits_strict_mode
from heyllm_core.wire.serving import ServedReply, role_of, text_of
from heyllm_core.wire.shared import Payload, endpoint, finish_of, has_reached, present, served

NAME = "chat"
PATH_ENDING = "/chat/completions"
BASE_URL = "https://api.openai.com/v1"
_FINISHES = {
    **dict.fromkeys(("stop", "tool_calls", "function_call"), Finish.STOP),
    "length": Finish.LENGTH,
    "content_filter": Finish.REFUSED,
}
_REPLAYED = (
    "content",
    "tool_calls",
    "function_call",
    "reasoning",
    "reasoning_details",
    "reasoning_content",
)


def address(settings: Settings, path: str, key: str | None) -> tuple[str, dict[str, str]]:
    url = endpoint(settings.get("baseUrl", BASE_URL), path)
    if version := settings.get("apiVersion"):
        url += f"{'&' if '?' in url else '?'}api-version={quote(version)}"
    if not key:
        return url, {}
    # Azure takes a key as `api-key`, and an Entra token as a bearer. We cannot tell which this is.
    is_azure = "/deployments/" in url or "api-version=" in url
    return url, {"authorization": f"Bearer {key}", **({"api-key": key} if is_azure else {})}


def schema_format(schema: Mapping[str, Any]) -> dict[str, Any]:
    return {"name": "response", "schema": schema, "strict": fits_strict_mode(schema)}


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
    if settings.get("stream"):
        body |= {"stream": True, "stream_options": {"include_usage": True}}
    return Payload(url, body, headers)


def _cap_field(url: str) -> str:
    """OpenAI's reasoning models reject `max_tokens`, and some other servers know nothing else."""
    first_party = (urlsplit(url).hostname or "").endswith((".openai.com", ".azure.com"))
    return "max_completion_tokens" if first_party else "max_tokens"


def _messages(turn: Entry) -> Iterator[dict[str, Any]]:
    if isinstance(turn, Message):
        yield {"role": turn.role, "content": content_of(turn), **present(name=turn.name)}
    elif isinstance(turn, Reply):
        kept = present(**{name: turn.raw.get(name) for name in _REPLAYED})
        yield {"role": "assistant", "content": None if turn.calls else turn.text, **kept}
    else:
        for call, result in turn.results:
            if call.id is None:
                yield {"role": "function", "name": call.name, "content": as_text(result)}
            else:
                yield {"role": "tool", "tool_call_id": call.id, "content": as_text(result)}


def content_of(message: Message) -> str | list[dict[str, Any]]:
    """Functions and endpoints get their media in this form too."""
    return [_part(part) for part in message.parts] or message.content


def _part(part: str | Attachment) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if part.kind == "image":
        return {"type": "image_url", "image_url": {"url": part.url}}
    if part.kind == "pdf":
        return {"type": "file", "file": {"filename": part.name, "file_data": part.url}}
    sound = {"data": part.data, "format": part.media_type.partition("/")[2].replace("mpeg", "mp3")}
    return {"type": "input_audio", "input_audio": sound}


def usage(body: dict[str, Any]) -> Usage:
    return usage_with_reasoning(body.get("usage"), "prompt_tokens", "completion_tokens")


def usage_with_reasoning(figures: Any, inputs: str, outputs: str) -> Usage:
    """OpenAI counts reasoning within the output tokens, and some other servers beside them."""
    counted = Usage.of_call(figures, [inputs], [outputs])
    details = figures.get(f"{outputs}_details") if isinstance(figures, dict) else None
    thought = Usage.of_call(details, (), ["reasoning_tokens"]).output_tokens
    total = Usage.of_call(figures, (), ["total_tokens"]).output_tokens
    if total > counted.tokens and not counted.unmetered:
        counted.output_tokens = total - counted.input_tokens
    elif thought > counted.output_tokens:
        counted.output_tokens += thought
    return counted


def is_at_cap(sent: dict[str, Any], body: dict[str, Any]) -> bool:
    cap = sent.get("max_completion_tokens") or sent.get("max_tokens")
    return has_reached(cap, body.get("usage"), "completion_tokens")


def parse(body: dict[str, Any], settings: Settings) -> Reply:
    choice = body["choices"][0]
    if choice.get("error"):
        raise ProviderError(f"the reply holds an error: {show(choice['error'], 300)}")
    reason = choice.get("finish_reason") or None
    finish = finish_of(reason, _FINISHES, settings)
    message = (choice.get("message") or {}) if finish is Finish.REFUSED else choice["message"]
    text = text_in(message.get("content") or (message.get("audio") or {}).get("transcript"))
    if message.get("refusal"):
        finish, text = Finish.REFUSED, text or text_in(message["refusal"])
    calls = []
    for index, call in enumerate(message.get("tool_calls") or ()):
        call["id"] = call.get("id") or f"call_{index}"
        function = call["function"]
        calls.append(ToolCall.parse(call["id"], function.get("name"), function.get("arguments")))
    if not calls and (legacy := message.get("function_call")):
        calls.append(ToolCall.parse(None, legacy.get("name"), legacy.get("arguments")))
    model = served(body.get("model"))
    return Reply(text, calls, finish, reason, model, message, reasoning=_reasoning(message))


def _reasoning(message: dict[str, Any]) -> str:
    parts = message["content"] if isinstance(message.get("content"), list) else ()
    in_parts = [text_in(part.get("thinking")) for part in parts if part.get("type") == "thinking"]
    return reasoning.joined(message.get("reasoning_content") or message.get("reasoning"), *in_parts)


def text_in(content: Any) -> str:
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
