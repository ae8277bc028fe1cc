"""What heyllm-gate found of each layer, with the shards of a suite taken together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from heyllm_core.experiments import falls
from heyllm_core.model.values import JsonObject
from heyllm_core.model.weighing import GroupRecord, Leak, Trend, Weighing, name_of_group
from heyllm_core.text.display import count, some


@dataclass
class WeighedLayer:
    name: str
    parts: list[Weighing] = field(default_factory=list)  # one for each shard

    @cached_property
    def groups(self) -> list[GroupRecord]:
        """Ask only once the stream has ended."""
        alike: dict[object, list[GroupRecord]] = {}
        for group in (group for part in self.parts for group in part["groups"]):
            alike.setdefault((group.get("model"), group.get("edited")), []).append(group)
        return list(map(_together, alike.values()))

    def groups_that(self, trend: Trend) -> list[GroupRecord]:
        return [group for group in self.groups if group["trend"] == trend]

    @property
    def none_passes(self) -> bool:
        return all(part.get("nonePasses") for part in self.parts)

    @property
    def leaks(self) -> list[Leak]:
        return [leak for part in self.parts for leak in part.get("leaks", ())]

    @property
    def mended(self) -> list[str]:
        return [case_id for part in self.parts for case_id in part.get("mended", ())]

    @property
    def uncompared(self) -> int:
        return sum(part.get("uncompared", 0) for part in self.parts)

    def title(self, group: GroupRecord) -> str:
        return name_of_group(self.name, group.get("model", ""), is_edited_part="edited" in group)

    def falls(self) -> Iterator[str]:
        for group in self.groups_that(Trend.FELL):
            yield f"{self.title(group)} fell {_from_to(group)}"

    def gains(self) -> Iterator[str]:
        for group in self.groups_that(Trend.BETTER):
            yield f"{self.title(group)} got better, {_from_to(group)}"
        if mended := self.mended:
            verb = "passes" if len(mended) == 1 else "pass"
            yield f"{count(len(mended), 'known red')} now {verb}: {some(mended, 3)}"

    def limits(self) -> Iterator[str]:
        """What a run without a regression could have missed."""
        for group in (group for group in self.groups if "edited" not in group):
            if "couldMiss" in group:
                fall = f"a fall of under {_points(group['couldMiss'])}"
                yield f"{fall} from {group['was']:.0%} in {self.title(group)}"
            else:
                yield f"any fall in {self.title(group)} that left its cases passing at times"
        if self.uncompared:
            cases = f"{count(self.uncompared, 'case')} of {self.name}"
            yield f"anything short of steady failure in the {cases} without a usual rate"

    def record(self) -> JsonObject:
        internal = ("alpha", "evidence", "evidenceOfRise")
        return {
            "layer": self.name,
            "groups": [{k: v for k, v in g.items() if k not in internal} for g in self.groups],
            "uncompared": self.uncompared,
            "mended": self.mended,
            "leaks": self.leaks,
        }


def _together(shards: Sequence[GroupRecord]) -> GroupRecord:
    """A fall that no shard could show alone may show in all of them."""
    if len(shards) == 1:
        return shards[0]
    cases = sum(each["cases"] for each in shards)
    whole: GroupRecord = {
        **shards[0],
        "cases": cases,
        "was": round(sum(each["was"] * each["cases"] for each in shards) / cases, 4),
        "now": round(sum(each["now"] * each["cases"] for each in shards) / cases, 4),
        "attempts": sum(each["attempts"] for each in shards),
    }
    alpha, trends = sum(each["alpha"] for each in shards), {each["trend"] for each in shards}

    def is_shown(evidence: Iterator[list[float]]) -> bool:
        return falls.is_shown([sum(logs) for logs in zip(*evidence, strict=False)], alpha)

    if Trend.FELL in trends or is_shown(each["evidence"] for each in shards):
        whole["trend"] = Trend.FELL
    elif Trend.OPEN in trends:
        whole["trend"] = Trend.OPEN
    else:
        has_risen = is_shown(each["evidenceOfRise"] for each in shards)
        whole["trend"] = Trend.BETTER if has_risen else Trend.HELD
    whole.pop("couldMiss", None)
    # A fall of all rates is caught if any one shard catches it.
    if shares := [each["couldMiss"] / each["was"] for each in shards if "couldMiss" in each]:
        whole["couldMiss"] = round(min(shares) * whole["was"], 4)
    return whole


def _from_to(group: GroupRecord) -> str:
    return f"from {group['was']:.0%} to {group['now']:.0%}"


def _points(fall: float) -> str:
    """Rounded up, so that the claim stays true."""
    return count(-int(-100 * round(fall, 4) // 1), "point")
