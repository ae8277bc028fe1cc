"""OpenAI's Responses format."""

from collections.abc import Iterator, Sequence
from typing import Any

from heyllm_core.model.calls import SentMessage
from heyllm_core.model.chat import Attachment, Entry, Message, Reply, Request, Settings, ToolCall
from heyllm_core.model.status import Finish
from heyllm_core.model.usage import Usage
from heyllm_core.model.values import JsonObject
from heyllm_core.text import reasoning
from heyllm_core.text.jsontext import as_text
from heyllm_core.wire import framing, openai_chat
from heyllm_core.wire.contract import Payload, ServedReply, finish_of, has_reached, present, served
from heyllm_core.wire.openai_chat import schema_format, usage_with_reasoning
from heyllm_core.wire.streams import (
    DONE,
    BadStream,
    ErrorEvent,
    Event,
    ModelReader,
    parts_of,
    raise_if_error,
)
from heyllm_core.wire.views import call_made, role_of, said, text_of, tool_result

NAME = "responses"
PATH = "/responses$"
STREAM_TYPE = framing.SSE
TOOLS_WITHIN = ""
VENDOR = openai_chat.VENDOR
_FINISHES = {
    "completed": Finish.STOP,
    "max_output_tokens": Finish.LENGTH,
    "content_filter": Finish.REFUSED,
}
_NO_PARAMETERS = {"type": "object", "properties": {}}
_PLAIN_ITEMS = ("message", "reasoning", "function_call", "compaction", "mcp_approval_response")
_NO_ARGUMENTS = ("type", "id", "call_id", "status", "name", "result", "results", "outputs")


# Asking a provider.


url = openai_chat.url
key_headers = openai_chat.key_headers
build_embedding = openai_chat.build_embedding


def build(settings: Settings, request: Request) -> Payload:
    text_format: JsonObject | None = {"type": "json_object"} if request.json else None
    if request.schema:
        text_format = {"type": "json_schema", **schema_format(request.schema)}
    turns = list(request.turns)
    texts = (turn.content for turn in turns if isinstance(turn, Message))
    if request.json and not request.schema and not any("json" in text.lower() for text in texts):
        # JSON mode is refused unless the word stands in `input`. `instructions` does not count.
        turns.insert(0, Message("system", "Answer in JSON."))
    body = present(
        model=settings["model"],
        instructions=request.system,
        input=[item for turn in turns for item in _items(turn)],
        tools=[
            {"type": "function", "parameters": _NO_PARAMETERS, "strict": False, **tool}
            for tool in request.tools
        ],
        temperature=request.temperature,
        max_output_tokens=request.max_tokens,
        text=present(format=text_format),
        # Nothing is kept on the server, so reasoning has to travel with a tool round trip.
        store=False,
        include=["reasoning.encrypted_content"] if request.tools else None,
        stream=settings.get("stream") or None,
    )
    return Payload("/responses", body)


def _items(turn: Entry) -> Iterator[JsonObject]:
    if isinstance(turn, Message):
        content = [_input(part) for part in turn.parts] or turn.content
        yield {"type": "message", "role": turn.role, "content": content}
    elif isinstance(turn, Reply):
        yield from turn.raw
    else:
        for call, result in turn.results:
            yield {"type": "function_call_output", "call_id": call.id, "output": as_text(result)}


def _input(part: str | Attachment) -> JsonObject:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    if part.kind == "image":
        return {"type": "input_image", "image_url": part.url, "detail": "auto"}
    return {"type": "input_file", "filename": part.name, "file_data": part.url}


# Reading its reply, whole or streamed.


vectors = openai_chat.vectors


def parse(body: JsonObject, settings: Settings) -> Reply:
    reason = body.get("status")
    if reason == "incomplete":
        reason = (body.get("incomplete_details") or {}).get("reason") or reason
    finish = finish_of(reason, _FINISHES, settings)
    parts = [
        part
        for item in body["output"]
        if item["type"] == "message" and item.get("phase") != "commentary"
        for part in parts_in(item.get("content"))
    ]
    text = "".join(part["text"] for part in parts if part["type"] == "output_text")
    if refusals := [part.get("refusal") or "" for part in parts if part["type"] == "refusal"]:
        finish, text = Finish.REFUSED, text or "".join(refusals)
    calls = [
        ToolCall.parse(item["call_id"], item.get("name"), item.get("arguments"))
        for item in body["output"]
        if item["type"] == "function_call"
    ]
    thoughts = [
        part.get("text")
        for item in body["output"]
        if item["type"] == "reasoning"
        for part in parts_in(item.get("content") or item.get("summary"))
    ]
    model, thought = served(body.get("model")), reasoning.joined(*thoughts)
    reply = Reply(text, calls, finish, reason, model, body["output"], reasoning=thought)
    _add_the_rest(reply, body)
    return reply


def _add_the_rest(reply: Reply, body: JsonObject) -> None:
    """The tools that the provider ran itself. All that is not known to be harmless is unread."""
    for item in body["output"]:
        kind = item["type"]
        if kind == "message" and item.get("phase") == "commentary":
            reply.commentary += "".join(
                part.get("text", "") for part in parts_in(item.get("content"))
            )
        elif kind in ("mcp_call", "mcp_approval_request"):
            reply.add_hosted_call(item["name"], item.get("arguments"), item.get("output"))
        elif kind == "mcp_list_tools":
            reply.add_listed_tools(item.get("tools"))
        elif kind in _PLAIN_ITEMS or kind.endswith("_call_output"):
            continue
        elif kind.endswith("_call"):
            args = {key: value for key, value in item.items() if key not in _NO_ARGUMENTS}
            args |= args["action"] if isinstance(args.get("action"), dict) else {}
            name = item.get("name") or kind.removesuffix("_call")
            reply.add_hosted_call(name, args, item.get("results") or item.get("outputs"))
        else:
            reply.add_unread(f"an item of the type {kind}")


