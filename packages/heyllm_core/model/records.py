"""The records of the stream.

They are TypedDicts, so mypy checks each field while unknown ones pass through. The reader's
validation and the stream's JSON Schema both come from these definitions. A field is required only
if a reader cannot do without it, since users trim streams with jq.
"""

import os
import time
from typing import Any, Literal, NotRequired, TypedDict

from heyllm_core.model.attempts import Attempt, Scores
from heyllm_core.model.cases import Case, LayerRecord, Shard, ShardNumber
from heyllm_core.model.faults import Fault
from heyllm_core.model.status import FailureRecord, Status
from heyllm_core.model.triage import Triage
from heyllm_core.model.usage import UsageRecord
from heyllm_core.model.values import JsonObject, Number, Spec
from heyllm_core.model.weighing import Weighed, Weighing

PROTOCOL = 1
DRY_RUN = "a dry run"  # the reason of a result that was only resolved


class BudgetRecord(TypedDict):
    id: str
    limit: int


class Acceptance(TypedDict):
    id: str
    change: str


class Against(TypedDict):
    """What a branch's record says, beside that at its merge base."""

    ref: str
    commit: NotRequired[str]
    accepted: list[Acceptance]
    falls: list[str]  # the cases and layers that it shows to be worse, which fail the run


class Start(TypedDict):
    type: Literal["start"]
    protocol: int
    run: str
    suite: NotRequired[str]
    profile: NotRequired[str]
    cases: NotRequired[int]
    total: NotRequired[int]
    pairs: NotRequired[int]
    layers: NotRequired[list[LayerRecord]]
    selection: NotRequired[JsonObject]
    shard: NotRequired[Shard]
    startedAt: NotRequired[Number]
    budget: NotRequired[BudgetRecord]
    against: NotRequired[Against]


class Result(Scores):
    type: Literal["result"]
    id: str
    status: Status
    name: NotRequired[str]
    tags: NotRequired[list[str]]
    cached: NotRequired[bool]
    resumed: NotRequired[bool]  # what it took over was got live by the run that this one resumes
    replayed: NotRequired[bool]  # every call to its model was frozen or cached
    reason: NotRequired[str]
    failures: NotRequired[list[FailureRecord]]
    attempts: NotRequired[list[Attempt]]
    usage: NotRequired[UsageRecord]
    subjectUsage: NotRequired[UsageRecord]
    simulatorUsage: NotRequired[UsageRecord]  # not part of `usage`
    case: NotRequired[Case]
    resolved: NotRequired[Spec]
    durationMs: NotRequired[Number]
    leftRunning: NotRequired[bool]  # its command started a server, which ends with heyllm-exec
    reruns: NotRequired[int]  # of its app, besides its attempts
    excused: NotRequired[str]  # chance or known
    checksChanged: NotRequired[bool]  # under --against: since the record at the merge base
    weighed: NotRequired[Weighed]
    triage: NotRequired[Triage]
    cacheKey: NotRequired[str]  # under which the judge stores its verdict, if no reply is kept


class LabelledRow(TypedDict):
    line: int
    id: NotRequired[Any]
    human: NotRequired[str]
    judge: NotRequired[str | None]
    reasoning: NotRequired[str]
    error: NotRequired[str]


class Label(TypedDict):
    """A person's verdict beside the judge's, with all that its row says about its origin."""

    line: int
    human: bool
    judge: bool
    case: NotRequired[str]
    replyHash: NotRequired[str]
    criterion: NotRequired[str]
    rubric: NotRequired[str]  # a hash of the questions and pass marks
    setting: NotRequired[str]  # a hash of what the judge read besides the reply
    judgeModel: NotRequired[str]
    servedModel: NotRequired[str]
    random: NotRequired[bool]
    picked: NotRequired[bool]  # by a person who could see the judge's verdict
    sample: NotRequired[str]  # a hash of all the replies that it was drawn from


class Calibration(TypedDict):
    type: Literal["calibration"]
    file: str
    rows: int
    n: int
    judge: NotRequired[str]
    agreement: NotRequired[Number | None]
    agreementInterval: NotRequired[list[Number] | None]
    kappa: NotRequired[Number | None]
    kappaInterval: NotRequired[list[Number] | None]
    confusion: dict[str, dict[str, int]]
    disagreements: list[LabelledRow]
    unscored: list[LabelledRow]
    labels: NotRequired[list[Label]]  # the rows that are pass or fail on both sides
    otherLines: NotRequired[list[int]]  # those of the other rows
    usage: NotRequired[UsageRecord]


SENT_BY = "sent by "  # starts the `source` of a prompt that came through the tap


class Mutant(TypedDict):
    """An instruction that was removed, or a fault that was planted."""

    type: Literal["mutant"]
    source: str  # of the prompt, or the file of the case that had the fault
    lines: list[int]
    text: str  # the instruction, or what came of the fault
    status: str
    prompt: str
    by: NotRequired[str | None]
    reason: NotRequired[str]
    cached: NotRequired[bool]
    usage: NotRequired[UsageRecord]
    # These are of a fault.
    id: NotRequired[str]
    place: NotRequired[str]  # the call, in words
    fault: NotRequired[Fault]
    outcome: NotRequired[str]
    seen: NotRequired[dict[str, int]]  # how often its probes had each outcome
    write: NotRequired[bool]  # whether the call was one
    reply: NotRequired[str]
    yaml: NotRequired[str]


class PromptRecord(TypedDict):
    type: Literal["prompt"]
    prompt: str
    source: str
    text: str
    passWithout: list[str]
    unverifiedWithout: NotRequired[list[str]]
    cases: NotRequired[int]
    usage: NotRequired[UsageRecord]


class Notice(TypedDict):
    type: Literal["notice"]
    level: str
    message: str
    tool: NotRequired[str]
    id: NotRequired[str]
    appRuns: NotRequired[int]  # how often that tool's probes ran the user's app


class End(TypedDict):
    type: Literal["end"]
    run: str
    cases: NotRequired[int]
    results: NotRequired[int]
    mutants: NotRequired[int]


# A record of another type is passed on. Code that tests `type` never meets one.
Record = Start | Case | Result | Weighing | Calibration | Mutant | PromptRecord | Notice | End

RECORD_TYPES: dict[str, type] = {
    "start": Start,
    "case": Case,
    "result": Result,
    "weighing": Weighing,
    "calibration": Calibration,
    "mutant": Mutant,
    "prompt": PromptRecord,
    "notice": Notice,
    "end": End,
}


def new_start() -> Start:
    return {"type": "start", "protocol": PROTOCOL, "run": new_run_id()}


def new_run_id() -> str:
    return f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{os.urandom(4).hex()}"


def notice(level: str, message: str, tool: str, case_id: str | None = None) -> Notice:
    """`level` is info, warning or error. An error makes the run NOT VERIFIED."""
    record: Notice = {"type": "notice", "level": level, "message": message, "tool": tool}
    if case_id is not None:
        record["id"] = case_id
    return record


def is_error(record: Record) -> bool:
    return record["type"] == "notice" and record["level"] == "error"


def shard_label(shard: ShardNumber) -> str:
    return f"{shard['index']}/{shard['count']}"
