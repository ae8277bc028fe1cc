"""Turns a whole reply, as `write_reply` makes it, into server-sent events."""

import importlib
from collections.abc import Iterator, Sequence
from typing import Any, Protocol, cast

from heyllm_core.model.values import JsonObject
from heyllm_core.text import jsontext
from heyllm_core.wire.shared import WireFormat

_MODULES = {"chat": "openai_chat", "responses": "openai_responses"}


class Writer(Protocol):
    def write(
        self, body: JsonObject, request: JsonObject, lengths: Sequence[int] = ()
    ) -> Iterator[tuple[str, Any]]:
        """`lengths` are those of the pieces in which the text is to come."""

    def write_error(self, error: JsonObject) -> tuple[str, Any]: ...


def is_wanted(path: str, request: JsonObject) -> bool:
    return request.get("stream") is True or ":streamGenerateContent" in path


def writer_of(spoken: WireFormat) -> Writer:
    name = _MODULES.get(spoken.NAME, spoken.NAME)
    return cast(Writer, importlib.import_module(f"{__package__}.{name}"))


def event_text(name: str, data: Any) -> str:
    head = f"event: {name}\n" if name else ""
    return f"{head}data: {jsontext.as_text(data)}\n\n"
