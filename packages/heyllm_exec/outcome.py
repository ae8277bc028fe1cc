"""What a kind returns."""

from collections.abc import Sequence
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
    cached: bool = False
    fields: Record = field(default_factory=dict)  # more for the result

    @classmethod
    def of(
        cls, failures: list[Failure], briefs: Sequence[Record] = (), /, **observed: object
    ) -> Self:
        """The outcome of a single attempt, with what it saw. A failure needs no judge."""
        if briefs and not failures:
            attempt = {"status": Status.PENDING, **observed, "briefs": briefs}
            return cls(Status.PENDING, [], [attempt])
        status = Status.FAIL if failures else Status.PASS
        return cls(status, failures, [{"status": status, **observed}])

    def as_attempt(self) -> Record:
        failures = [failure.record() for failure in self.failures]
        return {**next(iter(self.attempts), {}), "status": self.status, "failures": failures}

    @classmethod
    def of_error(cls, error: CaseError) -> Self:
        status = Status.FAIL if isinstance(error, Failed) else Status.UNVERIFIED
        return cls(status, [Failure(error.path, error.message)])