def parts_in(content: Any) -> list[JsonObject]:
    return [{"type": "output_text", "text": content}] if isinstance(content, str) else content or []


def usage(body: JsonObject) -> Usage:
    return usage_with_reasoning(body.get("usage"), "input_tokens", "output_tokens")


def is_at_cap(sent: JsonObject, body: JsonObject) -> bool:
    return has_reached(sent.get("max_output_tokens"), body.get("usage"), "output_tokens")


class Reader(ModelReader):
    def start(self) -> None:
        self._response: JsonObject | None = None
        self._items: list[JsonObject] = []
        self._heard = ""

    def take(self, event: Event) -> str:
        if event.text == DONE:
            return ""
        raise_if_error(event)
        kind = event.data["type"]
        if kind == "response.failed":
            raise ErrorEvent(event.data["response"].get("error") or kind)
        if kind == "response.output_item.done":
            self._items.append(event.data["item"])
        elif kind in ("response.completed", "response.incomplete"):
            self._response = {"status": kind.removeprefix("response.")} | event.data["response"]
            self._require_what_was_heard()
        elif kind == "response.output_text.delta":
            self._heard += event.data["delta"]
            return str(event.data["delta"])
        return ""

    def _require_what_was_heard(self) -> None:
        """A user sees the deltas, and checks see the final response."""
        messages = [item for item in self.body()["output"] if item["type"] == "message"]
        parts = [p for item in messages for p in parts_in(item.get("content"))]
        final = "".join(part.get("text") or "" for part in parts)
        if "".join(self._heard.split()) not in "".join(final.split()):
            raise BadStream("the stream's final response lacks text that its deltas had")

    def missing_ending(self) -> str | None:
        return None if self._response else "response.completed"

    def body(self) -> JsonObject:
        response = self._response or {}
        return response | {"output": response.get("output") or self._items}


# Viewing and editing a request.


def read_messages(body: JsonObject) -> Iterator[SentMessage]:
    items = body["input"]
    for item in [{"content": items}] if isinstance(items, str) else items:
        if item.get("type") == "function_call_output":
            yield tool_result(item.get("call_id"), None, text_of(item["output"]))
        elif item.get("type") == "function_call":
            call = call_made(item.get("call_id"), item["name"], item.get("arguments"))
            yield from said("assistant", "", [call])
        elif item.get("type", "message") == "message":
            yield from said(role_of(item), item.get("content"), [])


def add_system(body: JsonObject, text: str) -> None:
    body["instructions"] = text


def list_tools(functions: list[JsonObject], built_in: list[JsonObject]) -> list[Any]:
    return [{"type": "function", **each} for each in functions] + built_in


# Answering as a server.


def write_reply(reply: ServedReply) -> JsonObject:
    output: list[JsonObject] = []
    if reply.text:
        output.append({"type": "message", "role": "assistant", "content": parts_in(reply.text)})
    for call in reply.calls:
        named = {"call_id": call.id, "name": call.name, "arguments": as_text(call.args)}
        output.append({"type": "function_call", **named})
    reason = reply.reason(None, None, "max_output_tokens", "content_filter")
    return {
        "id": "mock",
        "object": "response",
        "model": reply.model,
        "status": "incomplete" if reason else "completed",
        "incomplete_details": reason and {"reason": reason},
        "output": output,
        **reply.figures("usage", "input_tokens", "output_tokens"),
    }


def write_stream(
    body: JsonObject, request: JsonObject, lengths: Sequence[int] = ()
) -> Iterator[tuple[str, Any]]:
    for number, (kind, fields) in enumerate(_events(body, lengths)):
        yield f"response.{kind}", {"type": f"response.{kind}", "sequence_number": number, **fields}


def _events(body: JsonObject, lengths: Sequence[int]) -> Iterator[tuple[str, JsonObject]]:
    output = [{"id": f"item_{n}", "status": "completed"} | i for n, i in enumerate(body["output"])]
    opened: JsonObject = {
        "status": "in_progress",
        "output": [],
        "usage": None,
        "incomplete_details": None,
    }
    yield "created", {"response": body | opened}
    for index, item in enumerate(output):
        where = {"item_id": item["id"], "output_index": index}
        is_message = item["type"] == "message"
        empty: JsonObject = {"content": []} if is_message else {"arguments": ""}
        yield "output_item.added", {"output_index": index, "item": item | empty}
        if is_message:
            yield from _text_events(item["content"][0], where | {"content_index": 0}, lengths)
        else:
            for text in parts_of(item["arguments"]):
                yield "function_call_arguments.delta", where | {"delta": text}
            whole = {"name": item["name"], "arguments": item["arguments"]}
            yield "function_call_arguments.done", where | whole
        yield "output_item.done", {"output_index": index, "item": item}
    yield body["status"], {"response": body | {"output": output}}


def _text_events(
    part: JsonObject, where: JsonObject, lengths: Sequence[int]
) -> Iterator[tuple[str, JsonObject]]:
    part = part | {"annotations": []}
    yield "content_part.added", where | {"part": part | {"text": ""}}
    for text in parts_of(part["text"], lengths):
        yield "output_text.delta", where | {"delta": text, "logprobs": []}
    yield "output_text.done", where | {"text": part["text"], "logprobs": []}
    yield "content_part.done", where | {"part": part}


def write_error(error: JsonObject) -> tuple[str, Any]:
    return "error", {"type": "error", "code": error["type"], "message": error["message"]}
