"""Google's generateContent format."""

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
from heyllm_core.wire.streams import (
    DONE,
    Event,
    ModelReader,
    first_of,
    others_among,
    parts_of,
    raise_if_error,
)
from heyllm_core.wire.views import call_made, role_of, said, tool_result

NAME = "gemini"
PATH = "^(?!.*/(locations|publishers)/).*:(generateContent|streamGenerateContent)$"  # not Vertex's
STREAM_TYPE = framing.SSE
TOOLS_WITHIN = ""
VENDOR = Vendor(
    "gemini",
    "https://generativelanguage.googleapis.com",
    {"GOOGLE_GEMINI_BASE_URL": "", "GEMINI_API_BASE": "/v1beta"},
    "GEMINI_API_KEY",
    sign="x-goog-api-key|/models/.+:",
)
_REFUSALS = (
    "SAFETY RECITATION LANGUAGE BLOCKLIST PROHIBITED_CONTENT SPII ESCALATION MODEL_ARMOR "
    "IMAGE_SAFETY IMAGE_PROHIBITED_CONTENT IMAGE_RECITATION"
).split()
_FINISHES = {
    "STOP": Finish.STOP,
    **dict.fromkeys(("MAX_TOKENS", "CONTINUATION"), Finish.LENGTH),
    **dict.fromkeys(_REFUSALS, Finish.REFUSED),
}
_PLAIN_PARTS = frozenset(
    "text thought thoughtSignature functionCall inlineData fileData codeExecutionResult".split()
)
_OF_THE_WHOLE = ("modelVersion", "usageMetadata", "promptFeedback")
_OF_TOOLS = ("groundingMetadata", "urlContextMetadata")


# Asking a provider.


def url(settings: Settings, path: str) -> str:
    base = settings.get("baseUrl", VENDOR.base_url)
    version = "" if urlsplit(base).path.strip("/") else f"/{settings.get('apiVersion', 'v1beta')}"
    return endpoint(base, version + path)


def key_headers(url: str, key: str) -> dict[str, str]:
    return {"x-goog-api-key": key}


def path_to(settings: Settings, action: str) -> str:
    return f"/models/{quote(settings['model'].removeprefix('models/'), safe='')}:{action}"


def build(settings: Settings, request: Request) -> Payload:
    system, turns = request.split_system()
    config = present(
        temperature=request.temperature,
        maxOutputTokens=request.max_tokens,
        responseMimeType="application/json" if request.json or request.schema else None,
        **_schema(request.schema, "responseJsonSchema", "responseSchema"),
    )
    declarations = [
        present(
            name=tool["name"],
            description=tool.get("description"),
            **_schema(tool.get("parameters"), "parametersJsonSchema", "parameters"),
        )
        for tool in request.tools
    ]
    body = present(
        systemInstruction={"parts": [{"text": system}]} if system else None,
        contents=[content for content in map(_content, turns) if content["parts"]],
        tools=[{"functionDeclarations": declarations}] if declarations else None,
        generationConfig={**settings.get("generationConfig", {}), **config},
    )
    action = "streamGenerateContent?alt=sse" if settings.get("stream") else "generateContent"
    return Payload(path_to(settings, action), body)


def _schema(schema: Mapping[str, Any] | None, standard: str, native: str) -> JsonObject:
    """Google's own dialect, with types such as OBJECT, has a field of its own."""
    return {native if str((schema or {}).get("type", "")).isupper() else standard: schema}


def _content(turn: Entry) -> JsonObject:
    if isinstance(turn, Message):
        role = "model" if turn.role == "assistant" else "user"
        return {"role": role, "parts": [_part(part) for part in turn.parts or [turn.content]]}
    if isinstance(turn, Reply):
        return {"role": "model", "parts": turn.raw}
    parts = [
        {
            "functionResponse": present(id=call.id, name=call.name)
            | {"response": result if isinstance(result, dict) else {"result": result}}
        }
        for call, result in turn.results
    ]
    return {"role": "user", "parts": parts}


