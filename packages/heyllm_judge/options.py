"""The flags of heyllm-judge as a filter."""

from dataclasses import dataclass

from heyllm_core.cli.filters import FilterOptions


@dataclass
class Options(FilterOptions):
    calibrate: str | None = None
    no_ledger: bool = False
    update_baseline: bool = False

    def __post_init__(self) -> None:
        if self.probe and self.judgments == "update" and not self.freeze:
            self.judgments = "frozen"
