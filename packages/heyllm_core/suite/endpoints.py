"""What a provider's settings say about it: whether it is an endpoint, and what it can be sent."""

from collections.abc import Mapping
from typing import Any

from heyllm_core.suite.templates import PLACEHOLDER, strings

NAMES = ("message", "history", "messages", "session", "system", "files", "uiMessages")
DATA = "data."  # starts the name of a value from a case's `params.data`
CANNOT_SEE_CALLS = "this endpoint's tool calls cannot be seen; give it `toolCallsPath`, or a `tap`"
_USUAL_BODY = {"message": "{{request.message}}", "history": "{{request.history}}"}
_NO_AUDIO = ("openai-responses", "anthropic", "ollama")
_AUDIO_IN_CHAT = ("", "audio/wav", "audio/mpeg")


def is_endpoint(provider: Mapping[str, Any]) -> bool:
    return provider.get("kind") == "http"


def is_claude_on_vertex(provider: Mapping[str, Any]) -> bool:
    return provider.get("kind") == "vertex" and str(provider.get("model")).startswith("claude")


def is_relative(url: str) -> bool:
    return "://" not in url.partition("?")[0] and not url.startswith("{{")


def body_of(provider: Mapping[str, Any]) -> Any:
    is_get = str(provider.get("method")).upper() == "GET"
    return provider.get("body", None if is_get else _USUAL_BODY)


def names_sent(provider: Mapping[str, Any]) -> set[str]:
    """The NAME of each `{{request.NAME}}` in it."""
    sent = [provider.get("url"), provider.get("headers"), body_of(provider)]
    names = (name for _, text in strings(sent) for name in PLACEHOLDER.findall(text))
    return {name.removeprefix("request.") for name in names if name.startswith("request.")}


def data_sent(provider: Mapping[str, Any]) -> set[str]:
    """The keys that it takes from a case's `params.data`."""
    return {name.removeprefix(DATA) for name in names_sent(provider) if name.startswith(DATA)}


def shows_calls(provider: Mapping[str, Any]) -> bool:
    """Whether its replies can tell which tools the app called."""
    stream = provider.get("stream")
    return "toolCallsPath" in provider or (isinstance(stream, str) and stream != "text")


def has_own_server(holder: Mapping[str, Any]) -> bool:
    """Whether a layer, or an endpoint within it, has an app that we start."""
    return "app" in holder or "serve" in holder


def has_think_tags(provider: Mapping[str, Any], *, is_tapped: bool = False) -> bool:
    """Whether reasoning is split off. What an app answers is what its users get to see."""
    return bool(provider.get("thinkTags", not (is_tapped or is_endpoint(provider))))


def inputs_not_sent(provider: Mapping[str, Any]) -> tuple[str, ...]:
    """The keys of a case that never reach it."""
    system = () if "system" in names_sent(provider) else ("system",)
    params = () if data_sent(provider) else ("params",)
    return "tools", "toolResponses", *params, *system


def why_not(provider: Mapping[str, Any], kind: str, media_type: str = "") -> str | None:
    """`kind` is image, pdf or audio. `media_type` is empty where it is not known yet."""
    spoken = provider.get("kind")
    if is_endpoint(provider):
        if names_sent(provider).isdisjoint(("files", "messages", "uiMessages")):
            return (
                f"its `body` has no place for the {kind}; add {{{{request.files}}}} or "
                "{{request.messages}}"
            )
    elif spoken == "command" or (kind == "audio" and spoken in _NO_AUDIO):
        return f"the kind {spoken} cannot carry `{kind}`; use another provider"
    elif (kind, spoken) == ("pdf", "ollama") or (kind == "audio" and is_claude_on_vertex(provider)):
        return f"this model of the kind {spoken} cannot be sent `{kind}`; use another provider"
    elif spoken == "openai-compatible" and kind == "audio" and media_type not in _AUDIO_IN_CHAT:
        return f"the kind {spoken} carries only WAV and MP3, not {media_type}; convert it"
    return None
