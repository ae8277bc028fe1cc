"""Google's generateContent format."""

from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, urlsplit

from heyllm_core.model.chat import Attachment, Entry, Message, Reply, Request, Settings, ToolCall
from heyllm_core.model.provider_error import ProviderError
from heyllm_core.model.status import Finish
from heyllm_core.model.usage import Usage
from heyllm_core.text import reasoning
from heyllm_core.text.jsontext import as_text
from heyllm_core.wire.serving import ServedReply, role_of, text_of
from heyllm_core.wire.shared import Payload, endpoint, finish_of, has_reached, present, served

NAME = "gemini"
PATH_ENDING = ":generateContent"
STREAM_ENDING = ":streamGenerateContent"
BASE_URL = "https://generativelanguage.googleapis.com"
_REFUSALS = (
    "SAFETY RECITATION LANGUAGE BLOCKLIST PROHIBITED_CONTENT SPII ESCALATION MODEL_ARMOR "
    "IMAGE_SAFETY IMAGE_PROHIBITED_CONTENT IMAGE_RECITATION"
).split()
_FINISHES = {
    "STOP": Finish.STOP,
    **dict.fromkeys(("MAX_TOKENS", "CONTINUATION"), Finish.LENGTH),
    **dict.fromkeys(_REFUSALS, Finish.REFUSED),
}


def address(settings: Settings, action: str, key: str | None) -> tuple[str, dict[str, str]]:
    base = settings.get("baseUrl", BASE_URL)
    version = "" if urlsplit(base).path.strip("/") else f"/{settings.get('apiVersion', 'v1beta')}"
    model = quote(settings["model"].removeprefix("models/"), safe="")
    url = endpoint(base, f"{version}/models/{model}{action}")
    return url, {"x-goog-api-key": key} if key else {}


def build(settings: Settings, request: Request, key: str | None) -> Payload:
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
    url, headers = address(settings, STREAM_ENDING if settings.get("stream") else PATH_ENDING, key)
    if settings.get("stream"):
        url += f"{'&' if '?' in url else '?'}alt=sse"
    return Payload(url, body, headers)


def _schema(schema: Mapping[str, Any] | None, standard: str, native: str) -> dict[str, Any]:
    """Google's own dialect, with types such as OBJECT, has a field of its own."""
    return {native if str((schema or {}).get("type", "")).isupper() else standard: schema}


def _content(turn: Entry) -> dict[str, Any]:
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


def _part(part: str | Attachment) -> dict[str, Any]:
    if isinstance(part, str):
        return {"text": part}
    return {"inlineData": {"mimeType": part.media_type, "data": part.data}}


def usage(body: dict[str, Any]) -> Usage:
    return Usage.of_call(
        body.get("usageMetadata"),
        ["promptTokenCount", "toolUsePromptTokenCount"],
        ["candidatesTokenCount", "thoughtsTokenCount"],
    )


def is_at_cap(sent: dict[str, Any], body: dict[str, Any]) -> bool:
    cap = sent.get("generationConfig", {}).get("maxOutputTokens")
    return has_reached(cap, body.get("usageMetadata"), "candidatesTokenCount")


def parse(body: dict[str, Any], settings: Settings) -> Reply:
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
    return Reply(text, calls, finish, reason, model, parts, reasoning=thoughts)


def _require_an_account(reason: Any) -> None:
    if reason == "PUP_LIMITED_DISABLED":
        raise ProviderError(f"Google has limited or disabled this account ({reason})", status=403)


def read_messages(body: dict[str, Any]) -> Iterator[Message]:
    yield Message("system", text_of(body.get("systemInstruction", {}).get("parts")))
    for content in body["contents"]:
        for part in content["parts"]:
            if "functionResponse" in part:
                yield Message("tool", as_text(part["functionResponse"]["response"]))
        yield Message(role_of(content), text_of(content["parts"]))


def write_reply(reply: ServedReply) -> dict[str, Any]:
    parts: list[dict[str, Any]] = [{"text": reply.text}] if reply.text else []
    parts += [{"functionCall": {"name": call.name, "args": call.args}} for call in reply.calls]
    reason = reply.reason("STOP", "STOP", "MAX_TOKENS", "SAFETY")
    return {
        "modelVersion": reply.model,
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": reason}],
        **reply.figures("usageMetadata", "promptTokenCount", "candidatesTokenCount"),
    }
