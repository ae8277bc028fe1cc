"""How the requests that an app makes now differ from those that it made, on the same replies."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from heyllm_core.exchange import fresh_values
from heyllm_core.experiments.steadying import steadied
from heyllm_core.identity.requests import OldCalls, in_step
from heyllm_core.model.calls import TOOL_RESULT, Parts, Patch, named_parts
from heyllm_core.model.steps import CallStep, Step, calls_in
from heyllm_core.model.values import JsonObject, Spec
from heyllm_core.text.display import some
from heyllm_core.text.jsontext import as_text
from heyllm_core.text.secrets import map_texts
from heyllm_core.text.trees import nodes
from heyllm_core.text.words import changed_lines, likeness, without_figures, words_of

LAYOUT = "layout"
_ALIKE = 0.5
_OF_A_REPLY = ("<id>", "<assistant", "<data>", "reasoning")  # signs of one in a layout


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
    spec: Spec
    requests: list[Parts] = field(default_factory=list)  # as they are now
    differences: list[Difference] = field(default_factory=list)
    models: list[Difference] = field(default_factory=list)  # where it asks for another
    detours: list[str] = field(default_factory=list)  # how its path has changed
    unmade: list[int] = field(default_factory=list)  # old calls that it no longer makes
    leftovers: list[str] = field(default_factory=list)  # what differs, and is not put back
    fresh: set[str] = field(default_factory=set)  # old values that the app makes anew on each run
    _old_layouts: dict[int, JsonObject] = field(default_factory=dict)  # by the number of a call
    _positions: dict[int, int] = field(default_factory=dict)  # that number, by its old position

    @classmethod
    def of_a_replay(
        cls, old: Sequence[Step], new: Sequence[Step], others: Iterable[Sequence[Step]], spec: Spec
    ) -> Self:
        """`others` are further runs of today's app, which show what differs anyway."""
        found, then = cls(spec), calls_in(old)
        seconds = [_by_old_position(then, other) for other in others]
        unmatched = OldCalls(then)
        for call in (step for step in new if step["type"] == "call"):
            taken = unmatched.take(call["path"], call)
            if taken is None:
                found.requests.append(named_parts(call))
                how = "is one that it did not make"
                if any(step["type"] == "relay" and step["path"] == call["path"] for step in old):
                    how = "is in a format that the baseline holds unread; record it again"
                found.detours.append(f"call {len(found.requests)} {how}")
            else:
                found._add(taken, then[taken], call, [s[taken] for s in seconds if taken in s])
        found.unmade = [position + 1 for position in unmatched.left]
        found._compare_relays(old, new)
        return found

    @classmethod
    def of_a_live_run(cls, old: Sequence[Step], new: Sequence[Step], spec: Spec) -> Self:
        """As far as its replies were the old ones."""
        found, then, now = cls(spec), calls_in(old), calls_in(new)
        for one, other in in_step(then, now):
            found._add(one, then[one], now[other], [])
        found._compare_relays(old, new)
        found.compare_layouts(old, new, [])
        return found

    def compare_layouts(
        self, old: Sequence[Step], new: Sequence[Step], others: Iterable[Sequence[Step]]
    ) -> bool:
        """Whether any differs. Where `new` had its parts put back, only the rest is found."""
        seconds = [_by_old_position(calls_in(old), other) for other in others]
        known = len(self.differences)
        for position, call in _by_old_position(calls_in(old), new).items():
            number = self._positions.get(position, 0)
            if number not in self._old_layouts or "layout" not in call:
                continue
            varying = [each[position].get("layout") for each in seconds if position in each]
            now = call["layout"]
            then = steadied(self._old_layouts[number], now, varying, self.spec, is_data=False).value
            if then != now:
                self.differences.append(Difference(number, LAYOUT, then, now))
                if _differ_in_a_reply(then, now):
                    self.leftovers.append(f"call {number} sends a reply back in another form")
        return len(self.differences) > known

    def _add(self, position: int, old: CallStep, new: CallStep, others: Sequence[CallStep]) -> None:
        then, now = named_parts(old), named_parts(new)
        self.requests.append(now)
        number = self._positions[position] = len(self.requests)
        if old["model"] != new["model"]:
            self.models.append(Difference(number, "model", old["model"], new["model"]))
        names, seconds = _counterparts(then, now), list(map(named_parts, others))
        for old_name, part in names.items():
            self._add_part(number, part, then[old_name], [each.get(part) for each in seconds])
        if "layout" in old:
            self._old_layouts[number] = _renamed(old["layout"], then, names)
        if not self._has_the_same_tool_calls(old, new):
            self.detours.append(f"call {number} has other tool calls in its messages")
        elif "layout" not in old and list(then) != list(now):
            self.detours.append(f"call {number} {_how_messages_differ(then, now)}")
        self.leftovers += [f"call {number} {how}" for how in _other_differences(old, new)]

    def _add_part(self, number: int, part: str, then: Any, others: list[Any]) -> None:
        now, is_data = self.requests[-1][part], part.startswith(TOOL_RESULT)
        seconds = [other for other in others if other is not None]
        value, *flags = steadied(then, now, seconds, self.spec, is_data=is_data)
        self.fresh |= fresh_values.between(then, value).keys()
        if value != now:
            self.differences.append(Difference(number, part, value, now, *flags))
        elif sorted(_properties_in(then)) != sorted(_properties_in(now)):
            self.detours.append(f"call {number} has a schema in `{part}` in another order")

    def _has_the_same_tool_calls(self, old: CallStep, new: CallStep) -> bool:
        """They cannot be put back. Their arguments may quote a fresh value."""
        then, now = (
            [[c["name"], c["args"]] for each in call["messages"] for c in each.get("toolCalls", ())]
            for call in (old, new)
        )
        if then == now:
            return True
        changed = fresh_values.between(then, now).keys()
        is_alike = without_figures(as_text(then)) == without_figures(as_text(now))
        return is_alike and bool(changed) and changed <= self.fresh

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
            value, patch = each.then if values is None else values[each], patches[each.call - 1]
            if value != each.now and each.part == LAYOUT:
                patch["layouts"] = {"now": each.now, "then": value}
            elif value != each.now:
                patch["then"][each.part] = value
                patch["whole"] += [each.part] * each.is_random
        return patches if any(patch["then"] or "layouts" in patch for patch in patches) else []


