"""What a kind returns."""

from dataclasses import dataclass, field
from typing import Self

from heyllm_core.errors import CaseError, Failed
from heyllm_core.stream.records import Failure, Record, Status


@dataclass
class Outcome:
    status: Status
    failures: list[Failure] = field(default_factory=list)
    attempts: list[Record] = field(default_factory=list)
    reason: str = ""  # why it was skipped or halted

    @classmethod
    def of(cls, failures: list[Failure], **observed: object) -> Self:
        """The outcome of a single attempt, with what it saw."""
        status = Status.FAIL if failures else Status.PASS
        return cls(status, failures, [{"status": status, **observed}])

    @classmethod
    def of_error(cls, error: CaseError) -> Self:
        status = Status.FAIL if isinstance(error, Failed) else Status.UNVERIFIED
        return cls(status, [Failure(error.path, error.message)])
