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


def at_path(path: str) -> WireFormat | None:
    """The format of a request that was sent to this path."""
    path = path.replace(":streamGenerateContent", ":generateContent")
    formats = map(of_provider, BY_PROVIDER_KIND)
    return next((each for each in formats if path.endswith(each.PATH_ENDING)), None)
