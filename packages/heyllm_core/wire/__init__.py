"""The formats in which models are asked and apps stream. They do no I/O."""

import functools
import importlib
import re
from typing import cast

from heyllm_core.model.chat import Arrival, Settings
from heyllm_core.model.values import JsonObject
from heyllm_core.suite.endpoints import is_claude_on_vertex
from heyllm_core.wire.contract import WireFormat
from heyllm_core.wire.streams import StreamReader

BY_PROVIDER_KIND = {
    "openai-compatible": "openai_chat",
    "openai-responses": "openai_responses",
    "anthropic": "anthropic",
    "gemini": "gemini",
    "bedrock": "bedrock",
    "vertex": "vertex",
    "ollama": "ollama",
}
# A cloud serves Claude in Anthropic's format, which counts as a kind of its own in an exchange.
FORMATS = BY_PROVIDER_KIND | {"vertex-claude": "vertex_claude", "bedrock-claude": "bedrock_claude"}


@functools.cache
def of_provider(kind: str) -> WireFormat:
    return cast(WireFormat, importlib.import_module(f"{__name__}.{FORMATS[kind]}"))


def kind_for(settings: Settings) -> str:
    """That of the format in which we ask this provider."""
    return "vertex-claude" if is_claude_on_vertex(settings) else str(settings["kind"])


def kind_at(path: str) -> str | None:
    """The kind of provider that speaks the format of a request to this path."""
    path = path.partition("?")[0]
    return next((kind for kind in FORMATS if re.search(of_provider(kind).PATH, path)), None)


def at_path(path: str) -> WireFormat | None:
    return of_provider(kind) if (kind := kind_at(path)) else None


def reader_of(how: str | JsonObject, arrival: Arrival) -> StreamReader:
    """`how` is the value of `stream`, or a provider's kind."""
    name = {"openai": "openai-compatible"}.get(how, how) if isinstance(how, str) else "custom"
    is_a_models = name in FORMATS
    module = FORMATS[name] if is_a_models else f"app_streams.{name}"
    found = importlib.import_module(f"{__name__}.{module}")
    return cast(StreamReader, found.Reader(found if is_a_models else how, arrival))
