"""What a kind hands over while it observes, and how the case came out."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import NamedTuple, Self, TypeVar, cast

from heyllm_core.checks.check import Expect
from heyllm_core.errors import CaseError, Failed, Unverified
from heyllm_core.model.attempts import Attempt, Scores
from heyllm_core.model.observation import Observation
from heyllm_core.model.status import Failure, Status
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
        kept = _as_kept(step)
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


def _as_kept(step: Step) -> Step:
    if step["type"] == "http":
        return {**step, "text": excerpt(readable(step["text"]), _KEPT)}
    if step["type"] == "service":
        from heyllm_core.exchange.service_calls import without_credentials

        return without_credentials(step)
    if step["type"] == "process":  # A test runner says at its end what went wrong.
        stdout, stderr = (
            excerpt(t, _KEPT, around=len(t)) for t in (step["stdout"], step["stderr"])
        )
        return {**step, "stdout": stdout, "stderr": stderr}
    return step


class Skipped(Exception):
    """The case turns out to have nothing to do. The message says why."""


@dataclass
class Outcome:
    status: Status
    failures: list[Failure] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    reason: str = ""  # why it was skipped or halted
    cached: bool = False
    error: Unverified | None = None  # what cut it short
    scores: Scores | None = None  # of an earlier pass that stands
    cache_key: str | None = None  # under which the judge stores its verdict

    def doubt(self, failure: Failure) -> None:
        """Whatever its checks said, nothing was verified."""
        self.failures, self.status = [failure, *self.failures], Status.UNVERIFIED
        for attempt in self.attempts:
            attempt["status"] = Status.UNVERIFIED
            attempt.pop("briefs", None)

    @classmethod
    def of_error(cls, error: CaseError) -> Self:
        status = Status.FAIL if isinstance(error, Failed) else Status.UNVERIFIED
        return cls(status, [Failure.of_error(error)])
