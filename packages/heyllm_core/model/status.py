"""How a case, an attempt or a model's reply ended, and the ways in which it fell short."""

import enum
from dataclasses import dataclass, replace
from typing import NotRequired, Self, TypedDict, cast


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


@dataclass(frozen=True)
class Failure:
    path: str
    message: str
    expected: str | None = None
    actual: str | None = None
    detail: str | None = None  # further lines for a person to read

    @classmethod
    def between(cls, path: str, expected: str, actual: str) -> Self:
        return cls(path, f"expected {expected}, got {actual}", expected, actual)

    def under(self, prefix: str) -> Self:
        """The same failure, with a prefix such as "turn 2" before its path."""
        return replace(self, path=", ".join(filter(None, [prefix, self.path])))

    def record(self) -> FailureRecord:
        given = {key: getattr(self, key) for key in FailureRecord.__annotations__}
        return cast(FailureRecord, {key: text for key, text in given.items() if text is not None})
