"""How a case came out."""

from dataclasses import dataclass, field
from typing import Self

from heyllm_core.errors import CaseError, Failed, Unverified
from heyllm_core.model.attempts import Attempt, Scores
from heyllm_core.model.failure import Failure
from heyllm_core.model.status import Status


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

    @classmethod
    def of_error(cls, error: CaseError) -> Self:
        status = Status.FAIL if isinstance(error, Failed) else Status.UNVERIFIED
        return cls(status, [Failure(error.path, error.message)])
