"""What heyllm-gate adds to the stream, for layers with `gate: auto`."""

import enum
from collections.abc import Mapping
from typing import Any, Literal, NotRequired, TypedDict

from heyllm_core.model.status import FailureRecord
from heyllm_core.model.triage import PastCount, ProbeCount
from heyllm_core.model.usage import UsageRecord
from heyllm_core.model.values import Number


class Ruling(enum.StrEnum):
    """What the gate made of one red."""

    NONE_PASSES = "none-passes"
    UNRECORDED = "unrecorded"  # its layer has no record, so it only warns
    LEAK = "leak"
    KNOWN = "known"
    CERTAIN = "certain"  # chance has no part in it
    NEW = "new"
    FELL = "fell"
    LAYER_FELL = "layer-fell"
    UNASKED = "unasked"  # the run had failed already
    STRICT = "strict"  # only in reports
    CHANCE = "chance"
    OPEN = "open"  # the evidence could not be had


EXCUSES = (Ruling.CHANCE, Ruling.KNOWN)
BLOCKING = frozenset(Ruling) - {*EXCUSES, Ruling.UNRECORDED, Ruling.OPEN}


class Trend(enum.StrEnum):
    """What it made of several cases together."""

    HELD = "held"
    FELL = "fell"
    BETTER = "better"
    OPEN = "open"


class Weighed(TypedDict):
    ruling: str
    reason: str
    usual: NotRequired[PastCount]
    again: NotRequired[ProbeCount]  # the probes that it got for being red
    obstacle: NotRequired[str]  # why it is open


class GroupRecord(TypedDict):
    """A layer's cases on one model, or those of them that were edited."""

    trend: str
    cases: int
    was: Number
    now: Number
    attempts: int  # behind `now`
    alpha: Number  # its share of the error budget
    evidence: list[Number]  # of a fall; those of several shards add up
    evidenceOfRise: list[Number]
    model: NotRequired[str]  # where a layer compares several
    edited: NotRequired[bool]
    couldMiss: NotRequired[Number]  # a fall of the rate; absent if even the largest could be missed
    problem: NotRequired[str]


class Leak(FailureRecord):
    id: str


class Weighing(TypedDict):
    type: Literal["weighing"]
    layer: str
    groups: list[GroupRecord]
    nonePasses: NotRequired[bool]
    uncompared: NotRequired[int]  # cases without a usual rate for today's checks
    mended: NotRequired[list[str]]  # known reds that passed
    leaks: NotRequired[list[Leak]]  # met in probes of greens
    asked: NotRequired[dict[str, ProbeCount]]  # by id: the probes that any case might have got
    usage: NotRequired[UsageRecord]


def name_of_group(layer: str, model: str, *, is_edited_part: bool) -> str:
    name = f"{layer} on {model}" if model else layer
    return f"the edited cases of {name}" if is_edited_part else name


def ruling_of(result: Mapping[str, Any]) -> str:
    """Empty if the gate has made none."""
    return str(result["weighed"]["ruling"]) if "weighed" in result else ""
