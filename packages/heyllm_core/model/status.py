"""How a case, an attempt or a model's reply ended, and the ways in which it fell short."""

import enum
from dataclasses import dataclass, replace
from typing import NotRequired, Self, TypedDict, cast

from heyllm_core.errors import CaseError


class Status(enum.StrEnum):
    PASS = "pass"
    FAIL = "fail"
    UNVERIFIED = "unverified"
    INCONCLUSIVE = "inconclusive"
    SKIPPED = "skipped"
    HALTED = "halted"
    PENDING = "pending"


RED = (Status.FAIL, Status.INCONCLUSIVE)


class Finish(enum.StrEnum):
    STOP = "stop"
    LENGTH = "length"
    REFUSED = "refused"


class FailureRecord(TypedDict):
    path: str
    message: str
    expected: NotRequired[str]
    actual: NotRequired[str]
    detail: NotRequired[str]
    forbidden: NotRequired[bool]
    obstacle: NotRequired[str]


@dataclass(frozen=True)
class Failure:
    path: str
    message: str
    expected: str | None = None
    actual: str | None = None
    detail: str | None = None  # further lines for a person to read
    forbidden: bool | None = None  # a check for absence found what it forbids
    obstacle: str | None = None

    @classmethod
    def of_error(cls, error: CaseError, path: str = "") -> Self:
        return cls(error.path or path, error.message, obstacle=error.obstacle)

    @classmethod
    def between(cls, path: str, expected: str, actual: str) -> Self:
        return cls(path, f"expected {expected}, got {actual}", expected, actual)

    def under(self, prefix: str) -> Self:
        """The same failure, with a prefix such as "turn 2" before its path."""
        return replace(self, path=", ".join(filter(None, [prefix, self.path])))

    def record(self) -> FailureRecord:
        given = {key: getattr(self, key) for key in FailureRecord.__annotations__}
        return cast(FailureRecord, {key: text for key, text in given.items() if text is not None})
