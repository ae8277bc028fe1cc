"""What a wire format has to provide, and the small pieces that all formats are built from.

A format is one module that does no I/O. `tests/core/test_wire_contract.py` holds each to this.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from heyllm_core.model.calls import SentMessage
from heyllm_core.model.chat import Reply, Request, Settings, ToolCall
from heyllm_core.model.provider_error import ProviderError
from heyllm_core.model.status import Finish
from heyllm_core.model.usage import Usage
from heyllm_core.model.values import JsonObject
from heyllm_core.text.display import show
from heyllm_core.text.jsontext import as_text, is_number

SECOND_CHOICE = "a second choice"
_JSON_ONLY = "Answer with one JSON value only, without a code fence or any other text."
# Compatible servers and gateways often pass on the word of the model behind them.
_COMMON_FINISHES = {
    **dict.fromkeys("stop eos eos_token end_turn stop_sequence tool_use".split(), Finish.STOP),
    **dict.fromkeys("length max_tokens max_output_tokens model_length".split(), Finish.LENGTH),
    **dict.fromkeys("content_filter refusal safety".split(), Finish.REFUSED),
}


class Vendor(NamedTuple):
    """How the SDKs that speak a format find their server. Formats may share one."""

    name: str
    base_url: str  # empty if it depends on the region
    url_variables: Mapping[str, str]  # each with the path that follows the server's address
    key_variable: str
    sign: str = ""  # a pattern for the path or a header's name in any other request of its SDKs
    kin: str = ""  # the vendor whose providers get its requests if none of its own is tapped
    # Its variables are set only if it is tapped, since they would reroute an app's other calls.
    is_rare: bool = False


class Payload(NamedTuple):
    path: str  # without the API's version
    body: JsonObject
    headers: Mapping[str, str] = {}


class ServedReply(NamedTuple):
    text: str
    calls: Sequence[ToolCall]
    finish: Finish
    model: str
    usage: Usage | None

    def reason(self, stop: Any, tool_call: Any, length: Any, refused: Any) -> Any:
        """A format's own word for how it ended."""
        if self.finish is Finish.STOP:
            return tool_call if self.calls else stop
        return length if self.finish is Finish.LENGTH else refused

    def figures(self, field: str, inputs: str, outputs: str, total: str = "") -> JsonObject:
        """Its usage under a format's own names, or nothing if it has none."""
        if self.usage is None:
            return {}
        figures = {inputs: self.usage.input_tokens, outputs: self.usage.output_tokens}
        return {field: figures | ({total: self.usage.tokens} if total else {})}


class WireFormat(Protocol):
    NAME: str
    PATH: str  # a pattern for the paths of its requests
    STREAM_TYPE: str  # one of those in `framing`
    TOOLS_WITHIN: str  # the field of a request that holds `tools`, if they are not at the top
    VENDOR: Vendor

    # Asking a provider.

    def build(self, settings: Settings, request: Request) -> Payload: ...

    def build_embedding(self, settings: Settings, texts: Sequence[str]) -> Payload: ...

    def url(self, settings: Settings, path: str) -> str: ...

    def key_headers(self, url: str, key: str) -> dict[str, str]: ...

    # Reading its reply. The module also has a `Reader`, which joins a stream into such a body.

    def parse(self, body: JsonObject, settings: Settings) -> Reply: ...

    def usage(self, body: JsonObject) -> Usage: ...

    def is_at_cap(self, sent: JsonObject, body: JsonObject) -> bool:
        """Whether the reply used all the tokens that the request allowed."""

    def vectors(self, body: JsonObject) -> list[Any]: ...

    # Viewing and editing a request.

    def read_messages(self, body: JsonObject) -> Iterator[SentMessage]: ...

    def add_system(self, body: JsonObject, text: str) -> None:
        """Give a system prompt to a request that has none."""

    def list_tools(self, functions: list[JsonObject], built_in: list[JsonObject]) -> list[Any]:
        """The value of `tools`. Each function has `name`, and may have a schema."""

    # Answering as a server.

    def write_reply(self, reply: ServedReply) -> JsonObject: ...

    def write_stream(
        self, body: JsonObject, request: JsonObject, lengths: Sequence[int] = ()
    ) -> Iterator[tuple[str, Any]]:
        """The name and data of each event. `lengths` are those of the pieces of its text."""

    def write_error(self, error: JsonObject) -> tuple[str, Any]: ...


def endpoint(base_url: str, path: str) -> str:
    """Add a path to a base URL. Either may carry a query."""
    (base, _, own), (path, _, more) = base_url.partition("?"), path.partition("?")
    query = "&".join(filter(None, [own, more]))
    return f"{base.rstrip('/')}{path}{'?' if query else ''}{query}"


def region_of(settings: Settings) -> str:
    """It becomes a part of a host's name, and may have come from a variable."""
    region = str(settings.get("region", ""))
    if not re.fullmatch(r"[a-z0-9-]+", region):
        raise ProviderError(f"`region` must be the name of one, but is {show(region)}")
    return region


def system_asking_for_json(request: Request) -> str:
    """The system prompt, for a format that has no JSON mode without a schema."""
    system = request.split_system()[0]
    is_needed = request.json and not request.schema
    return f"{system}\n\n{_JSON_ONLY}".lstrip("\n") if is_needed else system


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
