"""What the attempts showed besides their scores: their cost, and where the two sides part."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple

from heyllm_compare.paired_trial import Side, pairs_in
from heyllm_core.errors import Obstacle
from heyllm_core.experiments.engine import Outcome
from heyllm_core.model.cases import is_tapped
from heyllm_core.model.records import Result
from heyllm_core.model.results import answer_in, obstacle_to, steps_in, telling_attempt
from heyllm_core.model.status import Status
from heyllm_core.model.steps import CallStep, Step, calls_in, errors_in
from heyllm_core.model.usage import Usage, is_model_of
from heyllm_core.model.values import JsonObject
from heyllm_core.text import jsontext
from heyllm_core.text.display import excerpt
from heyllm_core.text.trees import children

SIDES = ("old", "new")
_LONGEST_REPLY = 2000
_MOST_FLIPPED = 100
_REFUSED = re.compile(r"HTTP (400|422)\b")
_ABOUT_A_FIELD = re.compile(
    r"(?i)param|argument|support|permitted|allowed|deprecated|unknown|field"
)


class _Spent(NamedTuple):
    """By one attempt, without its judge."""

    usage: Usage
    milliseconds: float


class Observations:
    def __init__(self, moved: JsonObject | None) -> None:
        """`moved` is the tapped provider whose calls go elsewhere on the new side, if one is."""
        self.other_models: set[str] = set()  # that it was asked for, and that did not move
        self.lack_a_write: set[str] = set()  # the cases whose old side met one without an answer
        self._moved = moved
        self._refused: dict[str, JsonObject] = {}  # by parameter
        self._accepted: set[str] = set()  # the parameters of calls that the new side answered
        self._spent: tuple[list[_Spent], list[_Spent]] = [], []
        self._pairs: Counter[str] = Counter()
        self._passes: Counter[Side] = Counter()
        self._examples: dict[Side, JsonObject] = {}  # of a pair that only this side passed

    def note(self, sides: Sequence[Side], outcomes: Sequence[Outcome]) -> None:
        for case, old, new in pairs_in(sides, outcomes):
            if not old.result or not new.result:
                continue
            for call in calls_in(steps_in(new.result)):
                if "movedFrom" in call:
                    self._accepted.update(_parameters_of(call))
                elif self._moved and call["provider"] == self._moved["name"]:
                    self.other_models.add(call["model"])
            if obstacle_to(old.result) == Obstacle.WRITE:
                self.lack_a_write.add(case)
            elif old.passed is not None and new.passed is None:
                self._note_rejection(new.result)
            elif old.passed is not None and not self.is_idle(old, new):
                self._note_pair(case, old.result, new.result)

    def is_idle(self, old: Outcome, new: Outcome) -> bool:
        """Whether a tapped app got by on both sides without the model that is compared."""
        if not (self._moved and old.result and new.result) or None in (old.passed, new.passed):
            return False
        own = (c for c in calls_in(steps_in(old.result)) if c["provider"] == self._moved["name"])
        has_asked = any(is_model_of(call["model"], self._moved) for call in own)
        has_moved = any("movedFrom" in call for call in calls_in(steps_in(new.result)))
        return is_tapped(new.result["case"]) and not has_asked and not has_moved

    @property
    def rejected(self) -> list[JsonObject]:
        """An error may name a parameter that it takes in other requests, as for a long prompt."""
        return [each for name, each in self._refused.items() if name not in self._accepted]

    def _note_pair(self, case: str, old: Result, new: Result) -> None:
        """Only whole pairs count, so that like is compared with like."""
        self._pairs[case] += 1
        for is_new, own, other in ((False, old, new), (True, new, old)):
            side, has_passed = Side(case, is_new), own["status"] == Status.PASS
            self._spent[is_new].append(_spent_by(own))
            self._passes[side] += has_passed
            if has_passed and other["status"] != Status.PASS and side not in self._examples:
                self._examples[side] = _example(old, new)

    def _note_rejection(self, result: Result) -> None:
        for step in errors_in(steps_in(result)):
            if step["type"] == "call" and "movedFrom" in step and (name := _parameter_named(step)):
                found = {"parameter": name, "provider": step["provider"], "message": step["error"]}
                self._refused.setdefault(name, found)

    def sides(self) -> JsonObject:
        return {name: _totals(spent) for name, spent in zip(SIDES, self._spent, strict=True)}

    def flipped(self) -> list[JsonObject]:
        """The cases that one side passed more often, with the greatest falls first."""
        found = []
        for case, pairs in self._pairs.items():
            old, new = (self._passes[Side(case, is_new)] for is_new in (False, True))
            if old != new:
                passes = {"passes": {"old": old, "new": new}, "pairs": pairs}
                rank = (new - old) / pairs, new - old, case
                found.append(
                    (rank, {"id": case, **passes, **self._examples[Side(case, new > old)]})
                )
        return [each for _, each in sorted(found, key=lambda each: each[0])[:_MOST_FLIPPED]]


def _spent_by(result: Result) -> _Spent:
    attempt = telling_attempt(result)
    times = [turn.get("latencyMs") for turn in attempt.get("turns") or [attempt]]
    whole = result.get("durationMs", 0) if None in times else sum(filter(None, times))
    return _Spent(Usage.from_record(result.get("subjectUsage") or result.get("usage")), whole)


def _totals(attempts: Sequence[_Spent]) -> JsonObject:
    usage = sum((each.usage for each in attempts), Usage())
    is_priced = usage.calls and usage.priced == usage.calls
    return {
        "attempts": len(attempts),
        "usage": usage.record(),
        "cost": round(usage.cost, 9) if is_priced else None,
        "latencyMs": round(median(each.milliseconds for each in attempts)) if attempts else None,
    }


def _example(old: Result, new: Result) -> JsonObject:
    replies = (excerpt(answer_in(telling_attempt(each)), _LONGEST_REPLY) for each in (old, new))
    failure = next(each for result in (old, new) for each in result["failures"][:1])
    message = failure["message"].partition("\n")[0]
    return {
        "replies": dict(zip(SIDES, replies, strict=True)),
        "failure": excerpt(f"{failure['path']}: {message}", _LONGEST_REPLY),
        "parting": _parting(steps_in(old), steps_in(new)),
    }


def _parting(old: Sequence[Step], new: Sequence[Step]) -> JsonObject | None:
    """The first call of an app that the models answered otherwise."""
    for number, pair in enumerate(itertools.zip_longest(_moves(old), _moves(new)), 1):
        if pair[0] != pair[1]:
            said = (move and excerpt(move, _LONGEST_REPLY) for move in pair)
            return {"call": number, **dict(zip(SIDES, said, strict=True))}
    return None


def _moves(steps: Sequence[Step]) -> list[str]:
    """What the model did in each call. Words that come with a tool's call change no path."""
    tools: dict[int, list[str]] = defaultdict(list)
    last = None
    for step in steps:
        if step["type"] == "tool" and last:
            args = jsontext.dumps(step["args"], sort=True).decode()
            tools[id(last)].append(f"{step['name']}({args})")
        elif step["type"] != "tool":
            last = step
    made = ((sorted(tools[id(call)]), call["text"]) for call in calls_in(steps))
    return [f"calls {', '.join(calls)}" if calls else saying(text) for calls, text in made]


