"""The flags of heyllm-mutate."""

from collections.abc import Sequence
from dataclasses import dataclass

from heyllm_core.experiments.pipe import ProbeOptions


@dataclass(frozen=True)
class Options(ProbeOptions):
    unit: str | None = None  # None is "paragraph"
    changed_only: bool = False
    always: Sequence[str] = ()
