"""The UI message stream of Vercel's AI SDK."""

from typing import Any

from heyllm_core.model.chat import Reply, Settings, ToolCall
from heyllm_core.model.status import Finish
from heyllm_core.model.values import JsonObject
from heyllm_core.text import reasoning
from heyllm_core.wire.streams import DONE, Cut, ErrorEvent, Event, StreamReader

_FINISHES = {
    **dict.fromkeys((None, "stop", "tool-calls"), Finish.STOP),
    "length": Finish.LENGTH,
    "content-filter": Finish.REFUSED,
}
_NO_FINISH = "the stream may be cut short, since it has no `finish` event; have the app write one"


class Reader(StreamReader):
    def start(self) -> None:
        self._step = 0
        self._texts: dict[int, dict[Any, str]] = {}  # by step, and then by the id of the part
        self._thoughts: dict[tuple[int, Any], str] = {}
        self._calls: dict[str, ToolCall] = {}
        self._finish: JsonObject | None = None
        self._is_done = False

    def take(self, event: Event) -> str:
        if event.text == DONE:
            self._is_done = True
            return ""
        data, kind = event.data, event.data["type"]
        if kind == "error" or (kind == "finish" and data.get("finishReason") == "error"):
            raise ErrorEvent(data.get("errorText") or "its finishReason is error")
        if kind == "abort":
            raise Cut("the stream was truncated: the app aborted it")
        if kind == "text-delta":
            parts = self._texts.setdefault(self._step, {})
            parts[data.get("id")] = parts.get(data.get("id"), "") + data["delta"]
            return str(data["delta"])
        if kind == "reasoning-delta":
            key = self._step, data.get("id")
            self._thoughts[key] = self._thoughts.get(key, "") + data["delta"]
        elif kind in ("start-step", "reset-step"):  # What a reset takes back has been shown.
            self._step += 1
        elif kind == "finish":
            self._finish = data
        elif kind.startswith("tool-"):
            self._take_tool(kind, data)
        return ""

    def _take_tool(self, kind: str, data: JsonObject) -> None:
        if kind in ("tool-input-available", "tool-input-error"):
            call = ToolCall.parse(data["toolCallId"], data["toolName"], data.get("input"))
            self._calls[data["toolCallId"]] = call
        elif kind == "tool-input-start":  # Its arguments are unknown until they are available.
            call = ToolCall(data["toolCallId"], data["toolName"], None)
            self._calls.setdefault(data["toolCallId"], call)
        elif kind == "tool-output-available" and data["toolCallId"] in self._calls:
            self._calls[data["toolCallId"]].result = data.get("output")
        elif kind == "tool-output-error" and data["toolCallId"] in self._calls:
            self._calls[data["toolCallId"]].result = {"error": data.get("errorText")}

    def missing_ending(self) -> str | None:
        return None if self._is_done else f"data: {DONE}"

    def reply(self, settings: Settings) -> Reply:
        reason = (self._finish or {}).get("finishReason")
        if reason not in _FINISHES:  # The SDK says so when the model's own stream was cut.
            raise Cut(f"the stream was truncated: its finishReason is '{reason}'")
        steps = ("".join(parts.values()) for parts in self._texts.values())
        return Reply(
            "\n\n".join(filter(None, steps)),
            list(self._calls.values()),
            _FINISHES[reason],
            reason,
            reasoning=reasoning.joined(*self._thoughts.values()),
            doubt="" if self._finish else _NO_FINISH,
        )
