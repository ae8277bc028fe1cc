"""What every provider takes and returns, whatever its wire format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from heyllm_core.model.provider_error import ProviderError
from heyllm_core.model.status import Finish
from heyllm_core.text import jsontext

Settings = Mapping[str, Any]  # a provider's keys from heyllm.yaml, and its `name`


@dataclass
class ToolCall:
    id: str | None
    name: str
    args: Any
    malformed: bool = False  # `args` is what the model sent in place of a JSON object
    acted: bool = False  # an agent has carried it out itself

    @classmethod
    def parse(cls, call_id: Any, name: Any, arguments: Any) -> Self:
        if not isinstance(name, str) or not name:
            raise ProviderError("the reply holds a tool call without a name")
        args = {} if arguments in (None, "") else arguments
        if isinstance(args, str):
            try:
                args = jsontext.loads(args)
            except ValueError:
                args = None
        malformed = not isinstance(args, dict)
        return cls(call_id, name, arguments if malformed else args, malformed)


@dataclass
class Message:
    role: str  # system, user or assistant
    content: str
    name: str | None = None  # of who speaks; only some formats carry it


@dataclass
class Reply:
    text: str
    calls: Sequence[ToolCall] = ()
    finish: Finish = Finish.STOP
    reason: str | None = None  # the provider's own word for how it ended
    model: str | None = None  # the version that was served
    raw: Any = None  # the turn as it came, with the signatures that must be sent back
    paused: bool = False  # the provider wants it sent back so that it can go on
    seconds: float = 0.0
    acted: bool = False  # an agent carried out all of its calls, and this is its answer
    reasoning: str = ""


@dataclass
class ToolResults:
    results: Sequence[tuple[ToolCall, Any]]


Entry = Message | Reply | ToolResults


@dataclass
class Request:
    turns: Sequence[Entry]
    system: str | None = None
    tools: Sequence[Mapping[str, Any]] = ()
    temperature: float | None = None
    max_tokens: int | None = None
    json: bool = False
    schema: Mapping[str, Any] | None = None

    def split_system(self) -> tuple[str, list[Entry]]:
        """All system text and the other turns, for formats that keep the two apart."""
        inline = [t for t in self.turns if isinstance(t, Message) and t.role == "system"]
        texts = filter(None, [self.system, *(turn.content for turn in inline)])
        return "\n\n".join(texts), [turn for turn in self.turns if turn not in inline]
