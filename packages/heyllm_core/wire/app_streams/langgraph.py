"""A run of a LangGraph server, in any of the modes that carry messages.

One message may come in several modes, so they are gathered by id. The server may send no `end`
event, and then the stream is whole only if its body is, and its last message was finished.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from heyllm_core.matchers.match import as_list
from heyllm_core.model.chat import Reply, Settings, ToolCall
from heyllm_core.model.status import Finish
from heyllm_core.model.usage import Usage
from heyllm_core.model.values import JsonObject
from heyllm_core.text import reasoning
from heyllm_core.wire.contract import common_finish
from heyllm_core.wire.streams import BadStream, ErrorEvent, Event, StreamReader

_OF_THE_MODEL = ("ai", "AIMessage", "AIMessageChunk", "assistant")
_OF_THE_USER = ("human", "HumanMessage", "user")
_AT_A_TOOL = "the stream may be cut short, since it ends at a tool call and has no `end` event"


@dataclass
class _Said:
    text: str = ""
    thoughts: str = ""
    calls: list[JsonObject] = field(default_factory=list)
    call_pieces: dict[Any, JsonObject] = field(default_factory=lambda: defaultdict(dict))
    reason: Any = None
    is_finished: bool = False
    figures: Any = None


class Reader(StreamReader):
    def start(self) -> None:
        self._said: dict[Any, _Said] = defaultdict(_Said)
        self._results: dict[Any, Any] = {}
        self._has_ended = False

    def take(self, event: Event) -> str:
        mode = event.name.partition("|")[0]
        if mode == "error":
            raise ErrorEvent(event.data)
        self._has_ended |= event.name == "end"
        if mode == "messages":
            # The server for JavaScript gives a piece the type of a whole message.
            message = event.data[0]
            is_piece = message["type"] == "AIMessageChunk" or "tool_call_chunks" in message
            return self._add(message, is_whole=not is_piece)
        if mode == "messages/partial":
            return "".join(
                self._add(message, is_whole=False, is_piece=False) for message in event.data
            )
        return "".join(self._add(message, is_whole=True) for message in _whole_in(mode, event.data))

    def _add(self, message: JsonObject, *, is_whole: bool, is_piece: bool = True) -> str:
        kind = message.get("type") or message["role"]
        if kind == "tool":
            self._results[message.get("tool_call_id")] = message.get("content")
        if kind not in _OF_THE_MODEL:
            return ""
        text, thoughts = _texts_in(message.get("content"))
        # A node's own message has no id until it is in the state.
        said = self._said[message.get("id") or (text if is_whole else None)]
        about = message.get("response_metadata") or {}
        said.reason = about.get("finish_reason") or about.get("stop_reason") or said.reason
        is_last = message.get("chunk_position") == "last" or about.get("status") == "completed"
        said.is_finished |= is_whole or is_last or bool(said.reason)
        said.figures = message.get("usage_metadata") or said.figures
        if is_piece and not is_whole:
            said.thoughts += thoughts
            for piece in message.get("tool_call_chunks") or ():
                call = said.call_pieces[piece.get("index")]
                for key in ("id", "name", "args"):
                    call[key] = call.get(key, "") + (piece.get(key) or "")
        else:
            said.thoughts, said.calls = thoughts, message.get("tool_calls") or []
            # A text that was rewritten has been shown in both forms.
            new = text.removeprefix(said.text) if text.startswith(said.text) else f"\n\n{text}"
            text = "" if text in said.text else new
        said.text += text
        return text

    def missing_ending(self) -> str | None:
        if self._has_ended:
            return None
        is_finished = all(said.is_finished for said in list(self._said.values())[-1:])
        return self.missing_framing() if is_finished else "the end of its last message"

    def reply(self, settings: Settings) -> Reply:
        if not self._said:
            fix = "ask for the stream_mode messages-tuple, values or updates"
            raise BadStream(f"the stream holds no message of the assistant; {fix}")
        every = list(self._said.values())
        last = every[-1]
        doubt = _AT_A_TOOL if last.calls or last.call_pieces else self.doubt_about_framing()
        return Reply(
            "\n\n".join(said.text for said in every if said.text),
            [call for said in every for call in self._calls_of(said)],
            common_finish(last.reason) or Finish.STOP,
            last.reason,
            reasoning=reasoning.joined(*(said.thoughts for said in every)),
            doubt="" if self._has_ended else doubt,
        )

    def _calls_of(self, said: _Said) -> Iterator[ToolCall]:
        for each in said.calls or said.call_pieces.values():
            call = ToolCall.parse(each.get("id"), each.get("name"), each.get("args"))
            call.result = self._results.get(call.id)
            yield call

    def usage(self) -> Usage:
        each = [
            Usage.of_call(s.figures, ["input_tokens"], ["output_tokens"])
            for s in self._said.values()
        ]
        total = sum(each, Usage())
        return Usage(total.input_tokens, total.output_tokens, 1, min(1, total.unmetered))


def _whole_in(mode: str, data: Any) -> Iterator[JsonObject]:
    """The new messages of an event. A state also holds the earlier turns."""
    states = {"values": [data], "messages/complete": [{"messages": data}]}.get(mode, [])
    if mode == "updates":
        states = [state for of_a_node in data.values() for state in as_list(of_a_node)]
    for state in (state for state in states if isinstance(state, dict)):
        messages = [m for m in as_list(state.get("messages") or []) if isinstance(m, dict)]
        asked = [n for n, m in enumerate(messages) if m.get("type", m.get("role")) in _OF_THE_USER]
        yield from messages[asked[-1] + 1 if asked else 0 :]


def _texts_in(content: Any) -> tuple[str, str]:
    """Its answer and its reasoning. Content is text, or a list of blocks."""
    blocks = [{"text": b} if isinstance(b, str) else b for b in as_list(content or [])]
    thoughts = (block.get("thinking") or block.get("reasoning") or "" for block in blocks)
    return "".join(block.get("text") or "" for block in blocks), "".join(thoughts)