def _by_old_position(then: Sequence[CallStep], steps: Sequence[Step]) -> dict[int, CallStep]:
    calls = calls_in(steps)
    return {one: calls[other] for one, other in in_step(then, calls)}


def _counterparts(then: Parts, now: Parts) -> dict[str, str]:
    """Today's name for each old part. Messages are numbered, so one that goes renames the rest."""
    by_kind: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, parts in enumerate((then, now)):
        for name in parts:
            by_kind[name.partition(" (")[0]][side].append(name)
    found: dict[str, str] = {}
    for olds, news in by_kind.values():
        if len(olds) == len(news):
            found |= zip(olds, news, strict=True)
            continue
        pairs = [(likeness(words_of(then[a]), words_of(now[b])), a, b) for a in olds for b in news]
        for share, old, new in sorted(pairs, key=lambda pair: -pair[0]):
            if share >= _ALIKE and old not in found and new not in found.values():
                found[old] = new
    return {old: found[old] for old in then if old in found}


def _renamed(layout: JsonObject, parts: Parts, names: Mapping[str, str]) -> JsonObject:
    """With today's names in its marks. A text that is no longer sent stands in it in full."""
    marks = {f"<{old}>": f"<{new}>" for old, new in names.items()}
    for gone in (name for name in parts if name not in names):
        is_one_text = as_text(layout).count(f"<{gone}>") == 1
        marks[f"<{gone}>"] = parts[gone] if is_one_text else "<a message that is gone>"
    renamed: JsonObject = map_texts(layout, lambda text: marks.get(text, text))
    return renamed


def _differ_in_a_reply(then: JsonObject, now: JsonObject) -> bool:
    """Then a live request gets what the model said in the baseline, and not what it says now."""
    old, new = (
        {as_text(each) for listed in side.values() if isinstance(listed, list) for each in listed}
        for side in (then, now)
    )
    return any(sign in message for message in old - new for sign in _OF_A_REPLY)


def _other_differences(old: CallStep, new: CallStep) -> Iterator[str]:
    if old.get("streamed") != new.get("streamed") and "error" not in new:
        yield "is now streamed" if new.get("streamed") else "is no longer streamed"
    elif old["path"] != new["path"]:
        yield f"now goes to {new['path']}"
    if "layout" in old and old.get("features") != new.get("features"):
        yield "has another beta header"


def _properties_in(value: Any) -> Iterator[list[str]]:
    """Their order steers what a model writes, though it makes no two values unequal."""
    for each in nodes(value):
        if isinstance(each, dict) and isinstance(each.get("properties"), dict):
            yield list(each["properties"])


def _how_messages_differ(then: Parts, now: Parts) -> str:
    gone, new = (
        [name for name in one if name not in other] for one, other in ((then, now), (now, then))
    )
    said = [f"now has {some(new)}"] * bool(new) + [f"no longer has {some(gone)}"] * bool(gone)
    return " and ".join(said) or "has its messages in another order"


def _models_by_path(steps: Sequence[Step]) -> dict[str, str]:
    return {
        step["path"]: str(step["request"]["model"])
        for step in steps
        if step["type"] == "relay" and isinstance(step["request"], dict)
        if "model" in step["request"]
    }
