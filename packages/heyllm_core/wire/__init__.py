"""The model formats, each in both directions. They do no I/O."""

import functools
import importlib
from typing import cast

from heyllm_core.wire.shared import WireFormat

BY_PROVIDER_KIND = {
    "openai-compatible": "openai_chat",
    "openai-responses": "openai_responses",
    "anthropic": "anthropic",
    "gemini": "gemini",
}


@functools.cache
def of_provider(kind: str) -> WireFormat:
    return cast(WireFormat, importlib.import_module(f"{__name__}.{BY_PROVIDER_KIND[kind]}"))


def kind_at(path: str) -> str | None:
    """The kind of provider that speaks the format of a request to this path."""
    path = path.partition("?")[0].replace(":streamGenerateContent", ":generateContent")
    return next((k for k in BY_PROVIDER_KIND if path.endswith(of_provider(k).PATH_ENDING)), None)


def at_path(path: str) -> WireFormat | None:
    return of_provider(kind) if (kind := kind_at(path)) else None
