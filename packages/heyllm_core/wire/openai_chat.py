"""OpenAI's Chat Completions format, which most self-hosted servers and gateways speak too."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote, urlsplit

from heyllm_core.model.calls import SentMessage
from heyllm_core.model.chat import Attachment, Entry, Message, Reply, Request, Settings, ToolCall
from heyllm_core.model.provider_error import ProviderError
from heyllm_core.model.status import Finish
from heyllm_core.model.usage import Usage
from heyllm_core.model.values import JsonObject
from heyllm_core.text import jsontext, reasoning
from heyllm_core.text.display import show
from heyllm_core.text.jsontext import as_text
from heyllm_core.wire import framing
from heyllm_core.wire.contract import (
    SECOND_CHOICE,
    Payload,
    ServedReply,
    Vendor,
    endpoint,
    finish_of,
    has_reached,
    present,
    served,
)
from heyllm_core.wire.schemas import fits_strict_mode
from heyllm_core.wire.streams import (
    DONE,
    ErrorEvent,
    Event,
    ModelReader,
    first_of,
    others_among,
    parts_of,
    raise_if_error,
)
from heyllm_core.wire.views import call_made, role_of, said, text_of, tool_result

NAME = "chat"
PATH = "/chat/completions$"
STREAM_TYPE = framing.SSE
TOOLS_WITHIN = ""
VENDOR = Vendor(
    "openai",
    "https://api.openai.com/v1",
    dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE", "OLLAMA_BASE_URL"), "/v1"),
    "OPENAI_API_KEY",
    kin="ollama",
)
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
_JOINED = ("content", "refusal", "reasoning", "reasoning_content", "arguments", "text", "summary")
_OF_THE_WHOLE = ("model", "usage", "citations", "search_results")


# Asking a provider.


def url(settings: Settings, path: str) -> str:
    if (version := settings.get("apiVersion")) and "api-version=" not in path:
        path += f"{'&' if '?' in path else '?'}api-version={quote(version)}"
    return endpoint(settings.get("baseUrl", VENDOR.base_url), path)


def key_headers(url: str, key: str) -> dict[str, str]:
    # Azure takes a key as `api-key`, and an Entra token as a bearer. We cannot tell which this is.
    is_azure = "/deployments/" in url or "api-version=" in url
    return {"authorization": f"Bearer {key}", **({"api-key": key} if is_azure else {})}


def build(settings: Settings, request: Request) -> Payload:
    system = [{"role": "system", "content": request.system}] if request.system else []
    response_format: JsonObject | None = {"type": "json_object"} if request.json else None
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
        body[settings.get("maxTokensParam") or _cap_field(url(settings, ""))] = request.max_tokens
    if settings.get("stream"):
        body |= {"stream": True, "stream_options": {"include_usage": True}}
    return Payload("/chat/completions", body)


def schema_format(schema: Mapping[str, Any]) -> JsonObject:
    return {"name": "response", "schema": schema, "strict": fits_strict_mode(schema)}


def _cap_field(url: str) -> str:
    """OpenAI's reasoning models reject `max_tokens`, and some other servers know nothing else."""
    first_party = (urlsplit(url).hostname or "").endswith((".openai.com", ".azure.com"))
    return "max_completion_tokens" if first_party else "max_tokens"


def _messages(turn: Entry) -> Iterator[JsonObject]:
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


def content_of(message: Message) -> str | list[JsonObject]:
    """Functions and endpoints get their media in this form too."""
    return [_part(part) for part in message.parts] or message.content


def _part(part: str | Attachment) -> JsonObject:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if part.kind == "image":
        return {"type": "image_url", "image_url": {"url": part.url}}
    if part.kind == "pdf":
        return {"type": "file", "file": {"filename": part.name, "file_data": part.url}}
    sound = {"data": part.data, "format": part.media_type.partition("/")[2].replace("mpeg", "mp3")}
    return {"type": "input_audio", "input_audio": sound}


def build_embedding(settings: Settings, texts: Sequence[str]) -> Payload:
    return Payload("/embeddings", {"model": settings["model"], "input": list(texts)})


# Reading its reply, whole or streamed.


