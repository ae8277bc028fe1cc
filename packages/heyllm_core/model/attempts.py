"""The record of one attempt: its steps, a summary of them, and what a judge made of it."""

from typing import Any, NotRequired, TypedDict

from heyllm_core.model.chat import Media
from heyllm_core.model.status import FailureRecord, Status
from heyllm_core.model.steps import Step
from heyllm_core.model.usage import Tokens
from heyllm_core.model.values import Number


class CallRecord(TypedDict):
    name: str
    args: NotRequired[Any]
    malformed: NotRequired[bool]
    hosted: NotRequired[bool]


class Turn(TypedDict, total=False):
    """A summary of what one user message led to."""

    user: str
    media: list[Media]  # what came with it
    text: str  # the last text that was not blank
    allText: str  # if there were several
    reasoning: str
    toolCalls: list[CallRecord]
    finish: str
    finishReason: str
    stalled: str  # why the turn ended although the model was waiting for a tool
    stall: str  # the same, as a word
    model: str
    latencyMs: Number
    firstTokenMs: Number
    context: Any  # what an app retrieved
    httpStatus: int
    reply: str  # the part of a server's answer that the assistant said


class StoredTurn(Turn, total=False):
    """A turn in the cache or a baseline. It has no `steps` if its summary tells all."""

    steps: list[Step]
    usage: Tokens  # of its one step
    data: Any  # likewise


class ChatLine(TypedDict):
    role: str
    content: str
    media: NotRequired[list[Media]]


class Likeness(TypedDict):
    text: str
    min: Number


class Brief(TypedDict):
    """All that a judge needs to know about one response, whatever kind of case made it."""

    exchange: list[ChatLine]  # the messages that led to it
    response: str
    criteria: NotRequired[list[str] | None]
    similarTo: NotRequired[Likeness | None]
    context: NotRequired[list[Any]]  # from the run, in place of the case's own
    graded: NotRequired[bool]  # the case's rubric and metrics apply
    turn: NotRequired[int]
    answer: NotRequired[str]  # the assistant's share, if the response is a transcript


class JudgedItem(TypedDict):
    id: str
    question: str
    votes: list[Any]
    score: NotRequired[Number | None]
    claim: NotRequired[str]
    span: NotRequired[str]


class JudgmentRecord(TypedDict):
    name: str
    reasoning: str
    items: list[JudgedItem]
    score: NotRequired[Number | None]
    origin: NotRequired[str]
    judge: NotRequired[str]  # the model that was asked for, or the command or function
    model: NotRequired[str]  # the one that the provider says has answered


class StageOutput(TypedDict):
    stage: str
    output: NotRequired[Any]


class ChainTrial(TypedDict):
    """A chain run again, plainly or with the golden of a `stage`."""

    status: str
    why: NotRequired[str]
    stage: NotRequired[str]


class Scores(TypedDict, total=False):
    score: Number
    metrics: dict[str, Number]


class Attempt(Turn, Scores, total=False):
    """One try at a case. With several turns, the summary is the last one's, with every call."""

    status: Status
    steps: list[Step]
    failures: list[FailureRecord]
    turns: list[Turn]
    cached: bool
    outOfBudget: bool
    raised: bool  # the user's own code raised an exception
    crashed: bool  # behind a tap: the app broke down, and no provider was at fault
    hung: bool  # it ran out of time after a planted fault
    unpatched: bool  # in a probe: some request could not be changed as it should be
    exitCode: int
    stdout: str
    stderr: str
    files: int
    state: Any
    effects: list[Any]
    trace: list[StageOutput]
    rerun: ChainTrial
    counterfactuals: list[ChainTrial]
    culprit: str
    briefs: list[Brief]
    judgments: list[JudgmentRecord]