def _part(part: str | Attachment) -> JsonObject:
    if isinstance(part, str):
        return {"text": part}
    return {"inlineData": {"mimeType": part.media_type, "data": part.data}}


def build_embedding(settings: Settings, texts: Sequence[str]) -> Payload:
    model = f"models/{settings['model'].removeprefix('models/')}"
    requests = [{"model": model, "content": {"parts": [{"text": text}]}} for text in texts]
    return Payload(path_to(settings, "batchEmbedContents"), {"requests": requests})


# Reading its reply, whole or streamed.


def parse(body: JsonObject, settings: Settings) -> Reply:
    model = served(body.get("modelVersion"))
    if not body.get("candidates"):
        if blocked := (body.get("promptFeedback") or {}).get("blockReason"):
            _require_an_account(blocked)
            return Reply("", (), Finish.REFUSED, blocked, model, [])
        raise ProviderError("the reply holds no candidates")
    candidate = body["candidates"][0]
    reason = candidate.get("finishReason")
    _require_an_account(reason)
    finish = finish_of(reason, _FINISHES, settings)
    parts = (candidate.get("content") or {}).get("parts") or []
    text = "".join(part.get("text") or "" for part in parts if not part.get("thought"))
    calls = [
        ToolCall.parse(call.get("id"), call.get("name"), call.get("args"))
        for part in parts
        if (call := part.get("functionCall"))
    ]
    thoughts = reasoning.joined(*(part.get("text") for part in parts if part.get("thought")))
    reply = Reply(text, calls, finish, reason, model, parts, reasoning=thoughts)
    _add_the_rest(reply, body)
    return reply


def _add_the_rest(reply: Reply, body: JsonObject) -> None:
    """The tools that the provider ran itself. All that is not known to be harmless is unread."""
    first, *others = body["candidates"]
    if others:
        reply.add_unread(SECOND_CHOICE)
    grounding = first.get("groundingMetadata") or {}
    queries = grounding.get("webSearchQueries") or grounding.get("imageSearchQueries")
    if queries:
        reply.add_hosted_call("google_search", {"queries": queries})
    if pages := (first.get("urlContextMetadata") or {}).get("urlMetadata"):
        reply.add_hosted_call("url_context", {"urls": [page.get("retrievedUrl") for page in pages]})
    sources = {key for chunk in grounding.get("groundingChunks") or () for key in chunk}
    if grounding.get("retrievalQueries") or sources - ({"web"} if queries or pages else set()):
        reply.add_unread("sources that one of Google's tools found")
    for part in (first.get("content") or {}).get("parts") or ():
        for key in (key for key in part if key not in _PLAIN_PARTS and part[key]):
            if key == "executableCode":
                reply.add_hosted_call("code_execution", part[key])
            elif not key.endswith("Metadata"):
                reply.add_unread(f"a part with {key}")


def _require_an_account(reason: Any) -> None:
    if reason == "PUP_LIMITED_DISABLED":
        raise ProviderError(f"Google has limited or disabled this account ({reason})", status=403)


def usage(body: JsonObject) -> Usage:
    return Usage.of_call(
        body.get("usageMetadata"),
        ["promptTokenCount", "toolUsePromptTokenCount"],
        ["candidatesTokenCount", "thoughtsTokenCount"],
    )


def is_at_cap(sent: JsonObject, body: JsonObject) -> bool:
    cap = sent.get("generationConfig", {}).get("maxOutputTokens")
    return has_reached(cap, body.get("usageMetadata"), "candidatesTokenCount")


def vectors(body: JsonObject) -> list[Any]:
    return [each["values"] for each in body["embeddings"]]


