"""Requests for embeddings, in OpenAI's format and in Google's."""

from collections.abc import Sequence
from typing import Any

from heyllm_core.model.chat import Settings
from heyllm_core.model.usage import Usage
from heyllm_core.model.values import JsonObject
from heyllm_core.wire import gemini, openai_chat
from heyllm_core.wire.shared import Payload


def build(settings: Settings, texts: Sequence[str], key: str | None) -> Payload:
    if settings["kind"] == "gemini":
        url, headers = gemini.address(settings, ":batchEmbedContents", key)
        model = f"models/{settings['model'].removeprefix('models/')}"
        requests = [{"model": model, "content": {"parts": [{"text": text}]}} for text in texts]
        return Payload(url, {"requests": requests}, headers)
    url, headers = openai_chat.address(settings, "/embeddings", key)
    return Payload(url, {"model": settings["model"], "input": list(texts)}, headers)


def vectors(settings: Settings, body: JsonObject) -> list[Any]:
    if settings["kind"] == "gemini":
        return [each["values"] for each in body["embeddings"]]
    in_order = sorted(body["data"], key=lambda each: each.get("index") or 0)
    return [each["embedding"] for each in in_order]


def usage(body: Any) -> Usage:
    """An embedding has no output tokens."""
    figures = (body.get("usage") or body.get("usageMetadata")) if isinstance(body, dict) else None
    names = ["prompt_tokens", "promptTokenCount", "inputTokens", "input_tokens"]
    tokens = Usage.of_call(figures, names, ()).input_tokens
    return Usage(tokens, 0, 1, int(not tokens))
