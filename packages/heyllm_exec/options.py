"""The flags of heyllm-exec."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    root: str | None = None
    keep_going: bool = False
    concurrency: int | None = None
    max_spend: int | None = None
    judgments: str | None = None
    calls: str | None = None
    dry_run: bool = False
    resume: bool = False
    probe: bool = False
    changed_only: bool = False
    always: Sequence[str] = ()

    @property
    def keeps_no_state(self) -> bool:
        return self.probe or self.dry_run
