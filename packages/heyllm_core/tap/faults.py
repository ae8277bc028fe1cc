"""Plants a case's faults between its app and the carriers, for models and services alike.

fault               the call is carried   the app gets
status, body        no                    that answer
drop                no                    a closed connection
delayMs             after the delay       the real answer, if it is still waiting
cut, append         yes                   half of the real answer, or that and some text

At a tool, `body` and `append` edit each request that holds the tool's result.
"""

import contextlib
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

from heyllm_core.errors import Unverified
from heyllm_core.exchange import recordings, steering
from heyllm_core.exchange.exchange import Exchange, is_stream
from heyllm_core.exchange.service_calls import ServiceExchange
from heyllm_core.model.calls import TOOL_RESULT, Parts, SentMessage, named_parts
from heyllm_core.model.chat import Arrival, Chunk
from heyllm_core.model.faults import TOOL, Fault, in_words, makes_up_an_answer
from heyllm_core.model.provider_error import ProviderError
from heyllm_core.runtime.http import Answer, text_of
from heyllm_core.runtime.listener import PHRASES, Outgoing
from heyllm_core.suite.templates import strings
from heyllm_core.text import encoding, jsontext
from heyllm_core.text.trees import map_strings
from heyllm_core.wire import editing, framing, views
from heyllm_core.wire.contract import ServedReply

Carry = Callable[[Outgoing], None]


class Faults:
    """For one attempt. Threads may share it."""

    def __init__(self, faults: Sequence[Fault] = ()) -> None:
        self.listed = faults
        self.overruled: set[int] = set()  # positions of those whose call an earlier one took
        self._met: Counter[int] = Counter()  # how often the app met each
        self._calls: Counter[int] = Counter()  # that fitted each
        self._results: dict[tuple[object, ...], int] = {}  # the number of each result of a tool
        self._lock = threading.Lock()

    @property
    def fired(self) -> set[int]:
        """The positions of those that the app has met."""
        with self._lock:
            return set(+self._met)

    def carry(self, call: Exchange, out: Outgoing, carry: Carry) -> None:
        """With the first fault that is due. A call that fails by itself has met none."""
        if (number := self._due(call)) is None:
            carry(out)
            return
        fault = self.listed[number]
        if "delayMs" in fault:
            self._delay(call, number, out, carry)
        elif "cut" in fault or "append" in fault:
            self._spoil(call, number, out, carry)
        else:
            self._mark(call, number)
            if makes_up_an_answer(fault):
                _give(call, _made_up(fault), out)
            else:
                _leave_unanswered(call)

    def _mark(self, call: Exchange, number: int, *, is_met: bool = True) -> None:
        call.fault = self.listed[number] if is_met else None
        with self._lock:
            self._met[number] += 1 if is_met else -1

    def _delay(self, call: Exchange, number: int, out: Outgoing, carry: Carry) -> None:
        self._mark(call, number)
        if out.hangs_up_in(self.listed[number]["delayMs"] / 1000):
            _leave_unanswered(call)
            return
        self._mark(call, number, is_met=False)  # Any further wait is not of our making.
        carry(out)
        if not _has_failed(call):
            self._mark(call, number)

    def _spoil(self, call: Exchange, number: int, out: Outgoing, carry: Carry) -> None:
        carry(held := _Held(out))
        answer, fault = held.answer(), self.listed[number]
        if held.is_gone or _has_failed(call):
            _send(answer, out)
            return
        self._mark(call, number)
        if "append" in fault:
            _send(_with_more(answer, fault["append"], call), out)
        elif isinstance(call, ServiceExchange):  # Its step keeps it whole, for probes to cut.
            _send(_half_of(answer), out)
        else:
            usages = call.usages.copy()  # The whole reply was paid for.
            _give(call, _half_of(answer), out)
            call.usages = usages

    def _due(self, call: Exchange) -> int | None:
        if isinstance(call, ServiceExchange):
            at, path = call.service, call.sent["path"]
        else:
            at, path = call.provider["name"], call.path.partition("?")[0]
        due = []
        with self._lock:
            for number, fault in enumerate(self.listed):
                wanted = fault["at"], fault.get("method", call.method), fault.get("path", path)
                if wanted == (at, call.method, path):
                    self._calls[number] += 1
                    if fault.get("call", self._calls[number]) == self._calls[number]:
                        due.append(number)
            self.overruled.update(due[1:])
        return next(iter(due), None)

    def edit_results(self, exchange: Exchange) -> None:
        """Edits the results of tools in a request to a model."""
        edited: Parts = {}
        fired = set()
        for part, tool, nth, text in self._results_in(exchange):
            for number, fault in enumerate(self.listed):
                if fault["at"] == TOOL + tool and fault.get("call", nth) == nth:
                    body = jsontext.as_text(fault.get("body", edited.get(part, text)))
                    edited[part] = body + fault.get("append", "")
                    fired.add(number)
        if not edited:
            return
        spoken, names = exchange.spoken, exchange.tool_names
        try:
            exchange.edit(
                editing.with_parts(spoken, exchange.path, exchange.request, edited, names)
            )
        except views.MISFITS as error:
            raise Unverified("a tool's result in it could not be changed") from error
        with self._lock:
            self._met.update(fired)

    def _results_in(self, exchange: Exchange) -> Iterator[tuple[str, str, int, str]]:
        """The part, tool, number and text of each. Later requests repeat a result."""
        if not exchange.view:
            return
        parts = [name for name in named_parts(exchange.view) if name.startswith(TOOL_RESULT)]
        results: list[SentMessage] = [m for m in exchange.view["messages"] if m["role"] == "tool"]
        alike: Counter[object] = Counter()  # Some servers give every call the same id.
        for part, result in zip(parts, results, strict=True):
            tool = result.get("name", "")
            same = tool, result.get("id"), result["content"]
            alike[same] += 1
            with self._lock:
                earlier = sum(key[0] == tool for key in self._results)
                nth = self._results.setdefault((*same, alike[same]), earlier + 1)
            yield part, tool, nth, result["content"]


