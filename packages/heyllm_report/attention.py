"""The results that need attention, in groups, with those that decided the verdict first."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from heyllm_core.model.records import Result
from heyllm_core.model.results import layer_of, obstacle_to
from heyllm_core.model.status import RED, Status
from heyllm_core.model.weighing import EXCUSES, Ruling, ruling_of
from heyllm_core.text.display import count, excerpt, some
from heyllm_report import advice
from heyllm_report.details import first_failure
from heyllm_report.findings import group_of
from heyllm_report.notices import natural, outline
from heyllm_report.standing import Weight, cause_of, is_uncompared, weight_of

NEEDS_ATTENTION = (*RED, Status.UNVERIFIED, Status.PENDING)
# What a user can mend comes first, and chance last. "" is a red that was not triaged.
_CAUSES = (
    "your-change",
    "config-changed",
    "service-changed",
    "model-drift",
    "judge-drift",
    "",
    "no-snapshot",
    "inconclusive",
    "flaky",
)
_NOUNS = {
    Weight.UNVERIFIED: "unverified case",
    Weight.GATED: "gated red",
    Weight.UNWEIGHED: "unweighed red",
    Weight.WARN_ONLY: "warn-only red",
    Weight.UNRECORDED: "unrecorded red",
}
# For several reds. One alone has a reason of its own, with its counts.
_WHY: dict[str, str] = {
    Ruling.NONE_PASSES: "none of the cases of their layer that were run passes",
    Ruling.LEAK: "each failed a check for absence, which it never did when recorded",
    Ruling.KNOWN: "they failed when they were recorded too",
    Ruling.CERTAIN: "chance has no part in them",
    Ruling.NEW: "they are new or their checks changed, and they fail steadily",
    Ruling.FELL: "each fell from its usual rate",
    Ruling.UNASKED: "they were not asked to the end, since other reds block already",
    Ruling.CHANCE: "asked again, none fell from its usual rate",
}
_MOST_STEPS = 2


class Rank(NamedTuple):
    weight: Weight
    cause: int = 0


def rank_of(result: Result) -> Rank:
    if result["status"] not in RED:
        return Rank(weight_of(result))
    cause = cause_of(result) if cause_of(result) in _CAUSES else ""
    return Rank(weight_of(result), _CAUSES.index(cause))


@dataclass
class Group:
    rank: Rank
    cause: str
    finding: str | None  # the id of the finding that its reds share
    ruling: str  # the gate's
    example: Result  # the first
    ids: list[str] = field(default_factory=list)
    layers: dict[str, None] = field(default_factory=dict)
    steps: dict[str, None] = field(default_factory=dict)  # what to do next

    @property
    def title(self) -> str:
        if self.rank.weight is Weight.EXCUSED:
            return f"{count(len(self.ids), 'red')} excused as {self.example['excused']}"
        is_blamed = self.cause and self.rank.weight is not Weight.UNVERIFIED
        noun = count(len(self.ids), _NOUNS[self.rank.weight])
        return f"{noun}, {self.cause.upper()}" if is_blamed else noun

    @property
    def named(self) -> str:
        return some(sorted(self.ids, key=natural), 3)

    @property
    def why(self) -> str:
        if self.rank.weight is Weight.UNVERIFIED:
            return ""  # Its failure stands just below, and may be long.
        if self.cause and len(self.ids) == 1 and self.ruling not in (*EXCUSES, Ruling.LEAK):
            return self.example["triage"]["reason"]
        if self.ruling and (len(self.ids) == 1 or self.ruling not in _WHY):
            return self.example["weighed"]["reason"]
        if is_uncompared(self.example):
            return "they have no usual rate for today's checks, and none fails steadily"
        return _WHY.get(self.ruling, "")


class Attention:
    def __init__(self) -> None:
        self._groups: dict[object, Group] = {}

    def add(self, result: Result) -> None:
        if result["status"] in NEEDS_ATTENTION:
            self._add(result, [result["id"]])

    def _add(self, result: Result, ids: list[str]) -> None:
        rank, cause = rank_of(result), cause_of(result)
        finding = shared["id"] if (shared := group_of(result)) else None
        ruling, layer = ruling_of(result), layer_of(result)
        # The gate's reds stay apart by layer, since what all shards show may overrule them.
        apart = layer["name"] if layer.get("auto") else ""
        if is_uncompared(result):
            apart += ", without a usual rate"
        if rank.weight is Weight.UNVERIFIED:
            apart = obstacle_to(result) or outline(excerpt(first_failure(result)))
        group = self._groups.setdefault(
            (rank, cause, finding, "" if finding else ruling, apart),
            Group(rank, cause, finding, ruling, result),
        )
        group.ids += ids
        group.layers[layer["name"]] = None
        if len(group.steps) < _MOST_STEPS:
            group.steps[advice.next_step(result)] = None

    def regroup(self, changed: Callable[[Result], Result]) -> None:
        """For a change that holds alike for all results of a group."""
        for key, group in list(self._groups.items()):
            if (example := changed(group.example)) is not group.example:
                del self._groups[key]
                self._add(example, group.ids)

    def groups(self) -> list[Group]:
        return sorted(self._groups.values(), key=lambda group: (group.rank, -len(group.ids)))

    def reds(self) -> Counter[Weight]:
        found: Counter[Weight] = Counter()
        for group in self._groups.values():
            if group.rank.weight is not Weight.UNVERIFIED:
                found[group.rank.weight] += len(group.ids)
        return found

    def layers_with(self, *weights: Weight) -> list[str]:
        groups = (group for group in self._groups.values() if group.rank.weight in weights)
        return list(dict.fromkeys(name for group in groups for name in group.layers))

    def rank_of_finding(self, finding: str) -> Rank:
        return min(
            (group.rank for group in self._groups.values() if group.finding == finding),
            default=Rank(Weight.NONE),
        )
