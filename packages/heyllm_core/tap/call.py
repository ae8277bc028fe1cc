"""One call through the tap: it is answered from a recording or by the provider, and then read."""

import contextlib
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from heyllm_core import wire
from heyllm_core.errors import Unverified
from heyllm_core.model.arrival import Chunk
from heyllm_core.model.calls import Recording, Sent
from heyllm_core.model.provider_error import ProviderError
from heyllm_core.model.usage import Tokens, Usage, price_for
from heyllm_core.providers import http_errors, recordings, replies
from heyllm_core.providers.budget import CallMeter, Meter
from heyllm_core.providers.model import Model
from heyllm_core.providers.tape import Player
from heyllm_core.runtime import http
from heyllm_core.tap.listener import Incoming, Outgoing
from heyllm_core.tap.upstreams import Upstreams, plain_path
from heyllm_core.text import jsontext, secrets
from heyllm_core.wire import embeddings, sent

if TYPE_CHECKING:
    from heyllm_core.tap.steering import Steerer

_READS_ON_SECONDS = 0.5  # after the app has gone, in case only the stream's closing marks are left
_UNANSWERED = (401, 403, 408, 429)  # besides 5xx; of a GET, an app may well expect any other status
# Any other POST may ask a model, and have it call tools.
_FREE = re.compile(
    r"[/:](count_tokens|countTokens|input_tokens|(de)?tokenize|moderations|conversations|show)$"
    r"|/(files|uploads|vector_stores)(/|$)(?!.*/search$)"
)
_CALLS_NO_TOOL = re.compile(
    r"[/:](embeddings|embed|embedContent|batchEmbedContents|rerank|search)$|/(audio|images)/\w+$"
)


class HungUp(Unverified):
    def __init__(self) -> None:
        super().__init__("the app hung up before the provider had answered in full")


@dataclass(eq=False)
class Call:
    method: str
    path: str
    request: Any
    kind: str | None = None  # of a provider that speaks its format, if it asks a model
    sent: Sent | None = None
    provider: str = ""
    answer: http.Answer | None = None
    read: replies.Read | None = None
    tokens: Tokens | None = None  # of a request that asks for no reply, such as for embeddings
    error: Unverified | None = None
    is_replayed: bool = False
    is_ending: bool = False  # its answer has begun, and is no stream
    is_over: bool = False
    answered_at: float | None = field(default=None, repr=False)  # when its first byte went out

    @classmethod
    def of(cls, incoming: Incoming) -> "Call":
        call = cls(incoming.method, plain_path(incoming.target), None)
        call.take(recordings.body_as_data(incoming.body))
        return call

    def take(self, request: Any) -> None:
        self.request, self.kind, self.sent = request, None, None
        if self.method == "POST" and (kind := wire.kind_at(self.path)):
            with contextlib.suppress(*sent.MISFITS):
                self.sent = sent.read(wire.of_provider(kind).NAME, self.path, request)
                self.kind = kind

    @property
    def is_unread(self) -> bool:
        """Whether it may ask a model in a way that we cannot read."""
        return not (self.sent or self.is_free or _CALLS_NO_TOOL.search(self.path.partition("?")[0]))

    @property
    def is_free(self) -> bool:
        path = self.path.partition("?")[0]
        return not self.sent and (self.method != "POST" or bool(_FREE.search(path)))

    @property
    def model(self) -> Any:
        if self.sent:
            return self.sent["model"]
        named = self.request.get("model") if isinstance(self.request, dict) else None
        return named or sent.model_in(self.path)


class _Relay:
    def __init__(self, call: Call, out: Outgoing, clean: Callable[[bytes], bytes] = bytes) -> None:
        """An error may quote the real key, so it is held until it is whole, and passes `clean`."""
        self._call, self._out, self._clean = call, out, clean
        self._error: bytearray | None = None
        self.delivered = 0  # chunks
        self._gone_at: float | None = None

    def begin(self, status: int, headers: Mapping[str, str]) -> None:
        self._call.answered_at = time.monotonic()
        self._call.is_ending = "event-stream" not in headers.get("content-type", "")
        if status >= 400:
            self._error = bytearray()
            headers = {name: value for name, value in headers.items() if name != "content-length"}
        self._out.begin(status, headers)

    def end(self) -> None:
        if self._error:
            self._out.write(self._clean(bytes(self._error)))
        self._out.end()

    def write(self, data: bytes) -> None:
        if self._error is None:
            self._out.write(data)
        else:
            self._error += data
        if not self._out.is_gone:
            self.delivered += 1
            return
        self._gone_at = self._gone_at or time.monotonic()
        if time.monotonic() > self._gone_at + _READS_ON_SECONDS:
            raise HungUp

    def has_lost_something(self) -> bool:
        assert self._call.answer
        chunks, read = self._call.answer.arrival.chunks, self._call.read
        if self.delivered == len(chunks):
            return False
        last_text = read.last_text_seconds if read and not read.reply.calls else None
        return last_text is None or chunks[self.delivered].seconds <= last_text


