"""The flags of heyllm-judge as a filter."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass
class Options:
    root: str | None = None
    concurrency: int | None = None
    max_spend: int | None = None
    calibrate: str | None = None
    no_ledger: bool = False
    resume: bool = False
    probe: bool = False
    changed_only: bool = False
    always: Sequence[str] = ()
    judgments: str | None = None  # None is "live"
    calls: str | None = None
    update_baseline: bool = False

    def __post_init__(self) -> None:
        if self.probe and self.judgments == "update":  # A probe keeps nothing.
            self.judgments = "frozen"