def parse(body: JsonObject, settings: Settings) -> Reply:
    choice = body["choices"][0]
    if choice.get("error"):
        raise ProviderError(f"the reply holds an error: {show(choice['error'], 300)}")
    reason = choice.get("finish_reason") or None
    finish = finish_of(reason, _FINISHES, settings)
    message = (choice.get("message") or {}) if finish is Finish.REFUSED else choice["message"]
    text = text_in(message.get("content") or (message.get("audio") or {}).get("transcript"))
    if message.get("refusal"):
        finish, text = Finish.REFUSED, text or text_in(message["refusal"])
    if listed := message.get("tool_calls"):  # A result can be sent back only under an id.
        listed = [call | {"id": call.get("id") or f"call_{n}"} for n, call in enumerate(listed)]
        message = message | {"tool_calls": listed}
    calls = [
        ToolCall.parse(call["id"], call["function"].get("name"), call["function"].get("arguments"))
        for call in listed or ()
    ]
    if not calls and (legacy := message.get("function_call")):
        calls.append(ToolCall.parse(None, legacy.get("name"), legacy.get("arguments")))
    model = served(body.get("model"))
    reply = Reply(text, calls, finish, reason, model, message, reasoning=_reasoning(message))
    _add_the_rest(reply, body)
    return reply


def _add_the_rest(reply: Reply, body: JsonObject) -> None:
    """The tools that the provider ran itself. All that is not known to be harmless is unread."""
    first, *others = body["choices"]
    if others:
        reply.add_unread(SECOND_CHOICE)
    message = first.get("message") or {}
    cited = any(each.get("type") == "url_citation" for each in message.get("annotations") or ())
    if cited or body.get("citations") or body.get("search_results"):
        reply.add_hosted_call("web_search", {})
    for key in (key for key in message if "tool" in key and key != "tool_calls" and message[key]):
        reply.add_unread(f"the field {key}")
    for part in message["content"] if isinstance(message.get("content"), list) else ():
        if part.get("type", "text") not in ("text", "thinking", "image_url"):
            reply.add_unread(f"a part of the type {part['type']}")


def _reasoning(message: JsonObject) -> str:
    parts = message["content"] if isinstance(message.get("content"), list) else ()
    in_parts = [text_in(part.get("thinking")) for part in parts if part.get("type") == "thinking"]
    return reasoning.joined(message.get("reasoning_content") or message.get("reasoning"), *in_parts)


def text_in(content: Any) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list):
        raise TypeError("content is neither text nor a list of parts")
    return "".join(part["text"] for part in content if part.get("type", "text") == "text")


def usage(body: JsonObject) -> Usage:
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


def is_at_cap(sent: JsonObject, body: JsonObject) -> bool:
    cap = sent.get("max_completion_tokens") or sent.get("max_tokens")
    return has_reached(cap, body.get("usage"), "completion_tokens")


def vectors(body: JsonObject) -> list[Any]:
    in_order = sorted(body["data"], key=lambda each: each.get("index") or 0)
    return [each["embedding"] for each in in_order]


class Reader(ModelReader):
    def start(self) -> None:
        self._top: JsonObject = {}
        self._message: JsonObject = {"role": "assistant"}
        self._reason: Any = None
        self._others: list[JsonObject] = []
        self._is_done = False

    def take(self, event: Event) -> str:
        if event.text.strip() == DONE:
            self._is_done = True
            return ""
        raise_if_error(event)
        if event.name == "ping":
            return ""
        chunk = event.data
        self._top |= {key: chunk[key] for key in _OF_THE_WHOLE if chunk.get(key)}
        if "choices" not in chunk and "usage" not in chunk:
            raise KeyError("choices")
        choice = first_of(chunk.get("choices"))
        self._others = self._others or others_among(chunk.get("choices"))
        if choice.get("error"):
            raise ErrorEvent(choice["error"])
        self._reason = choice.get("finish_reason") or self._reason
        return self._add(dict(choice.get("delta") or {}))

    def _add(self, delta: JsonObject) -> str:
        if isinstance(delta.get("content"), list):
            thoughts = [p.get("thinking") for p in delta["content"] if p.get("type") == "thinking"]
            delta["content"] = text_in(delta["content"])
            delta["reasoning"] = "".join(map(text_in, thoughts))
        for piece in delta.pop("tool_calls", None) or ():
            call = _call_for(piece, self._message.setdefault("tool_calls", []))
            _merge(call, piece | {"id": call.get("id") or piece.get("id")})
        for piece in delta.pop("reasoning_details", None) or ():
            _merge(_detail_for(piece, self._message.setdefault("reasoning_details", [])), piece)
        _merge(self._message, delta)
        return str(delta.get("content") or delta.get("refusal") or "")

    def missing_ending(self) -> str | None:
        if not self._reason:
            return "a finish_reason"
        return None if self._is_done else f"data: {DONE}"

    def body(self) -> JsonObject:
        message = dict(self._message)
        if "tool_calls" in message:  # An index belongs to a delta, and is not sent back.
            calls = message["tool_calls"]
            message["tool_calls"] = [{k: v for k, v in c.items() if k != "index"} for c in calls]
        first = {"message": message, "finish_reason": self._reason}
        return self._top | {"choices": [first, *self._others]}


