"""What every provider takes and returns, whatever its wire format."""

import enum
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from heyllm_core.errors import Unverified
from heyllm_core.stream.records import Record
from heyllm_core.text import jsontext

Settings = Mapping[str, Any]  # a provider's keys from heyllm.yaml, and its `name`


class Finish(enum.StrEnum):
    STOP = "stop"
    LENGTH = "length"
    REFUSED = "refused"


@dataclass
class Usage:
    input_tokens: int = 0
    output_tokens: int = 0
    calls: int = 0
    unmetered: int = 0  # calls that came without figures

    @classmethod
    def of_call(cls, figures: Any, inputs: Sequence[str], outputs: Sequence[str]) -> Self:
        """One call's usage: the sums of the named fields, any of which may be missing."""
        figures = figures if isinstance(figures, dict) else {}
        sides = [
            [
                int(n)
                for name in names
                if jsontext.is_number(n := figures.get(name)) and 0 <= n < 1e15
            ]
            for names in (inputs, outputs)
        ]
        return cls(sum(sides[0]), sum(sides[1]), 1, int(not all(sides)))

    @classmethod
    def from_record(cls, record: Record) -> Self:
        names = ("inputTokens", "outputTokens", "calls", "unmetered")
        return cls(*(record.get(name, 0) for name in names))

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.calls + other.calls,
            self.unmetered + other.unmetered,
        )

    def record(self) -> Record:
        return {
            "inputTokens": self.input_tokens,
            "outputTokens": self.output_tokens,
            "calls": self.calls,
            "unmetered": self.unmetered,
        }


UNMETERED = Usage(calls=1, unmetered=1)


@dataclass
class ToolCall:
    id: str | None
    name: str
    args: Any
    malformed: bool = False  # `args` is what the model sent in place of a JSON object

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

    def record(self) -> Record:
        flag = {"malformed": True} if self.malformed else {}
        return {"name": self.name, "args": self.args, **flag}


@dataclass
class Message:
    role: str  # system, user or assistant
    content: str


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
    acted: bool = False  # an agent carried out its own calls, and this is its answer


@dataclass
class ToolResults:
    results: Sequence[tuple[ToolCall, Any]]


Turn = Message | Reply | ToolResults


@dataclass
class Request:
    turns: Sequence[Turn]
    system: str | None = None
    tools: Sequence[Mapping[str, Any]] = ()
    temperature: float | None = None
    max_tokens: int | None = None
    json: bool = False
    schema: Mapping[str, Any] | None = None

    def split_system(self) -> tuple[str, list[Turn]]:
        """All system text and the other turns, for formats that keep the two apart."""
        inline = [t for t in self.turns if isinstance(t, Message) and t.role == "system"]
        texts = filter(None, [self.system, *(turn.content for turn in inline)])
        return "\n\n".join(texts), [turn for turn in self.turns if turn not in inline]


@dataclass
class Payload:
    url: str
    body: dict[str, Any]
    headers: dict[str, str] = field(default_factory=dict)


class ProviderError(Unverified):
    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        retry: bool = False,
        delay: float | None = None,
    ) -> None:
        super().__init__(message, "provider")
        self.status = status
        self.retry = retry
        self.raised = False  # the user's own code did, which no passRate excuses
        self.delay = delay  # the server's own hint, in seconds
        self.said = message  # before anything is added to it
        self.was_crowded = False  # a 429 that our own other calls may have caused

    @property
    def is_about_format(self) -> bool:
        return any(word in self.said.lower() for word in ("schema", "response_format", "grammar"))

    @property
    def is_barred(self) -> bool:
        """A bad key or address, or no quota: any other request would meet the same."""
        is_key = self.status == 400 and "api key" in self.said.lower()  # as Gemini answers
        return (self.status in (401, 402, 404, 429) or is_key) and not self.retry

    @property
    def may_be_general(self) -> bool:
        return (self.retry or self.is_barred or self.status == 403) and not self.is_about_format

    @property
    def kind(self) -> object:
        """Equal for the same fault, whatever request id or figure it quotes."""
        return self.status, re.sub(r"\S*\d\S*", "", self.said)
