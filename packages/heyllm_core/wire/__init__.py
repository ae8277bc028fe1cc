"""The formats in which models are asked and apps stream. They do no I/O."""

import functools
import importlib
from typing import cast

from heyllm_core.model.chat import Arrival
from heyllm_core.model.values import JsonObject
from heyllm_core.wire.contract import WireFormat
from heyllm_core.wire.streams import StreamReader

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
    path = path.partition("?")[0]
    return next((k for k in BY_PROVIDER_KIND if path.endswith(of_provider(k).PATH_ENDINGS)), None)


def at_path(path: str) -> WireFormat | None:
    return of_provider(kind) if (kind := kind_at(path)) else None


def reader_of(how: str | JsonObject, arrival: Arrival) -> StreamReader:
    """`how` is the value of `stream`, or a provider's kind."""
    name = {"openai": "openai-compatible"}.get(how, how) if isinstance(how, str) else "custom"
    is_a_models = name in BY_PROVIDER_KIND
    module = BY_PROVIDER_KIND[name] if is_a_models else f"app_streams.{name}"
    found = importlib.import_module(f"{__name__}.{module}")
    return cast(StreamReader, found.Reader(found if is_a_models else how, arrival))
