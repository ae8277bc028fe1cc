"""The pass rate and the mean of each metric, with their n and intervals."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from heyllm_core import statistics
from heyllm_core.checks.grading import metric_names
from heyllm_core.model.records import Result
from heyllm_core.model.results import case_of, tally_of
from heyllm_core.model.status import RED, Status
from heyllm_core.model.values import JsonObject
from heyllm_core.text.display import count
from heyllm_report.correction import rate

PASS_RATE = "pass_rate"


@dataclass
class Series:
    values: dict[str, float] = field(default_factory=dict)  # by case id
    unscored: int = 0  # cases that ran and should have given a value
    halted: int = 0

    def record(self, name: str) -> JsonObject:
        values = list(self.values.values())
        counts = {"n": len(values), "of": len(values) + self.unscored}
        if not values:
            return {"mean": None, "interval": None, **counts}
        is_rate = name == PASS_RATE
        found = (
            statistics.proportion(round(sum(values)), len(values))
            if is_rate
            else statistics.mean(values)
        )
        return {"mean": found.value, "interval": [found.low, found.high], **counts}


class Figures:
    def __init__(self) -> None:
        self.series: dict[str, Series] = {PASS_RATE: Series()}

    def add(self, result: Result) -> None:
        status = result["status"]
        if status == Status.SKIPPED:
            return
        given = result.get("metrics", {})
        scored = {name: v for name, v in given.items() if 0 <= v <= 1}  # the others go unscored
        scored.pop(PASS_RATE, None)
        if status in (Status.PASS, *RED):
            scored[PASS_RATE] = float(status == Status.PASS)
        due = [PASS_RATE, *metric_names(case_of(result).get("spec", {})), *given]
        for name in dict.fromkeys(due):
            series = self.series.setdefault(name, Series())
            if name in scored:
                key = result["id"]
                while key in series.values:  # merged suites may share an id
                    key += "'"
                series.values[key] = scored[name]
            elif status == Status.HALTED:
                series.halted += 1
            else:
                series.unscored += 1

    def records(self) -> dict[str, JsonObject]:
        return {name: s.record(name) for name, s in self.series.items() if s.values or s.unscored}


def describe(figure: JsonObject) -> str:
    scored = f"{figure['n']:,} of {figure['of']:,} scored"
    if figure["mean"] is None:
        return scored
    low, high = figure["interval"]
    return f"{figure['mean']:.3f} (95% interval {low:.2f} to {high:.2f}; {scored})"


def correction_lines(figure: JsonObject) -> list[str]:
    """What stands beneath a rate when there are labels."""
    if "notCorrected" in figure:
        return [f"not corrected for the judge: {figure['notCorrected']}"]
    if not (corrected := figure.get("corrected")):
        return []
    return [
        f"corrected for the judge: {rate.describe(corrected)}",
        rate.advice(corrected),
        *corrected["remarks"],
    ]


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
