"""What a kind hands over while it observes."""

from collections.abc import Callable, Generator
from typing import NamedTuple, TypeVar, cast

from heyllm_core.checks.check import Expect
from heyllm_core.model.attempts import Attempt
from heyllm_core.model.failure import Failure
from heyllm_core.model.observation import Observation
from heyllm_core.model.steps import Step
from heyllm_core.text.bodies import readable
from heyllm_core.text.display import excerpt

# How much of a command's or a server's output a record keeps. Checks always see all of it.
_KEPT = 16_000
_Step = TypeVar("_Step", bound=Step)


class Checkpoint(NamedTuple):
    """An observation, with what the case expects of it."""

    seen: Observation
    expect: Expect
    graded: bool = False  # the case's rubric and metrics apply to its reply
    ends_if_red: bool = False
    explain: Callable[[], list[Failure]] = list  # what more is known, once a check has failed


Checkpoints = Generator[Checkpoint, None, None]


class AttemptLog:
    """An attempt's record as it grows, so that an error loses nothing that came before it."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.fields: Attempt = {}  # the summary of the steps
        self.scores: dict[str, list[float]] = {}  # of each `$check`, by its function's name
        self.turn: int | None = None  # the one that is under way, counted from 1

    @property
    def label(self) -> str:
        return f"turn {self.turn}" if self.turn else ""

    def add(self, step: _Step) -> _Step:
        """Returns the step as the record holds it."""
        kept = _shortened(step)
        if self.turn:
            kept = kept.copy()
            kept["turn"] = self.turn
        self.steps.append(kept)
        return cast(_Step, kept)

    def insert(self, at: int, steps: list[Step]) -> None:
        """For what happened within a step that is logged already."""
        later, self.steps[at:] = self.steps[at:], []
        for step in steps:
            self.add(step)
        self.steps += later


def _shortened(step: Step) -> Step:
    if step["type"] == "http":
        return {**step, "text": excerpt(readable(step["text"]), _KEPT)}
    if step["type"] == "process":  # A test runner says at its end what went wrong.
        stdout, stderr = (
            excerpt(t, _KEPT, around=len(t)) for t in (step["stdout"], step["stderr"])
        )
        return {**step, "stdout": stdout, "stderr": stderr}
    return step
