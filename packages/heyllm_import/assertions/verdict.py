"""The checks that together decide a test, given its weights, sets and threshold."""

import itertools
from collections.abc import Iterator
from typing import Any

from heyllm_import.assertions import code, graded, measured, texts
from heyllm_import.assertions.assertion import Assertion, CannotFail, Check, Setting
from heyllm_import.source import At, NotCarried
from heyllm_import.workspace import Topic

_SET = "assert-set"
_MOST_WEIGHED = 8  # Beyond this, the ways to reach a threshold are too many to read.


class Verdict:
    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        self.losses: list[NotCarried] = []
        self.idle: set[int] = set()  # the ids of the assertions that decide nothing
        test = setting.test
        self.checks = self._of_group(test.assertions, test.get("threshold"), 0)

    def _of_group(self, members: list[At], threshold: At, least: float) -> list[Check]:
        try:
            weights = [_weight(each) for each in members]
            own = None if threshold.value is None else threshold.number("a `threshold`")
            if own is not None and own > 1:
                raise NotCarried(threshold, "a threshold above 1 has no counterpart")
        except NotCarried as loss:
            self.losses.append(loss)
            return []
        if own is not None:
            own = max(own, least)  # The score of a set counts towards the threshold around it.
        if own is not None and own <= 0:
            self._leave_out(members, "a threshold of 0 lets any reply pass", threshold)
            return []
        weighed = []
        for member, weight in zip(members, weights, strict=True):
            # A set must hold whatever its weight, unless a threshold decides.
            if weight or (own is None and member.get("type").value == _SET):
                weighed.append((weight, self._of_member(member, max(least, own or 0))))
            else:
                self._leave_out([member], "an assertion of weight 0 always passes", member)
        checks = [check for _, each in weighed for check in each]
        if own is None or not checks:
            return checks
        return self._reaching(own, weighed, members, threshold) or checks

    def _of_member(self, at: At, least: float) -> list[Check]:
        if at.get("type").value == _SET:
            return self._of_group(list(at.get("assert").loaded()), at.get("threshold"), least)
        try:
            assertion = Assertion(at, self._setting, least)
            return [_translated(assertion), *measured.of_transforms(assertion)]
        except CannotFail as why:
            if assertion.is_negated:
                self.losses.append(assertion.refusal(f"can never pass, since {why}"))
            elif at.get("transform").value:
                self.losses.append(NotCarried(at, f"only its transform can fail, since {why}"))
            else:
                self._leave_out([at], f"this assertion cannot fail, since {why}", at)
        except NotCarried as loss:
            self.losses.append(loss)
        return []

    def _reaching(
        self, threshold: float, weighed: list[tuple[float, list[Check]]], members: list[At], at: At
    ) -> list[Check]:
        """One check for all the ways to reach the threshold, or none if each must hold."""
        specs = [_text_spec(checks) for _, checks in weighed]
        types = (str(each.get("type").value).removeprefix("not-") for each in members)
        is_binary = all(name in texts.TYPES for name in types)
        if is_binary and None not in specs and len(specs) <= _MOST_WEIGHED:
            ways = list(_ways([weight for weight, _ in weighed], threshold))
            if len(ways[0]) == len(specs):
                return []
            options = [
                {"$all": [specs[i] for i in way]} if way[1:] else specs[way[0]] for way in ways
            ]
            return [Check({"text": {"$any": options} if options[1:] else options[0]})]
        said = "each assertion must pass and reach this threshold, and none makes up for another"
        self._setting.workspace.remarks.add(Topic.STRICTER, said, at)
        return []

    def _leave_out(self, members: list[At], why: str, at: At) -> None:
        self.idle.update(id(each.value) for each in leaves(members))
        if members:
            self._setting.workspace.remarks.add(Topic.LEFT_OUT, why, at)


def leaves(members: list[At]) -> Iterator[At]:
    for each in members:
        if each.get("type").value == _SET:
            yield from leaves(each.get("assert").each())
        else:
            yield each


def _translated(assertion: Assertion) -> Check:
    if not isinstance(assertion.at.value, dict) or "$ref" in assertion.at.value:
        raise NotCarried(assertion.at, "this is no assertion, or its $ref leads nowhere")
    for module in (texts, code, graded):
        if assertion.type in module.TYPES:
            check: Check = module.translate(assertion)
            return check
    if assertion.type in measured.TYPES:
        return measured.TYPES[assertion.type](assertion)
    raise assertion.refusal("has no counterpart")


def _weight(at: At) -> float:
    weight = 1 if at.get("weight").value is None else at.get("weight").number("a `weight`")
    if weight < 0:
        raise NotCarried(at, "a weight below 0 has no counterpart")
    return weight


def _text_spec(checks: list[Check]) -> Any:
    is_one_on_text = len(checks) == 1 and checks[0].expect.keys() == {"text"}
    return checks[0].expect["text"] if is_one_on_text else None


def _ways(weights: list[float], threshold: float) -> Iterator[tuple[int, ...]]:
    """The smallest sets of assertions whose share of the weight reaches the threshold."""
    found: list[set[int]] = []
    for size in range(1, len(weights) + 1):
        for way in itertools.combinations(range(len(weights)), size):
            share = sum(weights[index] for index in way) / sum(weights)
            if share >= threshold and not any(smaller <= set(way) for smaller in found):
                found.append(set(way))
                yield way
