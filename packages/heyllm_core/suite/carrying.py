"""Which providers can be sent which media."""

from collections.abc import Mapping
from typing import Any

from heyllm_core.suite import endpoints

_NO_AUDIO = ("openai-responses", "anthropic")
_AUDIO_IN_CHAT = ("", "audio/wav", "audio/mpeg")


def why_not(provider: Mapping[str, Any], kind: str, media_type: str = "") -> str | None:
    """`kind` is image, pdf or audio. `media_type` is empty where it is not known yet."""
    spoken = provider.get("kind")
    if endpoints.is_endpoint(provider):
        if endpoints.names_sent(provider).isdisjoint(("files", "messages", "uiMessages")):
            return (
                f"its `body` has no place for the {kind}; add {{{{request.files}}}} or "
                "{{request.messages}}"
            )
    elif spoken == "command" or (kind == "audio" and spoken in _NO_AUDIO):
        return f"the kind {spoken} cannot carry `{kind}`; use another provider"
    elif spoken == "openai-compatible" and kind == "audio" and media_type not in _AUDIO_IN_CHAT:
        return f"the kind {spoken} carries only WAV and MP3, not {media_type}; convert it"
    return None
