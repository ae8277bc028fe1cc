"""What the HTTP wire formats have in common."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from heyllm_core.model.chat import Message, Reply, Request, Settings
from heyllm_core.model.provider_error import ProviderError
from heyllm_core.model.status import Finish
from heyllm_core.model.usage import Usage
from heyllm_core.text.display import show
from heyllm_core.text.jsontext import as_text, is_number
from heyllm_core.wire.serving import ServedReply

# Compatible servers and gateways often pass on the word of the model behind them.
_COMMON_FINISHES = {
    **dict.fromkeys("stop eos eos_token end_turn stop_sequence tool_use".split(), Finish.STOP),
    **dict.fromkeys("length max_tokens max_output_tokens model_length".split(), Finish.LENGTH),
    **dict.fromkeys("content_filter refusal safety".split(), Finish.REFUSED),
}


@dataclass
class Payload:
    url: str
    body: dict[str, Any]
    headers: dict[str, str] = field(default_factory=dict)


class WireFormat(Protocol):
    """A module that speaks one format: first as a client, and then as a server."""

    NAME: str
    PATH_ENDING: str

    def build(self, settings: Settings, request: Request, key: str | None) -> Payload: ...

    def usage(self, body: dict[str, Any]) -> Usage: ...

    def parse(self, body: dict[str, Any], settings: Settings) -> Reply: ...

    def is_at_cap(self, sent: dict[str, Any], body: dict[str, Any]) -> bool: ...

    def read_messages(self, body: dict[str, Any]) -> Iterator[Message]: ...

    def write_reply(self, reply: ServedReply) -> dict[str, Any]: ...


def endpoint(base_url: str, path: str) -> str:
    """Add a path to a base URL that may carry a query."""
    base, mark, query = base_url.partition("?")
    return f"{base.rstrip('/')}{path}{mark}{query}"


def present(**fields: Any) -> dict[str, Any]:
    """The fields that have a value. Providers reject nulls and empty lists."""
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}


def finish_of(reason: Any, known: Mapping[str, Finish], settings: Settings) -> Finish:
    """An ending that we do not know is abnormal. Many compatible servers give none at all."""
    if reason is None:
        return Finish.STOP
    word = as_text(reason)
    mapped = settings.get("finishReasons", {}).get(word)
    finish = Finish(mapped) if mapped else known.get(word) or common_finish(word)
    if finish is None:
        fix = "if that is a normal ending, map it under the provider's `finishReasons`"
        raise ProviderError(f"the reply ended abnormally, with {show(reason)}; {fix}")
    return finish


def common_finish(reason: Any) -> Finish | None:
    return _COMMON_FINISHES.get(str(reason).lower())


def has_reached(cap: Any, figures: Any, *names: str) -> bool:
    """Whether the named token counts together use up the cap of a request."""
    return is_number(cap) and Usage.of_call(figures, (), names).output_tokens >= cap


def served(value: Any) -> str | None:
    return value if isinstance(value, str) and value else None
