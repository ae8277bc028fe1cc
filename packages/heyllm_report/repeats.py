"""What cases with `repeat` tell beyond their status: how often all attempts pass, and any does."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from heyllm_core import statistics
from heyllm_core.model.records import Result
from heyllm_core.model.results import tally_of
from heyllm_core.model.values import JsonObject
from heyllm_core.text.display import count


class Repeats:
    def __init__(self) -> None:
        self._cases: dict[int, Counter[int]] = defaultdict(Counter)  # by attempts, then by passes

    def add(self, result: Result) -> None:
        attempts = len(result.get("attempts", ()))
        passes, failures = tally_of(result)
        if attempts > 1 and passes + failures == attempts:
            self._cases[attempts][passes] += 1

    def records(self) -> list[JsonObject]:
        """A case is one observation in each figure, since its attempts are not independent."""
        records = []
        for k, by_passes in sorted(self._cases.items()):
            cases = by_passes.total()
            figures = {
                "passAll": statistics.proportion(by_passes[k], cases),
                "passAny": statistics.proportion(cases - by_passes[0], cases),
                "attempt": statistics.mean([passes / k for passes in by_passes.elements()]),
            }
            shown = {n: {"mean": f.value, "interval": [f.low, f.high]} for n, f in figures.items()}
            records.append({"k": k, "cases": cases, **shown})
        return records

    def lines(self) -> Iterator[str]:
        for record in self.records():
            k = record["k"]
            yield (
                f"{count(record['cases'], 'case')} with {k} attempts: "
                f"pass^{k} {_described(record['passAll'])}, "
                f"pass@{k} {_described(record['passAny'])}, "
                f"one attempt {_described(record['attempt'])}"
            )


def _described(figure: JsonObject) -> str:
    low, high = figure["interval"]
    return f"{figure['mean']:.2f} ({low:.2f} to {high:.2f})"
