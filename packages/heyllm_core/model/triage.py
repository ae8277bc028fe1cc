"""What triage adds to a red result."""

from typing import Literal, NotRequired, TypedDict

from heyllm_core.model.usage import UsageRecord
from heyllm_core.model.values import Number


class ProbeCount(TypedDict):
    passes: int
    probes: int


class PastCount(TypedDict):
    passes: int
    attempts: int


class ServedModel(TypedDict):
    was: str
    now: str


class GuiltyStep(TypedDict):
    call: int  # of the app to its model, counted from 1
    part: str


TrialName = Literal[
    "current",
    "baseline",
    "oldReplies",
    "frozenUnderOldChecks",
    "frozenUnderNewChecks",
    "judgedAgain",
]


class EvidenceRecord(TypedDict, total=False):
    against: str
    changes: dict[str, list[str]]
    step: GuiltyStep
    servedModel: ServedModel
    context: str  # same or changed, where a judge's context comes from the run
    record: PastCount
    usual: PastCount
    current: ProbeCount
    baseline: ProbeCount
    oldReplies: ProbeCount
    frozenUnderOldChecks: ProbeCount
    frozenUnderNewChecks: ProbeCount
    judgedAgain: ProbeCount  # the very reply that failed
    probability: Number
    rate: Number
    interval: list[Number]
    repeat: int
    passRate: Number


class EditRecord(TypedDict):
    part: str
    removed: list[str]
    added: list[str]
    call: NotRequired[int]
    textLine: NotRequired[int]
    file: NotRequired[str]
    line: NotRequired[int]


class Culprit(TypedDict):
    status: str
    reason: str
    edits: list[EditRecord]
    of: int
    probes: NotRequired[int]


class Group(TypedDict):
    """A finding that several reds share. Each of them holds an equal copy."""

    id: str
    finding: str
    cases: int
    was: NotRequired[Number]
    now: NotRequired[Number]
    fall: NotRequired[list[Number]]
    p: NotRequired[Number]


class Triage(TypedDict):
    verdict: str
    confidence: str
    reason: str
    evidence: EvidenceRecord
    scope: NotRequired[Literal["case", "group"]]
    group: NotRequired[Group]
    culprit: NotRequired[Culprit]
    usage: NotRequired[UsageRecord]
