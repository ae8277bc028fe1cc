"""Plays a baseline's replies to today's app, and sees what it asks and how it ends. It is free."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

from heyllm_core.errors import Unverified
from heyllm_core.model.cases import Case
from heyllm_core.model.records import Result
from heyllm_core.model.results import telling_attempt
from heyllm_core.model.status import Status
from heyllm_core.model.steps import Step
from heyllm_core.probing.inference import tally_of_one, total
from heyllm_core.probing.probes import Probe
from heyllm_core.probing.requests import Comparison
from heyllm_core.statistics import Tally

Run = Callable[[Case], Result]
_STEADY = 3  # failures in a row


@dataclass
class OnOldReplies:
    comparison: Comparison
    tally: Tally = (0, 0)  # with the old parts put back
    result: Result | None = None  # the last of those runs

    @classmethod
    def of(cls, probe: Probe, old: Sequence[Step], live: Sequence[Step], run: Run) -> Self:
        """`live` are the steps of a real run. Raises Unverified if the app cannot be run."""
        playing = probe.playing(old).unjudged()
        result = run(playing.record())
        steps = steps_in(result)
        comparison = Comparison.of_a_replay(old, steps, [], probe.spec)
        if comparison.differences:
            others = [steps_in(run(playing.record())), live]
            comparison = Comparison.of_a_replay(old, steps, others, probe.spec)
        if comparison.detours or comparison.models:
            return cls(comparison)
        patched = playing.patched(comparison.patches()).record()
        if comparison.differences:
            result = run(patched)
        if telling_attempt(result).get("unpatched"):
            comparison.detours.append("its requests cannot be rewritten as they were")
            return cls(comparison)
        tally = _tally_of(result)
        while not tally[0] and tally[1] < _STEADY:
            tally = total([tally, _tally_of(result := run(patched))])
        return cls(comparison, tally, result)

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


def steps_in(result: Result) -> list[Step]:
    return telling_attempt(result).get("steps", [])


def _tally_of(result: Result) -> Tally:
    if result["status"] not in (Status.PASS, Status.FAIL) or not result["attempts"]:
        raise Unverified(result["failures"][0]["message"])
    return tally_of_one(result["status"] == Status.PASS)