def _planted(fault: Fault) -> str:
    return f"planted: {in_words(fault)}"


def _made_up(fault: Fault) -> Answer:
    status = fault.get("status", 200)
    error = {"error": {"code": status, "message": PHRASES.get(status, "")}}
    text = jsontext.as_text(fault.get("body", error if status >= 400 else ""))
    is_json = text.lstrip()[:1] in ("", "{", "[")
    headers = {"content-type": "application/json" if is_json else "text/plain; charset=utf-8"}
    for name, value in fault.get("headers", {}).items():
        headers[name.lower()] = jsontext.as_text(value).strip()
    return _answer(status, headers, encoding.encode(text))


def _answer(status: int, headers: Mapping[str, str], body: bytes) -> Answer:
    """A whole one."""
    arrival = Arrival([Chunk(0, body)], headers.get("content-type", ""))
    sized = {**headers, "content-length": str(len(body))}
    return Answer(status, sized, text_of(body, None), 0, arrival)


def _give(call: Exchange, answer: Answer, out: Outgoing) -> None:
    """The call's step then tells of this answer."""
    assert call.fault
    call.answered_at, call.sink = time.monotonic(), out
    try:
        call.receive(answer)
    except ProviderError as error:
        error.message = _planted(call.fault)
        call.error = error
    _send(answer, out)


def _send(answer: Answer, out: Outgoing) -> None:
    out.begin(answer.status, answer.headers)
    for chunk in answer.arrival.chunks:
        out.write(chunk.data)
    if not answer.arrival.broken:
        out.end()


def _leave_unanswered(call: Exchange) -> None:
    if call.fault and not isinstance(call, ServiceExchange):
        call.error = ProviderError(_planted(call.fault))


def _has_failed(call: Exchange) -> bool:
    return bool(call.error or (isinstance(call, ServiceExchange) and call.outage))


def _half_of(answer: Answer) -> Answer:
    """A stream breaks off between two events."""
    body = answer.arrival.body
    half = body[: len(body) // 2]
    with contextlib.suppress(ValueError):
        if how := framing.of(answer.arrival, answer.text):
            events = framing.events_in(answer.arrival, how)
            half = b"".join(framing.as_sent(event, how) for event in events[: len(events) // 2])
    arrival = answer.arrival._replace(chunks=[Chunk(0, half)], broken="the connection broke off")
    # A client then fails in one way, whether the answer was live or replayed.
    headers = {name: value for name, value in answer.headers.items() if name != "content-length"}
    return Answer(answer.status, headers, text_of(half, None), 0, arrival)


def _with_more(answer: Answer, text: str, call: Exchange) -> Answer:
    """A model's answer stays well formed, and the text goes into its reply."""
    reply, body = call.reply, answer.arrival.body + encoding.encode(text)
    texts = {own for _, own in strings(call.reply_body) if own}
    if reply and reply.text in texts and not is_stream(answer):
        longer = map_strings(call.reply_body, lambda own: own + text * (own == reply.text))
        body = jsontext.dumps(longer)
    elif reply:
        served = ServedReply(reply.text + text, reply.calls, reply.finish, call.model, call.usage)
        recording = steering.answer_with(served, call, call.reply_body)
        body = recordings.answer_of(recording).arrival.body
    return _answer(answer.status, answer.headers, body)


class _Held(Outgoing):
    """Takes an answer in place of the app."""

    def __init__(self, out: Outgoing) -> None:
        self.has_begun = self.is_gone = False
        self._out = out
        self._status, self._headers, self._body = 502, dict[str, str](), bytearray()
        self._has_ended = False

    def begin(self, status: int, headers: Mapping[str, str]) -> None:
        self.has_begun, self._status, self._headers = True, status, dict(headers)
        self.is_gone = self._out.hangs_up_in(0)

    def write(self, data: bytes) -> None:
        self._body += data
        self.is_gone = self._out.hangs_up_in(0)

    def end(self) -> None:
        self._has_ended = True

    def answer(self) -> Answer:
        whole = _answer(self._status, self._headers, bytes(self._body))
        arrival = whole.arrival._replace(broken="" if self._has_ended else "it was cut short")
        return whole._replace(headers=self._headers, arrival=arrival)
