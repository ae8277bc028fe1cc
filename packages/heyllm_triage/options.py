"""The flags of heyllm-triage."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    root: str | None = None
    concurrency: int | None = None
    max_spend: int | None = None
    judgments: str | None = None
