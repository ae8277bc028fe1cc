"""OpenAI's Responses format."""

from collections.abc import Iterator
from typing import Any

from heyllm_core.model.chat import Attachment, Entry, Message, Reply, Request, Settings, ToolCall
from heyllm_core.model.status import Finish
from heyllm_core.model.usage import Usage
from heyllm_core.text import reasoning
from heyllm_core.text.jsontext import as_text
from heyllm_core.wire.openai_chat import address, schema_format, usage_with_reasoning
from heyllm_core.wire.serving import ServedReply, role_of, text_of
from heyllm_core.wire.shared import Payload, finish_of, has_reached, present, served

NAME = "responses"
PATH_ENDING = "/responses"
_FINISHES = {
    "completed": Finish.STOP,
    "max_output_tokens": Finish.LENGTH,
    "content_filter": Finish.REFUSED,
}
_NO_PARAMETERS = {"type": "object", "properties": {}}


def build(settings: Settings, request: Request, key: str | None) -> Payload:
    url, headers = address(settings, "/responses", key)
    text_format: dict[str, Any] | None = {"type": "json_object"} if request.json else None
    if request.schema:
        text_format = {"type": "json_schema", **schema_format(request.schema)}
    turns = list(request.turns)
    said = (turn.content for turn in turns if isinstance(turn, Message))
    if request.json and not request.schema and not any("json" in text.lower() for text in said):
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
    return Payload(url, body, headers)


def _items(turn: Entry) -> Iterator[dict[str, Any]]:
    if isinstance(turn, Message):
        content = [_input(part) for part in turn.parts] or turn.content
        yield {"type": "message", "role": turn.role, "content": content}
    elif isinstance(turn, Reply):
        yield from turn.raw
    else:
        for call, result in turn.results:
            yield {"type": "function_call_output", "call_id": call.id, "output": as_text(result)}


def _input(part: str | Attachment) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    if part.kind == "image":
        return {"type": "input_image", "image_url": part.url, "detail": "auto"}
    return {"type": "input_file", "filename": part.name, "file_data": part.url}


def usage(body: dict[str, Any]) -> Usage:
    return usage_with_reasoning(body.get("usage"), "input_tokens", "output_tokens")


def is_at_cap(sent: dict[str, Any], body: dict[str, Any]) -> bool:
    return has_reached(sent.get("max_output_tokens"), body.get("usage"), "output_tokens")


def parse(body: dict[str, Any], settings: Settings) -> Reply:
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
    return Reply(text, calls, finish, reason, model, body["output"], reasoning=thought)


def parts_in(content: Any) -> list[dict[str, Any]]:
    return [{"type": "output_text", "text": content}] if isinstance(content, str) else content or []


def read_messages(body: dict[str, Any]) -> Iterator[Message]:
    yield Message("system", text_of(body.get("instructions")))
    items = body["input"]
    for item in [{"content": items}] if isinstance(items, str) else items:
        if item.get("type") == "function_call_output":
            yield Message("tool", text_of(item["output"]))
        else:
            yield Message(role_of(item), text_of(item.get("content")))


def write_reply(reply: ServedReply) -> dict[str, Any]:
    output: list[dict[str, Any]] = []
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