def _call_for(piece: JsonObject, calls: list[JsonObject]) -> JsonObject:
    """The call that a piece belongs to, which may be a new one."""
    index, function = piece.get("index"), piece.get("function") or {}
    at_its_index = [call for call in calls if index is None or call.get("index", index) == index]
    with_its_id = [call for call in at_its_index if "id" in call and call["id"] == piece.get("id")]
    last = next(reversed(with_its_id or at_its_index), None)
    has_new_id = bool(piece.get("id") and last and last.get("id") and not with_its_id)
    if last is not None and not _opens_a_call(function, last.get("function", {}), has_new_id):
        return last
    calls.append({})
    if last and not function.get("name"):  # Its name came in the piece before.
        calls[-1]["function"] = {"name": last["function"].get("name", "")}
    return calls[-1]


def _opens_a_call(function: JsonObject, so_far: JsonObject, has_new_id: bool) -> bool:
    """Some servers give all calls one index and one id, and others give each piece a new id."""
    name, arguments = function.get("name"), so_far.get("arguments") or ""
    has_new_name = bool(name) and name != so_far.get("name")
    if _is_complete(arguments):
        has_new_arguments = as_text(function.get("arguments") or "").lstrip().startswith("{")
        return has_new_name or has_new_arguments or (has_new_id and bool(name))
    return has_new_id and bool(name) and (has_new_name or not arguments)


def _is_complete(arguments: Any) -> bool:
    if not isinstance(arguments, str):
        return True
    return arguments.rstrip().endswith("}") and isinstance(jsontext.loads_or(arguments, None), dict)


def _detail_for(piece: JsonObject, entries: list[JsonObject]) -> JsonObject:
    for entry in reversed(entries):
        if all(
            piece.get(key) in (None, "") or entry.get(key, piece[key]) == piece[key]
            for key in ("index", "id", "type")
        ):
            return entry
    entries.append({})
    return entries[-1]


def _merge(whole: JsonObject, piece: JsonObject) -> None:
    for key, value in piece.items():
        if isinstance(value, dict):
            _merge(whole.setdefault(key, {}), value)
        elif key in _JOINED and value is not None:
            whole[key] = whole.get(key, "") + value
        elif key == "name" and value and not value.startswith(whole.get(key, "")):
            whole[key] += value  # Some servers send a name in pieces, and others repeat it whole.
        elif value not in (None, "") and (value != [] or key not in whole):
            whole[key] = value


# Viewing and editing a request.


def read_messages(body: JsonObject) -> Iterator[SentMessage]:
    for message in body["messages"]:
        if role_of(message) == "tool":
            content = text_of(message.get("content"))
            yield tool_result(message.get("tool_call_id"), message.get("name"), content)
            continue
        calls = [
            call_made(call.get("id"), call["function"]["name"], call["function"].get("arguments"))
            for call in message.get("tool_calls") or ()
        ]
        yield from said(role_of(message), message.get("content"), calls)


def add_system(body: JsonObject, text: str) -> None:
    body["messages"].insert(0, {"role": "system", "content": text})


def list_tools(functions: list[JsonObject], built_in: list[JsonObject]) -> list[Any]:
    return [{"type": "function", "function": each} for each in functions] + built_in


# Answering as a server.


def write_reply(reply: ServedReply) -> JsonObject:
    content = reply.text or (None if reply.calls else "")
    message: JsonObject = {"role": "assistant", "content": content}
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


def write_stream(
    body: JsonObject, request: JsonObject, lengths: Sequence[int] = ()
) -> Iterator[tuple[str, Any]]:
    head = {key: body[key] for key in ("id", "created", "model")}
    head["object"] = "chat.completion.chunk"

    def chunk(delta: JsonObject, reason: str | None = None) -> tuple[str, Any]:
        return "", head | {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

    (choice,) = body["choices"]
    yield chunk({"role": "assistant"})
    for text in parts_of(choice["message"]["content"] or "", lengths):
        yield chunk({"content": text})
    for index, call in enumerate(choice["message"].get("tool_calls", ())):
        opening = call | {"index": index, "function": call["function"] | {"arguments": ""}}
        yield chunk({"tool_calls": [opening]})
        for text in parts_of(call["function"]["arguments"]):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": text}}]})
    yield chunk({}, choice["finish_reason"])
    if "usage" in body and (request.get("stream_options") or {}).get("include_usage"):
        yield "", head | {"choices": [], "usage": body["usage"]}
    yield "", DONE


def write_error(error: JsonObject) -> tuple[str, Any]:
    return "", {"error": error}
