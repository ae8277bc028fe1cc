"""Ollama's own chat format."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from heyllm_core.model.calls import SentMessage
from heyllm_core.model.chat import Attachment, Entry, Message, Reply, Request, Settings, ToolCall
from heyllm_core.model.provider_error import ProviderError
from heyllm_core.model.usage import Usage
from heyllm_core.model.values import JsonObject
from heyllm_core.text import reasoning
from heyllm_core.text.jsontext import as_text, is_number
from heyllm_core.wire import framing, openai_chat
from heyllm_core.wire.contract import (
    Payload,
    ServedReply,
    Vendor,
    endpoint,
    finish_of,
    has_reached,
    present,
    served,
)
from heyllm_core.wire.streams import Event, ModelReader, parts_of, raise_if_error
from heyllm_core.wire.views import role_of

NAME = "ollama"
PATH = r"/api/chat$"
STREAM_TYPE = framing.LINES
TOOLS_WITHIN = ""
VENDOR = Vendor(
    "ollama",
    "http://127.0.0.1:11434",
    dict.fromkeys(("OLLAMA_HOST", "OLLAMA_API_BASE"), ""),
    "OLLAMA_API_KEY",
    "^/api/",
    kin="openai",
    is_rare=True,
)
add_system, list_tools = openai_chat.add_system, openai_chat.list_tools


# Asking a provider.


def url(settings: Settings, path: str) -> str:
    base = settings.get("baseUrl", VENDOR.base_url)
    return endpoint(re.sub(r"(?<!/)/(v1|api)/?(?=\?|$)", "", base), path)


def key_headers(url: str, key: str) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"}


def build(settings: Settings, request: Request) -> Payload:
    system = [{"role": "system", "content": request.system}] if request.system else []
    body = present(
        model=settings["model"],
        messages=system + [message for turn in request.turns for message in _messages(turn)],
        tools=[{"type": "function", "function": tool} for tool in request.tools],
        format=request.schema or ("json" if request.json else None),
        options=present(temperature=request.temperature, num_predict=request.max_tokens),
    )
    return Payload("/api/chat", body | {"stream": bool(settings.get("stream"))})


def _messages(turn: Entry) -> Iterator[JsonObject]:
    if isinstance(turn, Message):
        images = [part.data for part in turn.parts if isinstance(part, Attachment)]
        yield {"role": turn.role, "content": turn.content, **present(images=images)}
    elif isinstance(turn, Reply):
        yield {"role": "assistant", **turn.raw}
    else:
        for call, result in turn.results:
            names = present(tool_name=call.name, tool_call_id=call.id)
            yield {"role": "tool", "content": as_text(result), **names}


def build_embedding(settings: Settings, texts: Sequence[str]) -> Payload:
    return Payload("/api/embed", {"model": settings["model"], "input": list(texts)})


# Reading its reply, whole or streamed.


def parse(body: JsonObject, settings: Settings) -> Reply:
    message, reason = body["message"], body.get("done_reason") or None
    if body["done"] is not True:
        raise ProviderError("the reply was truncated: it is not marked as done", retry=True)
    calls = [
        ToolCall.parse(c.get("id"), c["function"].get("name"), c["function"].get("arguments"))
        for c in message.get("tool_calls") or ()
    ]
    text, finish = openai_chat.text_in(message.get("content")), finish_of(reason, {}, settings)
    reply = Reply(text, calls, finish, reason, served(body.get("model")), message)
    reply.reasoning = reasoning.joined(message.get("thinking"))
    for key in (key for key in message if "tool" in key and key != "tool_calls" and message[key]):
        reply.add_unread(f"the field {key}")
    return reply


def usage(body: JsonObject) -> Usage:
    return Usage.of_call(body, ["prompt_eval_count"], ["eval_count"])


def is_at_cap(sent: JsonObject, body: JsonObject) -> bool:
    cap: Any = (sent.get("options") or {}).get("num_predict")
    return is_number(cap) and cap > 0 and has_reached(cap, body, "eval_count")  # -1 is no cap.


def vectors(body: JsonObject) -> list[Any]:
    return list(body["embeddings"])


class Reader(ModelReader):
    def start(self) -> None:
        self._last: JsonObject = {}
        self._message: JsonObject = {"role": "assistant", "content": ""}

    def take(self, event: Event) -> str:
        raise_if_error(event)
        if isinstance(event.data, str) and self.source.text.endswith(event.text):
            self._last = {}  # It ends within a line.
            return ""
        self._last, piece = event.data, event.data["message"]
        for key, value in ((key, value) for key, value in piece.items() if value):
            is_joined = key in ("content", "thinking", "tool_calls") and key in self._message
            self._message[key] = self._message[key] + value if is_joined else value
        return str(piece.get("content") or "")

    def missing_ending(self) -> str | None:
        return None if self._last.get("done") is True else 'a line with "done": true'

    def body(self) -> JsonObject:
        return self._last | {"message": self._message}


# Viewing and editing a request.


def read_messages(body: JsonObject) -> Iterator[SentMessage]:
    """They are OpenAI's, but for their images and the name of a result's tool."""
    if not body["messages"]:
        raise ValueError("a request without messages only loads the model")
    messages = []
    for message in body["messages"]:
        images = [{"type": "image", "data": data} for data in message.get("images") or ()]
        own = {"content": [message.get("content") or "", *images]}
        if role_of(message) == "tool":
            own["name"] = message.get("tool_name") or message.get("name")
        messages.append(message | own)
    return openai_chat.read_messages({"messages": messages})


# Answering as a server.


def write_reply(reply: ServedReply) -> JsonObject:
    calls = [
        present(id=call.id) | {"function": {"name": call.name, "arguments": call.args}}
        for call in reply.calls
    ]
    return {
        "model": reply.model,
        "created_at": "1970-01-01T00:00:00Z",
        "message": {"role": "assistant", "content": reply.text, **present(tool_calls=calls)},
        "done": True,
        "done_reason": reply.reason("stop", "stop", "length", "content_filter"),
        **reply.figures("", "prompt_eval_count", "eval_count").get("", {}),
    }


def write_stream(
    body: JsonObject, request: JsonObject, lengths: Sequence[int] = ()
) -> Iterator[tuple[str, Any]]:
    head = {"model": body["model"], "created_at": body["created_at"], "done": False}
    message, empty = body["message"], {"role": "assistant", "content": ""}
    for text in parts_of(message["content"], lengths):
        yield "", head | {"message": empty | {"content": text}}
    for call in message.get("tool_calls", ()):
        yield "", head | {"message": empty | {"tool_calls": [call]}}
    yield "", body | {"message": empty}


def write_error(error: JsonObject) -> tuple[str, Any]:
    return "", {"error": error["message"]}
