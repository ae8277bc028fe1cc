"""The flags of heyllm-triage."""

from dataclasses import dataclass

from heyllm_core.probing.prober import ProbeOptions


@dataclass(frozen=True)
class Options(ProbeOptions):
    bisect: bool = False
    resume: bool = False
