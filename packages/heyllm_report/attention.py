"""The results that need attention, in groups, with those that decided the verdict first."""

import enum
from dataclasses import dataclass, field
from typing import NamedTuple

from heyllm_core.model.records import Result
from heyllm_core.model.results import layer_of
from heyllm_core.model.status import RED, Status
from heyllm_core.text.display import count, excerpt, some
from heyllm_report.details import first_failure
from heyllm_report.findings import group_of
from heyllm_report.notices import natural, outline

NEEDS_ATTENTION = (*RED, Status.UNVERIFIED, Status.PENDING)
# What a user can mend comes first, and chance last. "" is a red that was not triaged.
_CAUSES = (
    "your-change",
    "config-changed",
    "model-drift",
    "judge-drift",
    "",
    "no-snapshot",
    "inconclusive",
    "flaky",
)


class Weight(enum.IntEnum):
    """In the order in which they outweigh each other in the verdict."""

    UNVERIFIED = 0
    GATED = 1
    WARN_ONLY = 2
    NONE = 3


class Rank(NamedTuple):
    weight: Weight
    cause: int = 0


def cause_of(result: Result) -> str:
    return result["triage"]["verdict"] if "triage" in result else ""


def rank_of(result: Result) -> Rank:
    if result["status"] not in NEEDS_ATTENTION:
        return Rank(Weight.NONE)
    if result["status"] not in RED:
        return Rank(Weight.UNVERIFIED)
    cause = cause_of(result) if cause_of(result) in _CAUSES else ""
    weight = Weight.GATED if layer_of(result)["gate"] else Weight.WARN_ONLY
    return Rank(weight, _CAUSES.index(cause))


@dataclass
class Group:
    rank: Rank
    cause: str
    finding: str | None  # the id of the finding that its reds share
    failure: str  # that of its first case
    ids: list[str] = field(default_factory=list)

    @property
    def title(self) -> str:
        if self.rank.weight is Weight.UNVERIFIED:
            return count(len(self.ids), "unverified case")
        kind = "gated red" if self.rank.weight is Weight.GATED else "warn-only red"
        return count(len(self.ids), kind) + (f", {self.cause.upper()}" if self.cause else "")

    @property
    def named(self) -> str:
        return some(sorted(self.ids, key=natural), 3)


class Attention:
    def __init__(self) -> None:
        self._groups: dict[object, Group] = {}

    def add(self, result: Result) -> None:
        if result["status"] not in NEEDS_ATTENTION:
            return
        rank, cause, failure = rank_of(result), cause_of(result), excerpt(first_failure(result))
        finding = group["id"] if (group := group_of(result)) else None
        key = rank, cause, finding, outline(failure) if rank.weight is Weight.UNVERIFIED else ""
        self._groups.setdefault(key, Group(rank, cause, finding, failure)).ids.append(result["id"])

    def groups(self) -> list[Group]:
        return sorted(self._groups.values(), key=lambda group: (group.rank, -len(group.ids)))

    def rank_of_finding(self, finding: str) -> Rank:
        return min(
            (group.rank for group in self._groups.values() if group.finding == finding),
            default=Rank(Weight.NONE),
        )
