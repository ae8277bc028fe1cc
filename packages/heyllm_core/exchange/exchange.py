"""One call to the outside: the request and the answer as they were sent, and a view of both."""

import contextlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, Self
from urllib.parse import parse_qsl, urlencode

from heyllm_core import wire
from heyllm_core.errors import Unverified
from heyllm_core.exchange import http_errors
from heyllm_core.model.calls import Sent
from heyllm_core.model.chat import Chunk, Reply, Settings
from heyllm_core.model.faults import Fault
from heyllm_core.model.provider_error import ProviderError
from heyllm_core.model.status import Finish
from heyllm_core.model.usage import UNMETERED, Usage
from heyllm_core.model.values import JsonObject
from heyllm_core.runtime.http import Answer, Relay
from heyllm_core.text import jsontext, secrets
from heyllm_core.text.display import show
from heyllm_core.wire import framing, streams, views
from heyllm_core.wire.contract import WireFormat

API_VERSION = re.compile(r"^(/v\d+(?:alpha|beta)?\d*)*(?=/)")
_UNANSWERED = (401, 403, 408, 429)  # besides 5xx; of a GET, an app may well expect any other status
# Any other POST may ask a model, and have it call tools.
_FREE = re.compile(
    r"[/:](count_tokens|countTokens|input_tokens|(de)?tokenize|moderations|conversations|show)$"
    r"|/(files|uploads|vector_stores)(/|$)(?!.*/search$)|/count-tokens(:rawPredict)?$"
)
_CALLS_NO_TOOL = re.compile(
    r"[/:](embeddings|embed|embedContent|batchEmbedContents|rerank|search)$|/(audio|images)/\w+$"
    r"|/models?/[^/]*(embed|rerank)[^/]*(/invoke|:predict)$"
)


def is_a_known_route(target: str) -> bool:
    """One that providers have beside the routes that we read."""
    path = target.partition("?")[0]
    return bool(_FREE.search(path) or _CALLS_NO_TOOL.search(path) or path.endswith("/completions"))


class Sink(Relay, Protocol):
    """A client that gets the answer as it arrives."""

    def end(self) -> None: ...