def saying(text: str) -> str:
    return f"says {jsontext.dumps(text.strip()).decode()}"


def _parameter_named(call: CallStep) -> str:
    """The first of its own that the provider's error names. Later ones are often advice."""
    if not _REFUSED.match(call["error"]) or "context" in call["error"].lower():
        return ""  # The advice for a prompt that is too long often names `max_tokens`.
    found = []
    for name in _parameters_of(call):
        word = "_?".join(map(re.escape, re.split(r"_|(?=[A-Z])", name)))
        is_a_word = name.isalpha() and name.islower()
        # A name such as `user` or `stop` may be only a word of the sentence.
        is_clear = not is_a_word or (len(name) > 4 and _ABOUT_A_FIELD.search(call["error"]))
        pattern = rf"\b{word}\b" if is_clear else rf"(['\"`]|: ){word}\b(?! \w)"
        if named := re.search(pattern, call["error"], re.IGNORECASE):
            found.append((named.start(), name))
    return min(found, default=(0, ""))[1]


def _parameters_of(call: CallStep) -> Iterator[str]:
    """Google, Bedrock and Ollama keep their parameters one level down."""
    yield from ["tools"] if call["tools"] else ()
    for name, value in call["params"].items():
        is_a_group = name.lower().endswith(("config", "options")) and isinstance(value, dict)
        yield from (str(key) for key, _ in children(value)) if is_a_group else ()
        yield name
