"""What the management commands see, whichever kind of store it came from."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from heyllm_core.model.values import JsonObject


@dataclass(frozen=True, eq=False)
class Entry:
    fingerprint: str
    model: str
    record: JsonObject  # what --json prints
    case: str | None = None
    criterion: str | None = None  # None for a baseline, as is `verdict`
    verdict: str | None = None
    item: str = ""

    @property
    def order(self) -> tuple[str, ...]:
        return self.case or "", (self.criterion or "").lower(), self.model, self.fingerprint


@dataclass(frozen=True)
class Findings:
    count: int
    problems: list[str]
    unreadable: bool = False


class Store(Protocol):
    path: Path
    has_cases: bool

    def entries(self) -> Iterator[Entry]: ...

    def verify(self) -> Findings: ...

    def remove(self, doomed: list[Entry]) -> None: ...