@dataclass(eq=False)
class Exchange:
    method: str
    path: str  # without the API's version or a key, so that it is the same on every machine
    request: Any  # the body, as `body_as_data` gives it
    provider: Settings = field(default_factory=dict)
    kind: str | None = None  # of a provider that speaks its format, if it asks for a reply
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes | None = None  # the request as a client sent it, unless it was edited since
    sink: Sink | None = None
    moved_from: str = ""  # the provider that the client meant, if another is asked
    # By the ids of earlier replies' calls. A request lacks them if the provider keeps the history.
    tool_names: Mapping[str, str] = field(default_factory=dict)

    answer: Answer | None = None
    answered_at: float | None = None  # when its first byte went out to the sink
    is_replayed: bool = False
    fault: Fault | None = None  # the one that was planted in its answer
    error: Unverified | None = None
    usages: list[Usage] = field(default_factory=list)  # one for each try that was answered
    reply: Reply | None = None
    reply_body: Any = None  # for a stream, that which a whole reply would have had
    pieces: list[tuple[float, str]] = field(default_factory=list)  # of a stream's text, with times

    @classmethod
    def from_client(cls, method: str, target: str, headers: Mapping[str, str], body: bytes) -> Self:
        path, _, query = target.partition("?")
        kept = urlencode([(k, v) for k, v in parse_qsl(query) if not secrets.is_key_parameter(k)])
        path = API_VERSION.sub("", path) + (f"?{kept}" if kept else "")
        exchange = cls(method, path, body_as_data(body), headers=headers, body=body)
        exchange.kind = wire.kind_at(path) if method == "POST" else None
        if exchange.view is None:
            exchange.kind = None
        return exchange

    @property
    def spoken(self) -> WireFormat:
        assert self.kind
        return wire.of_provider(self.kind)

    @cached_property
    def view(self) -> Sent | None:
        """None unless it asks for a reply in a way that we can read."""
        with contextlib.suppress(*views.MISFITS):
            if self.kind:
                return views.view_of(self.spoken, self.path, self.request, self.tool_names)
        return None

    def name_tools(self, names: Mapping[str, str]) -> None:
        self.tool_names = names
        vars(self).pop("view", None)

    def edit(self, request: Any) -> None:
        self.request, self.body = request, None
        vars(self).pop("view", None)

    def move_to(self, provider: Settings) -> None:
        """It then asks that provider for its model."""
        self.moved_from = self.provider["name"]
        self.provider, self.path = provider, views.with_model(self.path, provider["model"])
        self.edit(self.request | ({"model": provider["model"]} if "model" in self.request else {}))

    @property
    def content(self) -> bytes:
        return jsontext.dumps(self.request) if self.body is None else self.body

    @property
    def model(self) -> Any:
        named = self.request.get("model") if isinstance(self.request, dict) else None
        return named or views.model_in(self.path)

    @property
    def is_free(self) -> bool:
        path = self.path.partition("?")[0]
        return not self.kind and (self.method != "POST" or bool(_FREE.search(path)))

    @property
    def is_unread(self) -> bool:
        """Whether it may ask a model in a way that we cannot read."""
        return not (self.kind or self.is_free or _CALLS_NO_TOOL.search(self.path.partition("?")[0]))

    @property
    def usage(self) -> Usage:
        return sum(self.usages, Usage())

    def receive(self, answer: Answer) -> None:
        """Keeps the answer and reads it. Raises ProviderError if it holds nothing usable."""
        self.answer, self.reply, self.pieces = answer, None, []
        answer = _as_events(answer) if ":streamGenerateContent" in self.path else answer
        # A client chooses for itself, and our own requests follow the provider's settings.
        is_streamed = is_stream(answer) if self.sink else bool(self.provider.get("stream"))
        if answer.arrival.broken and not (self.kind and is_streamed):
            raise ProviderError(f"the answer was cut short: {answer.arrival.broken}")
        if self.kind:
            self._read_reply(answer, is_streamed)
        else:
            self._read_other(answer)

    def _read_reply(self, answer: Answer, is_streamed: bool) -> None:
        body, joined = jsontext.loads_or(answer.text, None, lenient=True), None
        if is_streamed and answer.status == 200 and not http_errors.error_in(body):
            joined = self._joined(answer)
            assert isinstance(joined.reader, streams.ModelReader)
            body, self.pieces = joined.reader.body(), joined.pieces
        if answer.status == 400 and http_errors.error_in(body).get("code") == "content_filter":
            self.usages.append(UNMETERED)  # This is Azure's way of refusing a prompt.
            self.reply = Reply("", (), Finish.REFUSED, "content_filter", raw={})
            self.reply.seconds = answer.seconds
            return
        if not 200 <= answer.status < 300 or http_errors.error_in(body):
            raise http_errors.classify(answer, body)
        reply = self._parsed(body, answer)
        if "web_search_options" in self.request and not reply.hosted:
            reply.add_unread("whether it searched the web")  # Only citations show that.
        is_ended = reply.finish is Finish.STOP and not reply.paused
        if is_ended and self.spoken.is_at_cap(self.request, body):
            # Some servers call a reply complete although they cut it off.
            reply.finish, reply.reason = Finish.LENGTH, "it used all of its tokens"
        reply.seconds = answer.seconds
        self.reply, self.reply_body = joined.timed(reply, self.provider) if joined else reply, body

    def _joined(self, answer: Answer) -> streams.Joined:
        assert self.kind
        try:
            return streams.join(wire.reader_of(self.kind, answer.arrival))
        except streams.BadStream as bad:
            self.usages.append(UNMETERED)
            error = http_errors.of_a_stream(bad, answer)
            if isinstance(bad, streams.ErrorEvent):
                within = http_errors.classify(answer, {"error": bad.error})
                error.status, error.retry, error.delay = within.status, within.retry, within.delay
            raise error from bad

    def _parsed(self, body: Any, answer: Answer) -> Reply:
        usage = self.spoken.usage(body) if isinstance(body, dict) else UNMETERED
        try:
            reply = self.spoken.parse(body, self.provider)
            # Gateways write zeros when the model behind them gave no figures.
            if not usage.input_tokens or ((reply.text or reply.calls) and not usage.output_tokens):
                usage = replace(usage, unmetered=1)
        except (LookupError, TypeError, AttributeError) as error:
            raise ProviderError(
                f"HTTP {answer.status}, but not a reply in the {self.kind} format; "
                f"check baseUrl and kind. It holds {show(answer.text, 200)}"
            ) from error
        finally:
            self.usages.append(usage)
        return reply

    def _read_other(self, answer: Answer) -> None:
        body = self.reply_body = jsontext.loads_or(answer.text, None, lenient=True)
        is_post = self.method == "POST"
        is_error = answer.status >= (400 if is_post else 500) or answer.status in _UNANSWERED
        if is_error or (is_post and not self.is_free and http_errors.error_in(body)):
            raise http_errors.classify(answer, body)
        if not self.is_free and answer.status < 300:
            self.usages.append(usage_in(body, has_output="embed" not in self.path.lower()))


def usage_in(body: Any, *, has_output: bool) -> Usage:
    """For an answer that is no reply, under the names of any vendor."""
    body = body if isinstance(body, dict) else {}
    figures = body.get("usage") or body.get("usageMetadata")
    if not figures and not has_output:
        figures = {"input_tokens": _tokens_embedded(body)}
    inputs = ["prompt_tokens", "promptTokenCount", "inputTokens", "input_tokens"]
    usage = Usage.of_call(figures, inputs, ["completion_tokens", "output_tokens"])
    return usage if has_output else Usage(usage.input_tokens, 0, 1, int(not usage.input_tokens))


def _tokens_embedded(body: JsonObject) -> Any:
    """As Vertex, Ollama and Bedrock's Titan tell them."""
    with contextlib.suppress(LookupError, TypeError):
        return sum(each["embeddings"]["statistics"]["token_count"] for each in body["predictions"])
    return body.get("prompt_eval_count", body.get("inputTextTokenCount"))


def body_as_data(body: bytes) -> Any:
    """Parsed if it is JSON. Other bytes stand as Latin-1 text, which loses nothing."""
    with contextlib.suppress(ValueError):
        return jsontext.loads(body)
    return body.decode("latin-1")


def is_stream(answer: Answer) -> bool:
    return framing.of(answer.arrival, answer.text) is not None


def _as_events(answer: Answer) -> Answer:
    """Without `alt=sse`, Gemini streams one JSON list."""
    listed = jsontext.loads_or(answer.text, None, lenient=True)
    if not isinstance(listed, list) or answer.status != 200:
        return answer
    data = b"".join(b"data: %b\n\n" % jsontext.dumps(each) for each in listed)
    arrival = answer.arrival._replace(chunks=[Chunk(answer.seconds, data)])
    return answer._replace(text=data.decode(errors="replace"), arrival=arrival)
