"""What the management commands see, whichever kind of store it came from."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from heyllm_core.identity.requests import readable_parts
from heyllm_core.model.values import JsonObject


@dataclass(frozen=True, eq=False)
class Entry:
    fingerprint: str
    model: str
    record: JsonObject  # what --json prints
    case: str | None = None
    criterion: str | None = None  # None for a baseline or a call, as is `verdict`
    verdict: str | None = None
    item: str = ""

    @property
    def is_call(self) -> bool:
        return self.record.get("type") == "call"

    @property
    def is_baseline(self) -> bool:
        return self.verdict is None and not self.is_call

    @property
    def order(self) -> tuple[str, ...]:
        if self.is_call:
            return self.case or "", "\uffff", f"{self.record['number']:09}"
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


def parts_of_call(entry: Entry) -> JsonObject:
    """What was asked and answered, for a person to read."""
    call = entry.record
    return readable_parts(call["path"], call["request"]) | {
        "answer": call.get("said", call.get("json", call.get("text")))
    }
