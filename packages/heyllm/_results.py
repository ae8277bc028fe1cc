"""What `heyllm.run` returns."""

from dataclasses import dataclass, field
from typing import Any, Literal, Self, cast

from heyllm_core.model import records
from heyllm_core.model.results import telling_attempt

Status = Literal["pass", "fail", "unverified", "inconclusive", "skipped", "halted", "pending"]


@dataclass(frozen=True)
class Failure:
    path: str
    message: str


@dataclass(frozen=True)
class Usage:
    input_tokens: int
    output_tokens: int
    calls: int
    unmetered: int  # calls that came without figures

    @classmethod
    def _of(cls, record: dict[str, Any]) -> Self:
        return cls(*(record[key] for key in ("inputTokens", "outputTokens", "calls", "unmetered")))


@dataclass(frozen=True)
class Triage:
    verdict: str
    confidence: str
    reason: str


@dataclass(frozen=True)
class Result:
    id: str
    name: str
    layer: str
    status: Status
    tags: tuple[str, ...]
    failures: tuple[Failure, ...]
    text: str | None  # the reply that tells the most
    score: float | None
    metrics: dict[str, float]
    cached: bool
    usage: Usage
    triage: Triage | None
    record: dict[str, Any] = field(repr=False)  # all that the stream holds

    def __bool__(self) -> bool:
        return self.status == "pass"

    @classmethod
    def _of(cls, record: dict[str, Any]) -> Self:
        cause = record.get("triage")
        return cls(
            id=record["id"],
            name=record["name"],
            layer=record["case"]["layer"]["name"],
            status=record["status"],
            tags=tuple(record["tags"]),
            failures=tuple(Failure(f["path"], f["message"]) for f in record["failures"]),
            text=telling_attempt(cast(records.Result, record)).get("text"),
            score=record.get("score"),
            metrics=record.get("metrics", {}),
            cached=record["cached"],
            usage=Usage._of(record["usage"]),
            triage=cause and Triage(cause["verdict"], cause["confidence"], cause["reason"]),
            record=record,
        )


@dataclass(frozen=True)
class Report:
    """True only if the exit code is 0, so that `assert heyllm.run()` verifies something."""

    exit_code: int
    headline: Literal["PASS", "WARN", "FAIL", "NOT VERIFIED"]
    reasons: tuple[str, ...]
    results: tuple[Result, ...] = field(repr=False)
    summary: dict[str, Any] = field(repr=False)  # as in --report json; {} if nothing could start
    output: str = field(repr=False)  # what the command printed

    @property
    def ok(self) -> bool:
        return self.exit_code == 0

    def __bool__(self) -> bool:
        return self.ok

    def __getitem__(self, name: str) -> Result:
        """The result with this id, or the only one with this name."""
        found = [r for r in self.results if r.id == name]
        found = found or [r for r in self.results if r.name == name]
        if len(found) != 1:
            raise KeyError(f"{len(found)} results are called {name!r}")
        return found[0]