class Reader(ModelReader):
    def start(self) -> None:
        self._top: JsonObject = {}
        self._parts: list[JsonObject] = []
        self._of_tools: JsonObject = {}
        self._others: list[JsonObject] = []
        self._reason: Any = None

    def take(self, event: Event) -> str:
        raise_if_error(event)
        if event.text == DONE:
            return ""
        if event.data.keys().isdisjoint(["candidates", *_OF_THE_WHOLE]):
            raise KeyError("candidates")
        self._top |= {key: event.data[key] for key in _OF_THE_WHOLE if event.data.get(key)}
        candidate = first_of(event.data.get("candidates"))
        self._others = self._others or others_among(event.data.get("candidates"))
        for key in (key for key in _OF_TOOLS if candidate.get(key)):
            self._of_tools[key] = self._of_tools.get(key, {}) | candidate[key]
        parts = (candidate.get("content") or {}).get("parts") or []
        text = "".join(part.get("text") or "" for part in parts if not part.get("thought"))
        # Text after an ending shows that it was none.
        self._reason = candidate.get("finishReason") or (None if text else self._reason)
        for part in parts:
            self._add(part)
        return text

    def _add(self, part: JsonObject) -> None:
        """A signature closes its part, and may come with no text."""
        last = self._parts[-1] if self._parts else {}
        is_open = "text" in last and "thoughtSignature" not in last
        if is_open and "text" in part and bool(last.get("thought")) == bool(part.get("thought")):
            last |= part | {"text": last["text"] + part["text"]}
        elif part != {"text": ""}:
            self._parts.append(dict(part))

    def missing_ending(self) -> str | None:
        is_blocked = self._top.get("promptFeedback", {}).get("blockReason")
        return self.missing_framing() if self._reason or is_blocked else "a finishReason"

    def body(self) -> JsonObject:
        candidate = {"content": {"parts": self._parts}, "finishReason": self._reason}
        candidates = [candidate | self._of_tools, *self._others]
        return self._top | ({"candidates": candidates} if self._reason else {})


# Viewing and editing a request.


def read_messages(body: JsonObject) -> Iterator[SentMessage]:
    for content in body["contents"]:
        parts = content["parts"]
        for answer in (part["functionResponse"] for part in parts if "functionResponse" in part):
            yield tool_result(
                answer.get("id"), answer["name"], jsontext.as_text(answer["response"])
            )
        made = (part["functionCall"] for part in parts if "functionCall" in part)
        calls = [call_made(call.get("id"), call["name"], call.get("args")) for call in made]
        yield from said(role_of(content), parts, calls)


def add_system(body: JsonObject, text: str) -> None:
    body["systemInstruction"] = {"parts": [{"text": text}]}


def list_tools(functions: list[JsonObject], built_in: list[JsonObject]) -> list[Any]:
    return ([{"functionDeclarations": functions}] if functions else []) + built_in


# Answering as a server.


def write_reply(reply: ServedReply) -> JsonObject:
    parts: list[JsonObject] = [{"text": reply.text}] if reply.text else []
    parts += [{"functionCall": {"name": call.name, "args": call.args}} for call in reply.calls]
    reason = reply.reason("STOP", "STOP", "MAX_TOKENS", "SAFETY")
    return {
        "modelVersion": reply.model,
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": reason}],
        **reply.figures("usageMetadata", "promptTokenCount", "candidatesTokenCount"),
    }


def write_stream(
    body: JsonObject, request: JsonObject, lengths: Sequence[int] = ()
) -> Iterator[tuple[str, Any]]:
    (candidate,) = body["candidates"]
    parts = []
    for part in candidate["content"]["parts"]:
        if "text" in part:
            parts += [{"text": text} for text in parts_of(part["text"], lengths)]
        else:
            parts.append(part)
    for part in parts[:-1]:
        content = {"role": "model", "parts": [part]}
        yield "", {"modelVersion": body["modelVersion"], "candidates": [{"content": content}]}
    last = candidate | {"content": {"role": "model", "parts": parts[-1:]}}
    yield "", body | {"candidates": [last]}


def write_error(error: JsonObject) -> tuple[str, Any]:
    return "", {"error": {"code": 500, "status": "INTERNAL", "message": error["message"]}}
