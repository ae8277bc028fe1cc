"""Builds probes: copies of a case that make exactly one attempt."""

from dataclasses import dataclass, replace
from typing import Any, Self

from heyllm_core.stream.records import Record
from heyllm_core.suite import anatomy


@dataclass(frozen=True)
class Probe:
    case: Record
    spec: dict[str, Any]  # resolved
    given: Record | None = None  # stands in for the subject: `replies`, or `briefs`

    def record(self) -> Record:
        # Old inputs need not meet today's contract, and saved values are filled in already.
        layer = {key: value for key, value in self.case["layer"].items() if key != "inputs"}
        case = {key: value for key, value in self.case.items() if key != "needs"}
        resolved = {k: v for k, v in self.spec.items() if k not in ("repeat", "passRate")}
        return {**case, "layer": layer, "resolved": resolved, **(self.given or {})}

    def rebuilt(self, inputs: dict[str, Any], checks: dict[str, Any]) -> Self:
        return replace(self, spec=anatomy.join(self.case["kind"], inputs, checks))

    def on_output_of(self, baseline: Record, briefs_now: list[Record] | None = None) -> Self | None:
        """Checks the frozen output in place of a new one. `briefs_now` lends today's criteria."""
        if "briefs" in baseline:
            criteria = {brief.get("turn"): brief.get("criteria") for brief in briefs_now or ()}
            briefs = [
                brief | ({"criteria": criteria.get(brief.get("turn"))} if briefs_now else {})
                for brief in baseline["briefs"]
            ]
            return replace(self, given={"briefs": briefs})
        if is_written(self.spec):
            return self
        return (
            replace(self, given={"replies": baseline["output"]}) if "output" in baseline else None
        )


def is_written(spec: Record) -> bool:
    """Whether what is judged stands in the case itself."""
    return "output" in spec or "transcript" in spec