@dataclass
class Carrier:
    """Takes the calls of one attempt, or of one command, to their providers."""

    upstreams: Upstreams
    meter: Meter
    tape: Player | None
    steerer: "Steerer | None" = None
    keeps_time: bool = False  # a replay takes as long as the call did, since a check times the app

    def carry(self, call: Call, incoming: Incoming, provider: Model, out: Outgoing) -> None:
        """Whatever goes wrong ends up in `call.error`."""
        call.provider = provider.settings["name"]
        meter = CallMeter(self.meter, price_for(call.model, provider.settings))
        try:
            if self.steerer and (body := self.steerer.patch(call)):
                incoming = incoming._replace(body=body)
            recording = self.steerer.old_reply(call) if self.steerer else None
            recording = recording and secrets.refilled(recording, call.request)
            if self.tape and not recording:
                recording = self.tape.play(call.method, call.path, call.request)
            if recording:
                self.replay(call, recording, provider, out)
            else:
                self._forward(call, incoming, provider, out, meter)
        except Unverified as error:
            call.error = error
            if not out.has_begun:
                out.refuse(502 if isinstance(error, http.Unreachable) else 400, error.message)

    def replay(self, call: Call, recording: Recording, provider: Model, out: Outgoing) -> None:
        call.answer, call.is_replayed = recordings.answer_of(recording), True
        relay, chunks = _Relay(call, out), call.answer.arrival.chunks
        size = {} if "events" in recording else {"content-length": str(len(chunks[0].data))}
        first = chunks[0].seconds if chunks else 0
        if self.keeps_time:
            time.sleep(first)
        relay.begin(call.answer.status, {**call.answer.headers, **size})
        for number, chunk in enumerate(chunks, 1):
            if self.keeps_time and number == len(chunks):
                time.sleep(max(0, call.answer.seconds - first))
            out.write(chunk.data)
        out.end()
        meter = CallMeter(self.meter, None)
        with meter.for_free():
            _read(call, provider, meter)

    def _forward(
        self, call: Call, incoming: Incoming, provider: Model, out: Outgoing, meter: CallMeter
    ) -> None:
        relay = _Relay(call, out, partial(self.upstreams.without_key, provider))
        sending = replace(self.upstreams.call_to(provider, incoming, incoming.body), relay=relay)
        provider.wait_for_turn(meter)
        answer = call.answer = http.send(sending)
        if not answer.arrival.broken:
            relay.end()
        _read(call, provider, meter)
        if self.tape:  # It is paid for, even if the app has gone.
            reply = call.read.reply if call.read else None
            self.tape.add(
                recordings.recording_of(call.method, call.path, call.request, answer, reply)
            )
        if relay.has_lost_something():
            raise HungUp


def _read(call: Call, provider: Model, meter: CallMeter) -> None:
    assert call.answer
    answer = _as_events(call.answer) if ":streamGenerateContent" in call.path else call.answer
    is_stream = recordings.is_stream(answer)
    if answer.arrival.broken and not (call.kind and is_stream):
        raise ProviderError(f"the answer was cut short: {answer.arrival.broken}")
    if call.kind:
        settings = {**provider.settings, "kind": call.kind, "stream": is_stream}
        call.read = replies.read(settings, call.request, answer, meter)
        call.read.reply.tokens = meter.usage.figures
        return
    body = recordings.body_as_data(answer.text.encode(errors="replace"))
    if answer.status >= (400 if call.method == "POST" else 500) or answer.status in _UNANSWERED:
        raise http_errors.classify(answer, body)
    if call.is_free:
        call.tokens = {"inputTokens": 0, "outputTokens": 0}
    elif answer.status < 300:
        meter.charge(
            _usage_of_any(body) if "embed" not in call.path.lower() else embeddings.usage(body)
        )
        call.tokens = meter.usage.figures


def _usage_of_any(body: Any) -> Usage:
    figures = body.get("usage") if isinstance(body, dict) else None
    inputs, outputs = ["prompt_tokens", "input_tokens"], ["completion_tokens", "output_tokens"]
    return Usage.of_call(figures, inputs, outputs)


def _as_events(answer: http.Answer) -> http.Answer:
    """Without `alt=sse`, Gemini streams one JSON list."""
    listed = recordings.body_as_data(answer.text.encode(errors="replace"))
    if not isinstance(listed, list) or answer.status != 200:
        return answer
    data = b"".join(b"data: %b\n\n" % jsontext.dumps(each) for each in listed)
    arrival = answer.arrival._replace(chunks=[Chunk(answer.seconds, data)])
    return answer._replace(text=data.decode(errors="replace"), arrival=arrival)
