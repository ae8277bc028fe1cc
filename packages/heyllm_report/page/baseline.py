"""What a red case answered when it was last recorded as passing."""

from collections.abc import Iterator
from pathlib import Path
from typing import cast

from heyllm_core.model.attempts import StoredTurn
from heyllm_core.model.records import Result
from heyllm_core.model.results import case_of
from heyllm_core.model.turns import content_of, steps_of
from heyllm_core.model.values import JsonObject
from heyllm_core.store.baselines import Baselines
from heyllm_core.store.files import Unreadable
from heyllm_report.page import timeline
from heyllm_report.page.timeline import Line


class BaselineLines:
    def __init__(self) -> None:
        self._stores: dict[str, Baselines] = {}

    def of(self, result: Result) -> list[Line]:
        """Empty if it has no baseline. One that is damaged costs the page only this view."""
        root = case_of(result).get("root", ".")
        if root not in self._stores:
            self._stores[root] = Baselines(Path(root) / ".heyllm")
        try:
            return list(_lines(self._stores[root].get(result["id"]) or {}))
        except Unreadable as error:
            return [timeline.line("error", str(error), tone="unverified")]
        except (LookupError, TypeError, AttributeError, ValueError, OSError):
            said = "its baseline is damaged; restore it from git, or record it again"
            return [timeline.line("error", said, tone="unverified")]


def _lines(baseline: JsonObject) -> Iterator[Line]:
    calls = baseline.get("calls", ())
    if "output" in baseline and (system := baseline["inputs"].get("system")):
        yield timeline.line("system", system, folded=True, shared=True)
    for number, turn in enumerate(baseline.get("output", ()), 1):
        if "user" in turn:
            yield from timeline.message("user", content_of(turn))
        own = [step for step in calls if step.get("turn", 1) == number]
        steps = steps_of(cast(StoredTurn, {"finish": "", "toolCalls": [], **turn}))
        # A baseline keeps no timings, and `steps_of` gives them as zero.
        for step in steps:
            if step["type"] == "model":
                step.pop("latencyMs", None)
        yield from timeline.of_steps([*own, *steps])
    if "output" not in baseline:
        yield from timeline.of_steps(calls)
