"""How an app's calls to services differ from those in a baseline: in the request, or the answer."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from heyllm_core.exchange.service_calls import request_in, route_of_step
from heyllm_core.exchange.varying import Change, changes_between, closeness, differ_only_in
from heyllm_core.experiments.steadying import steadied
from heyllm_core.model.steps import ServiceStep, Step, calls_in, service_calls_in
from heyllm_core.model.values import Spec
from heyllm_core.store import personal
from heyllm_core.text import jsontext
from heyllm_core.text.clock import is_the_present
from heyllm_core.text.key_shapes import looks_random
from heyllm_core.text.secrets import words_in
from heyllm_core.text.words import changed_lines


class Pair(NamedTuple):
    """Two calls that stand for each other."""

    old: ServiceStep  # with today's personal data in place of its stand-ins
    new: ServiceStep
    others: list[ServiceStep]  # from further runs of today's app, which show what differs anyway
    spec: Spec

    @property
    def is_the_same_request(self) -> bool:
        then, now, *others = map(request_in, (self.old, self.new, *self.others))
        headers = [each.get("sentHeaders") for each in (self.old, self.new, *self.others)]
        has_new_headers = headers[0] != headers[1] and len(set(headers[1:])) == 1
        is_edited = steadied(then, now, others, self.spec, is_data=False).is_edited
        return not is_edited and not has_new_headers

    @property
    def has_another_answer(self) -> bool:
        """From the service itself, to the same request."""
        is_stubbed = "stubbed" in self.old or "stubbed" in self.new
        differs = _answer_in(self.old) != _answer_in(self.new)
        return differs and not is_stubbed and self.is_the_same_request

    @property
    def is_telling(self) -> bool:
        """Whether its answers differ in more than their ids and times."""
        return not _are_alike(self._old_answer, _answer_in(self.new), self.spec)

    @property
    def lines(self) -> list[str]:
        return changed_lines(self._old_answer, _answer_in(self.new))

    @property
    def _old_answer(self) -> Any:
        """With today's values where those differ on every run."""
        then, now, *others = map(_answer_in, (self.old, self.new, *self.others))
        return steadied(then, now, others, self.spec, is_data=True).value


def pairs(
    old: Sequence[Step],
    new: Sequence[Step],
    others: Sequence[Sequence[Step]],
    spec: Spec,
    patterns: Sequence[str],
) -> list[Pair]:
    now = service_calls_in(new)
    seconds = [dict(_counterparts(now, service_calls_in(each))) for each in others]
    return [
        Pair(
            personal.bound(then, now[number], patterns),
            now[number],
            [each[number] for each in seconds if number in each],
            spec,
        )
        for number, then in _counterparts(now, service_calls_in(old))
    ]


def asks_the_same(
    old: Sequence[Step], runs: Sequence[Sequence[Step]], spec: Spec, patterns: Sequence[str]
) -> bool:
    """Whether the first of these runs makes the old requests, and no others."""
    found = pairs(old, runs[0], runs[1:], spec, patterns)
    is_whole = len(found) == len(service_calls_in(old)) == len(service_calls_in(runs[0]))
    return is_whole and all(each.is_the_same_request for each in found)


def with_old_ids(ran: Sequence[ServiceStep], old: Sequence[Step], spec: Spec) -> list[ServiceStep]:
    """The old call in place of each that is the same but for its ids and times.

    A write is never sent twice, so nothing else could show that those differ on every run.
    """
    then = dict(_counterparts(ran, service_calls_in(old)))

    def whole(call: ServiceStep) -> object:
        return [request_in(call), _answer_in(call)]

    return [
        then[n] if n in then and _are_alike(whole(then[n]), whole(call), spec) else call
        for n, call in enumerate(ran)
    ]


def _are_alike(old: Any, new: Any, spec: Spec) -> bool:
    """A value that the case itself names is no mere id."""
    written = jsontext.as_text(spec)

    def is_incidental(change: Change) -> bool:
        if is_the_present(change.new):
            return True
        is_an_id = looks_random(change.new) or words_in(change.key)[-1:] == ["id"]
        return is_an_id and not re.search(rf"(?<!\w){re.escape(change.old)}(?!\w)", written)

    return differ_only_in(filter(is_incidental, changes_between(old, new)), old, new)


def calls_before(call: ServiceStep, steps: Sequence[Step]) -> int:
    """How many calls to a model came before it."""
    return len(calls_in(steps[: next(n for n, each in enumerate(steps) if each is call)]))


def _counterparts(
    calls: Sequence[ServiceStep], among: Sequence[ServiceStep]
) -> Iterator[tuple[int, ServiceStep]]:
    """For the position of each call, the likest of the others. Each of those is taken once."""
    left = dict(enumerate(among))
    for number, call in enumerate(calls):
        alike = [n for n, each in left.items() if route_of_step(each) == route_of_step(call)]
        if alike:
            likest = max(alike, key=lambda n: closeness(request_in(left[n]), request_in(call)))
            yield number, left.pop(likest)


def _answer_in(step: ServiceStep) -> Any:
    text = step.get("text")
    body = jsontext.digest(step["base64"])[:12] if "base64" in step else text
    return {"status": step.get("status"), "body": jsontext.loads_or(text, text) if text else body}
