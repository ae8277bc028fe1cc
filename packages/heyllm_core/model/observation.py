"""What an attempt saw. A kind makes observations, and the checks read nothing else."""

import enum
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from heyllm_core.model.attempts import ChatLine
from heyllm_core.model.status import Failure
from heyllm_core.model.steps import CallStep, ModelStep, ProcessStep, Step, ToolStep
from heyllm_core.model.values import JsonObject


class EndedBy(enum.StrEnum):
    ITSELF = "itself"
    TRUNCATION = "truncation"
    REFUSAL = "refusal"
    OPEN_OUTPUT = "open-output"  # a background process could still write more
    FRAMES = "frames"  # a stream whose pieces were not joined
    UNMARKED = "unmarked"  # an app's stream that does not show itself to be whole
    UNUSABLE_CALL = "unusable-call"
    NO_FIXTURE = "no-fixture"
    ROUND_LIMIT = "round-limit"


class Ending(NamedTuple):
    by: EndedBy
    flaw: str = ""  # why the reply is not all there, for a person to read


COMPLETE = Ending(EndedBy.ITSELF)
IN_FRAMES = Ending(
    EndedBy.FRAMES,
    "the answer is a stream, and its frames were not joined. Say how to read it, with "
    "`stream` under `request`",
)
OUTPUT_IS_OPEN = Ending(
    EndedBy.OPEN_OUTPUT,
    "a background process still held the output open; wait for it, or redirect its output",
)


class HttpAnswer(NamedTuple):
    """Headers are not part of a step, since they may hold cookies and tokens."""

    status: int
    headers: Mapping[str, str]  # names in lower case
    is_chat: bool  # an error page is no reply, whatever it holds
    is_in_process: bool  # the layer has an `app`


class ReducerState(NamedTuple):
    state: Any
    effects: list[Any]
    label: str = ""  # goes before the path of a failure


class Source(NamedTuple):
    """A file, or what a ref yielded."""

    name: str
    data: bytes


class Files(NamedTuple):
    found: Sequence[Source]
    unmatched: Sequence[str] = ()  # the patterns that match no file


@dataclass
class Offer:
    """The tools that a model could have called."""

    parameters: dict[str, Any] = field(default_factory=dict)  # each one's schema, or None
    is_open: bool = False  # the provider knows of more, which no request names


@dataclass
class Observation:
    steps: Sequence[Step] = ()  # with their whole text, which a record may cut
    reply: str | None = None  # what the subject said; None for files and reducers
    ending: Ending = COMPLETE
    turns: Sequence["Observation"] = ()  # the parts of a whole conversation
    body: str | None = None  # the text that carried the reply, from a server or a stage
    json_text: str | None = None  # what to parse for JSON checks, if that is neither of those
    http: HttpAnswer | None = None
    reducer: ReducerState | None = None
    files: Files | None = None
    failures: Sequence[Failure] = ()  # what the case names but the answer lacks, as for `save`
    exchange: Callable[[], list[ChatLine]] = list  # the messages that led to the reply
    transcript: str | None = None  # what a judge reads in place of the reply
    # What was sent for each model step: `model`, `system`, `messages` and `tools`.
    requests: Callable[[], list[JsonObject]] = list
    price_of: Callable[[Step], Any] = lambda _: None  # the price of the model that a step asked
    offer: Callable[[], Offer | None] = lambda: None  # None if an app keeps that to itself
    unread: Sequence[str] = ()  # as in a model's step, for a server's stream
    may_hold_reasoning: bool = True  # false if the suite says that think tags are plain text
    is_tapped: bool = False  # its model calls are its call steps, even if there are none

    @property
    def text(self) -> str:
        """What the checks on text see."""
        if self.body is not None:
            return self.body
        return self.reply or ""

    @property
    def model_steps(self) -> list[ModelStep]:
        return [step for step in self.steps if step["type"] == "model"]

    @property
    def call_steps(self) -> list[CallStep]:
        """The calls through the tap that were answered."""
        return [step for step in self.steps if step["type"] == "call" and "error" not in step]

    @property
    def replies(self) -> Sequence[ModelStep | CallStep]:
        """What a model really said: to the app if that is tapped, and else to us."""
        return self.call_steps if self.is_tapped else self.model_steps

    def sent(self) -> list[JsonObject]:
        """The request behind each of `replies`."""
        if not self.is_tapped:
            return self.requests()
        parts = ("model", "system", "messages", "tools")
        return [{k: v for k, v in step.items() if k in parts} for step in self.call_steps]

    @property
    def tool_steps(self) -> list[ToolStep]:
        return [step for step in self.steps if step["type"] == "tool"]

    @property
    def process(self) -> ProcessStep | None:
        return next((step for step in self.steps if step["type"] == "process"), None)
