"""The mock as a server. Its script is the last handler of each exchange, in place of a provider."""

import threading
import time
from typing import IO, Any

from heyllm_core import wire
from heyllm_core.errors import Unverified
from heyllm_core.exchange.exchange import Exchange
from heyllm_core.model.calls import Sent
from heyllm_core.model.chat import ToolCall
from heyllm_core.model.status import Finish
from heyllm_core.model.usage import Usage
from heyllm_core.model.values import JsonObject
from heyllm_core.runtime.listener import Incoming, Outgoing
from heyllm_core.text import jsontext
from heyllm_core.text.jsontext import as_text
from heyllm_core.wire.contract import ServedReply
from heyllm_core.wire.streams import event_text, is_stream_wanted
from heyllm_core.wire.views import ATTACHMENT
from heyllm_mock.script import Responder

_ERROR = "a scripted error"


class Server:
    def __init__(self, responder: Responder, log: IO[bytes] | None) -> None:
        self._responder = responder
        self._log = log
        self._lock = threading.Lock()
        self._calls = self._at_once = self._most_at_once = 0

    def handle(self, incoming: Incoming, out: Outgoing) -> None:
        exchange = Exchange.from_client(*incoming)
        path = incoming.target.partition("?")[0]
        with self._lock:
            self._responder.refresh()
            if (incoming.method, path) == ("POST", "/_mock/mode"):
                self._responder.mode = incoming.body.decode(errors="replace").strip()
        if path in ("/_mock/mode", "/_mock/stats"):
            stats = {"calls": self._calls, "mostAtOnce": self._most_at_once}
            _send(out, 200, {"mode": self._responder.mode, **stats})
        elif incoming.method != "POST" or (spoken := wire.at_path(path)) is None:
            _send_error(out, 404, f"the mock serves no {incoming.method} {path}")
        elif exchange.view is None:
            _send_error(out, 400, f"the mock cannot read this {spoken.NAME} request")
        else:
            self._follow_the_script(exchange, _facts_of(exchange.view), out)

    def _follow_the_script(self, exchange: Exchange, facts: JsonObject, out: Outgoing) -> None:
        with self._lock:
            try:
                answer = self._responder.answer(facts)
            except Unverified as error:
                answer = {"status": 400, "error": f"a rule of the mock broke: {error.message}"}
            self._calls += 1
            number = self._calls
            if self._log:
                self._log.write(jsontext.dumps({"format": exchange.spoken.NAME, **facts}) + b"\n")
                self._log.flush()
        self._wait(answer.get("latencyMs", 0) / 1000)
        is_stream = is_stream_wanted(exchange.path, exchange.request)
        is_error = not is_stream if "errorAfter" in answer else "error" in answer
        # A whole reply has no place to break at, so all of it is lost.
        if answer.get("disconnect") or (not is_stream and "cutAfter" in answer):
            return
        if not is_stream and "stallAfter" in answer:
            out.wait_until_gone()
        elif is_error or answer.get("status", 200) != 200:
            _send_error(out, answer.get("status", 500), answer.get("error", _ERROR), answer)
        elif is_stream:
            _send_stream(out, exchange, _reply_of(answer, facts, number), answer)
        else:
            _send(out, 200, exchange.spoken.write_reply(_reply_of(answer, facts, number)), answer)

    def _wait(self, seconds: float) -> None:
        with self._lock:
            self._at_once += 1
            self._most_at_once = max(self._most_at_once, self._at_once)
        if seconds:
            time.sleep(seconds)
        with self._lock:
            self._at_once -= 1


def _facts_of(view: Sent) -> JsonObject:
    """What rules match on."""
    talk = [(each["role"], _words_in(each["content"])) for each in view["messages"]]
    talk = [(role, text) for role, text in talk if text]
    users = [index for index, (role, _) in enumerate(talk) if role == "user"]
    last = users[-1] if users else len(talk)
    return {
        "model": view["model"],
        "system": view["system"],
        "user": talk[last][1] if users else "",
        "history": "\n".join(text for _, text in talk[:last]),
        "toolResults": "\n".join(text for role, text in talk[last:] if role == "tool"),
        "tools": [tool["name"] for tool in view["tools"]],
        "turn": len(users),
    }


def _words_in(content: str) -> str:
    return "\n".join(line for line in content.split("\n") if not ATTACHMENT.fullmatch(line))


def _reply_of(answer: JsonObject, facts: JsonObject, number: int) -> ServedReply:
    """`number` counts the mock's calls, and keeps the ids of tool calls apart."""
    text = answer.get("reply", "")
    calls = [
        ToolCall(f"call_{number}_{index}", call["name"], call.get("args", {}))
        for index, call in enumerate(answer.get("toolCalls", ()))
    ]
    read = sum(len(facts[name]) for name in ("system", "history", "user", "toolResults"))
    written = len(text) + sum(len(as_text(call.args)) for call in calls)
    usage = Usage(read // 4 + 1, written // 4 + 1) if answer.get("metered", True) else None
    finish = Finish(answer.get("finish", Finish.STOP))
    return ServedReply(text, calls, finish, answer.get("model") or facts["model"], usage)


def _send_stream(out: Outgoing, exchange: Exchange, reply: ServedReply, answer: JsonObject) -> None:
    spoken = exchange.spoken
    events = list(spoken.write_stream(spoken.write_reply(reply), exchange.request))
    way = next((way for way in ("cut", "stall", "error") if f"{way}After" in answer), None)
    if way:  # However large the number is, the stream must lack its ending.
        events = events[: min(int(answer[f"{way}After"]), len(events) - 1)]
    if way == "error":
        error = {"type": "mock_error", "message": answer.get("error", _ERROR)}
        events.append(spoken.write_error(error))
    out.begin(200, _headers({"content-type": "text/event-stream"}, answer))
    for number, event in enumerate(events):
        if number and answer.get("chunkMs"):
            time.sleep(answer["chunkMs"] / 1000)
        out.write(event_text(*event).encode(errors="backslashreplace"))
    if way == "stall":
        out.wait_until_gone()
    elif way != "cut":
        out.end()


def _send_error(out: Outgoing, status: int, message: str, answer: JsonObject | None = None) -> None:
    _send(out, status, {"error": {"type": "mock_error", "message": message}}, answer)


def _send(out: Outgoing, status: int, body: Any, answer: JsonObject | None = None) -> None:
    data = jsontext.dumps(body)
    own = {"content-type": "application/json", "content-length": str(len(data))}
    out.begin(int(status), _headers(own, answer or {}))
    out.write(data)
    out.end()


def _headers(own: dict[str, str], answer: JsonObject) -> dict[str, str]:
    scripted = answer.get("headers", {}).items()
    return own | {name.lower(): " ".join(as_text(value).split()) for name, value in scripted}
