"""The mock as a server: chooses a rule for each exchange, and sends the handlers' answer."""

import threading
import time
from typing import IO

from heyllm_core import wire
from heyllm_core.errors import Unverified
from heyllm_core.exchange.exchange import Exchange
from heyllm_core.model.calls import Sent
from heyllm_core.model.chat import ToolCall
from heyllm_core.model.status import Finish
from heyllm_core.model.usage import Usage
from heyllm_core.model.values import JsonObject
from heyllm_core.runtime.http import Answer
from heyllm_core.runtime.listener import Incoming, Outgoing
from heyllm_core.text import jsontext
from heyllm_core.text.jsontext import as_text
from heyllm_core.wire.contract import ServedReply
from heyllm_core.wire.views import ATTACHMENT
from heyllm_mock.handlers import Inject, Script, error_of, json_answer, way_to_break
from heyllm_mock.script import Responder


class Server:
    def __init__(self, responder: Responder, log: IO[bytes] | None) -> None:
        self._responder = responder
        self._log = log
        self._lock = threading.Lock()
        self._calls = self._at_once = self._most_at_once = 0

    def handle(self, incoming: Incoming, out: Outgoing) -> None:
        exchange = Exchange.from_client(*incoming[:4])
        path = incoming.target.partition("?")[0]
        with self._lock:
            self._responder.refresh()
            if (incoming.method, path) == ("POST", "/_mock/mode"):
                self._responder.mode = incoming.body.decode(errors="replace").strip()
        if path in ("/_mock/mode", "/_mock/stats"):
            stats = {"calls": self._calls, "mostAtOnce": self._most_at_once}
            _send(out, json_answer(200, {"mode": self._responder.mode, **stats}), {})
        elif incoming.method != "POST" or (spoken := wire.at_path(path)) is None:
            _send_error(out, 404, f"the mock serves no {incoming.method} {path}")
        elif exchange.view is None:
            _send_error(out, 400, f"the mock cannot read this {spoken.NAME} request")
        else:
            self._follow_the_script(exchange, _facts_of(exchange.view), out)

    def _follow_the_script(self, exchange: Exchange, facts: JsonObject, out: Outgoing) -> None:
        with self._lock:
            try:
                rule = self._responder.answer(facts)
            except Unverified as error:
                rule = {"status": 400, "error": f"a rule of the mock broke: {error.message}"}
            self._calls += 1
            number = self._calls
            if self._log:
                self._log.write(jsontext.dumps({"format": exchange.spoken.NAME, **facts}) + b"\n")
                self._log.flush()
        self._wait(rule.get("latencyMs", 0) / 1000)
        Inject(rule, Script(_reply_of(rule, facts, number)))(exchange)
        _send(out, exchange.answer, rule)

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


def _reply_of(rule: JsonObject, facts: JsonObject, number: int) -> ServedReply:
    """`number` counts the mock's calls, and keeps the ids of tool calls apart."""
    text = rule.get("reply", "")
    calls = [
        ToolCall(f"call_{number}_{index}", call["name"], call.get("args", {}))
        for index, call in enumerate(rule.get("toolCalls", ()))
    ]
    read = sum(len(facts[name]) for name in ("system", "history", "user", "toolResults"))
    written = len(text) + sum(len(as_text(call.args)) for call in calls)
    usage = Usage(read // 4 + 1, written // 4 + 1) if rule.get("metered", True) else None
    finish = Finish(rule.get("finish", Finish.STOP))
    return ServedReply(text, calls, finish, rule.get("model") or facts["model"], usage)


def _send_error(out: Outgoing, status: int, message: str) -> None:
    _send(out, json_answer(status, {"error": error_of(message)}), {})


def _send(out: Outgoing, answer: Answer | None, rule: JsonObject) -> None:
    if answer:
        scripted = rule.get("headers", {}).items()
        own = {name.lower(): " ".join(as_text(value).split()) for name, value in scripted}
        out.begin(answer.status, answer.headers | own)
        for number, chunk in enumerate(answer.arrival.chunks):
            if number and rule.get("chunkMs"):
                time.sleep(rule["chunkMs"] / 1000)
            out.write(chunk.data)
    if answer and not answer.arrival.broken:
        out.end()
    elif way_to_break(rule) == "stallAfter":
        out.wait_until_gone()
