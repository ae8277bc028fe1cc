"""Plays a baseline's replies to today's app, and sees what it asks and how it ends. It is free."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Self

from heyllm_core.errors import Unverified
from heyllm_core.experiments.engine import Engine
from heyllm_core.experiments.probes import Probe
from heyllm_core.experiments.requests import Comparison
from heyllm_core.experiments.sequential import tally_of_one, total
from heyllm_core.experiments.services import asks_the_same
from heyllm_core.model.records import Result
from heyllm_core.model.results import steps_in, telling_attempt
from heyllm_core.model.status import Status
from heyllm_core.model.steps import Step, calls_in
from heyllm_core.statistics import Tally
from heyllm_core.store.entries import with_values_of
from heyllm_core.store.personal import patterns_of
from heyllm_core.text.jsontext import as_text

_MOST_ROUNDS = 3  # of binding, since a fresh value may lead to another
_STEADY = 3  # failures in a row


@dataclass
class OnOldReplies:
    comparison: Comparison
    tally: Tally = (0, 0)  # with the old parts put back
    result: Result | None = None  # of the app as it is

    @classmethod
    def of(cls, probe: Probe, old: Sequence[Step], live: Sequence[Step], engine: Engine) -> Self:
        """`live` are the steps of a real run. Raises Unverified if the app cannot be run."""
        comparison, first, others = compare_on(old, old, probe, [live], engine)
        old = with_values_of(steps_in(first), old, old, probe.case)
        if comparison.detours or comparison.models:
            return cls(comparison)

        def put_back() -> Result:
            playing = probe.playing(old, comparison.fresh).unjudged()
            return engine.result_of(playing.patched(comparison.patches()))

        result = put_back() if comparison.differences else first
        is_unpatched = telling_attempt(result).get("unpatched")
        if not is_unpatched and comparison.compare_layouts(old, steps_in(result), others):
            result = put_back()
        if telling_attempt(result).get("unpatched"):
            comparison.detours.append("its requests cannot be rewritten as they were")
            return cls(comparison)
        tally = _tally_of(result)
        while not tally[0] and tally[1] < _STEADY:
            tally = total([tally, _tally_of(put_back())])
        return cls(comparison, tally, first)

    @property
    def is_red(self) -> bool:
        return self.tally == (0, _STEADY)

    @property
    def obstacles(self) -> list[str]:
        """Why today's app with the old parts put back cannot stand for the old app."""
        found = list(self.comparison.detours)
        found += [f"it no longer makes what was call {n}" for n in self.comparison.unmade]
        if self.tally[1]:
            found.append(f"it fails on the old replies{'' if self.is_red else ' at times'}")
        return found


def compare_on(
    played: Sequence[Step],
    old: Sequence[Step],
    probe: Probe,
    runs: list[Sequence[Step]],
    engine: Engine,
    fresh: Collection[str] = (),
) -> tuple[Comparison, Result, list[Sequence[Step]]]:
    """How the probe's requests differ from `old` when it gets the replies in `played`.

    With it come that run's result, and the steps of all other runs of today's app.
    """
    replies = as_text([call.get("reply") for call in calls_in(played)])
    for _ in range(_MOST_ROUNDS):
        playing, others = probe.playing(played, fresh).unjudged(), runs
        result = engine.result_of(playing)
        old = with_values_of(steps_in(result), old, old, probe.case)
        comparison = Comparison.of_a_replay(old, steps_in(result), [], probe.spec)
        if comparison.differences:
            others = [steps_in(engine.result_of(playing)), *runs]
            comparison = Comparison.of_a_replay(old, steps_in(result), others, probe.spec)
        quoted = {value for value in comparison.fresh if value in replies}.difference(fresh)
        fresh = comparison.fresh = comparison.fresh.union(fresh)
        if not quoted:
            break
    return comparison, result, others


def _tally_of(result: Result) -> Tally:
    if result["status"] not in (Status.PASS, Status.FAIL) or not result["attempts"]:
        raise Unverified(result["failures"][0]["message"])
    return tally_of_one(result["status"] == Status.PASS)


def asks_services_alike(
    old: Sequence[Step],
    result: Result,
    again: Probe,
    engine: Engine,
    among: Callable[[Sequence[Step]], Sequence[Step]] = list,
) -> bool:
    """`result` is of today's app on the old replies. `again` shows what differs on every run."""
    runs, patterns = [among(steps_in(result))], patterns_of(again.case)
    if asks_the_same(among(old), runs, again.spec, patterns):
        return True
    runs.append(among(steps_in(engine.result_of(again))))
    return asks_the_same(among(old), runs, again.spec, patterns)
