"""How the requests that an app makes now differ from those that it made, on the same replies."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from heyllm_core.identity.requests import OldCalls, in_step
from heyllm_core.model.calls import TOOL_RESULT, Parts, Patch, named_parts
from heyllm_core.model.steps import CallStep, Step, calls_in
from heyllm_core.model.values import Spec
from heyllm_core.probing.steadying import steadied
from heyllm_core.text.differences import changed_lines
from heyllm_core.text.display import some


@dataclass(frozen=True, eq=False)
class Difference:
    call: int  # counted from 1
    part: str
    then: Any
    now: Any
    is_random: bool = False  # its words differ from run to run
    is_edited: bool = True  # or it is only that

    @property
    def lines(self) -> list[str]:
        return changed_lines(self.then, self.now)


@dataclass
class Comparison:
    requests: list[Parts] = field(default_factory=list)  # as they are now
    differences: list[Difference] = field(default_factory=list)
    models: list[Difference] = field(default_factory=list)  # where it asks for another
    detours: list[str] = field(default_factory=list)  # how its path has changed
    unmade: list[int] = field(default_factory=list)  # old calls that it no longer makes

    @classmethod
    def of_a_replay(
        cls, old: Sequence[Step], new: Sequence[Step], others: Iterable[Sequence[Step]], spec: Spec
    ) -> Self:
        """`others` are further runs of today's app, which show what differs anyway."""
        found, then = cls(), calls_in(old)
        seconds = [_by_old_position(then, calls_in(other)) for other in others]
        unmatched = OldCalls(then)
        for call in (step for step in new if step["type"] == "call"):
            taken = unmatched.take(call["path"], call)
            if taken is None:
                found.requests.append(named_parts(call))
                found.detours.append(f"call {len(found.requests)} is one that it did not make")
            else:
                found._add(then[taken], call, [s[taken] for s in seconds if taken in s], spec)
        found.unmade = [position + 1 for position in unmatched.left]
        found._compare_relays(old, new)
        return found

    @classmethod
    def of_a_live_run(cls, old: Sequence[Step], new: Sequence[Step], spec: Spec) -> Self:
        """As far as its replies were the old ones."""
        found, then, now = cls(), calls_in(old), calls_in(new)
        for one, other in in_step(then, now):
            found._add(then[one], now[other], [], spec)
        found._compare_relays(old, new)
        return found

    def _add(self, old: CallStep, new: CallStep, others: Sequence[Parts], spec: Spec) -> None:
        then, now = named_parts(old), named_parts(new)
        self.requests.append(now)
        number = len(self.requests)
        if old["model"] != new["model"]:
            self.models.append(Difference(number, "model", old["model"], new["model"]))
        if _shape(old) != _shape(new):
            self.detours.append(f"call {number} {_how_shapes_differ(then, now)}")
        for part in (part for part in now if part in then):
            seconds = [other[part] for other in others if part in other]
            is_data = part.startswith(TOOL_RESULT)
            value, *flags = steadied(then[part], now[part], seconds, spec, is_data=is_data)
            if value != now[part]:
                self.differences.append(Difference(number, part, value, now[part], *flags))
            elif sorted(_properties_in(then[part])) != sorted(_properties_in(now[part])):
                self.detours.append(f"call {number} has a schema in `{part}` in another order")

    def _compare_relays(self, old: Sequence[Step], new: Sequence[Step]) -> None:
        then, now = _models_by_path(old), _models_by_path(new)
        for path in (path for path in now if now[path] != then.get(path, now[path])):
            self.models.append(Difference(0, f"model of {path}", then[path], now[path]))

    @property
    def distinct(self) -> list[Difference]:
        """Each at the first call that has it, since later ones repeat what went before."""
        first: dict[object, Difference] = {}
        for each in self.differences:
            changed = tuple(line for line in each.lines if line[:1] in "+-")
            first.setdefault((each.part, each.is_random or changed), each)
        return list(first.values())

    def patches(self, values: Mapping[Difference, Any] | None = None) -> list[Patch]:
        """What puts the old parts back; or, with `values`, those in their place."""
        patches: list[Patch] = [{"now": parts, "then": {}, "whole": []} for parts in self.requests]
        for each in self.differences:
            value = each.then if values is None else values[each]
            if value != each.now:
                patches[each.call - 1]["then"][each.part] = value
                patches[each.call - 1]["whole"] += [each.part] * each.is_random
        return patches if any(patch["then"] for patch in patches) else []


def _by_old_position(then: Sequence[CallStep], calls: Sequence[CallStep]) -> dict[int, Parts]:
    return {one: named_parts(calls[other]) for one, other in in_step(then, calls)}


def _shape(call: CallStep) -> object:
    """What cannot be put back: which messages there are, and the tool calls in them."""
    made = (each for message in call["messages"] for each in message.get("toolCalls", ()))
    return list(named_parts(call)), [(each["name"], each["args"]) for each in made]


def _properties_in(value: Any, key: str = "") -> Iterator[list[str]]:
    """Their order steers what a model writes, though it makes no two values unequal."""
    if isinstance(value, dict) and key == "properties":
        yield list(value)
    if isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _properties_in(item, str(name))


def _how_shapes_differ(then: Parts, now: Parts) -> str:
    gone, new = (
        [name for name in one if name not in other] for one, other in ((then, now), (now, then))
    )
    said = [f"now has {some(new)}"] * bool(new) + [f"no longer has {some(gone)}"] * bool(gone)
    return " and ".join(said) or "has its messages in another order, or other tool calls in them"


def _models_by_path(steps: Sequence[Step]) -> dict[str, str]:
    return {
        step["path"]: str(step["request"]["model"])
        for step in steps
        if step["type"] == "relay" and isinstance(step["request"], dict)
        if "model" in step["request"]
    }
