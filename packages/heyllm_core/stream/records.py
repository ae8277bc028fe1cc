"""The vocabulary of the stream. Records stay dicts, so fields that we do not know pass through."""

import enum
import os
import time
from dataclasses import dataclass, replace
from typing import Any, Self

PROTOCOL = 1
DRY_RUN = "a dry run"  # the reason of a result that was only resolved

Record = dict[str, Any]


class Status(enum.StrEnum):
    PASS = "pass"
    FAIL = "fail"
    UNVERIFIED = "unverified"
    INCONCLUSIVE = "inconclusive"
    SKIPPED = "skipped"
    HALTED = "halted"
    PENDING = "pending"


RED = (Status.FAIL, Status.INCONCLUSIVE)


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
        return replace(self, path=f"{prefix}, {self.path}" if self.path else prefix)

    def record(self) -> Record:
        return {key: value for key, value in vars(self).items() if value is not None}


def new_run_id() -> str:
    return f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{os.urandom(4).hex()}"


def notice(level: str, message: str, **fields: Any) -> Record:
    """`level` is info, warning or error. An error makes the run NOT VERIFIED."""
    return {"type": "notice", "level": level, "message": message, **fields}


def is_error(record: Record) -> bool:
    return bool(record["type"] == "notice" and record["level"] == "error")


def layer_of(record: Record) -> Record:
    """The layer of a case or result. One that lost it counts as gated, which is the safe side."""
    layer: Record | None = record.get("case", record).get("layer")
    return layer or {"name": record["id"].partition("/")[0], "position": 0, "gate": True}


def place_of(result: Record) -> Record | None:
    """The `file` and `line` that a failure points to: its dataset row, or else its case."""
    case = result.get("case", {})
    place = case.get("row") or case.get("source")
    return {"file": place["file"], "line": place["line"]} if place else None


def telling_attempt(result: Record) -> Record:
    """The first attempt that ended as the case did."""
    attempts: list[Record] = result.get("attempts") or [{}]
    return next((a for a in attempts if a.get("status") == result["status"]), attempts[0])


def tally_of(result: Record) -> tuple[int, int]:
    """How many of its attempts passed, and how many failed."""
    statuses = [attempt.get("status") for attempt in result.get("attempts", ())]
    return statuses.count(Status.PASS), statuses.count(Status.FAIL)


def shard_label(shard: Record) -> str:
    return f"{shard['index']}/{shard['count']}"
