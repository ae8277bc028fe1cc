"""Models or variants side by side: the figures of each, and the cases on which they differ."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from heyllm_core import statistics
from heyllm_core.model.records import Result
from heyllm_core.model.results import case_of, layer_of
from heyllm_core.model.status import RED, Status
from heyllm_core.model.usage import Usage
from heyllm_core.model.values import JsonObject
from heyllm_core.text.display import amount
from heyllm_report.corrector import Corrector
from heyllm_report.figures import PASS_RATE, Figures

_ANSWERED = (Status.PASS, *RED, Status.UNVERIFIED)


@dataclass
class _Model:
    figures: Figures = field(default_factory=Figures)
    latencies: list[float] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)

    def record(self, name: str, corrector: Corrector) -> JsonObject:
        from statistics import median

        return {
            "provider": name,
            "metrics": corrector.records(self.figures),
            "latencyMs": round(median(self.latencies)) if self.latencies else None,
            "usage": self.usage.record(),
        }


@dataclass
class _Comparison:
    models: dict[str, _Model]
    of_variants: bool
    statuses: dict[str, dict[str, str]] = field(default_factory=dict)  # by case, then provider


class ModelComparisons:
    """One for each layer and list of providers, so that like is compared with like."""

    def __init__(self) -> None:
        self._all: dict[tuple[str, ...], _Comparison] = {}

    def add(self, result: Result) -> None:
        variant = case_of(result).get("variant")
        if not variant or len(variant["among"]) < 2 or result["status"] not in _ANSWERED:
            return
        key = (layer_of(result)["name"], *variant["among"])
        if key not in self._all:
            models = {name: _Model() for name in variant["among"]}
            self._all[key] = _Comparison(models, "name" in variant)
        comparison = self._all[key]
        model = comparison.models.setdefault(variant["provider"], _Model())
        model.figures.add(result)
        model.latencies += [a["latencyMs"] for a in result.get("attempts", ()) if "latencyMs" in a]
        model.usage += Usage.from_record(result.get("subjectUsage") or result.get("usage"))
        seen = comparison.statuses.setdefault(variant["of"], {})
        seen[variant["provider"]] = result["status"]
        if len(seen) == len(comparison.models) and len(set(seen.values())) == 1:
            del comparison.statuses[variant["of"]]

    def records(self, corrector: Corrector) -> list[JsonObject]:
        return [_record(key[0], each, corrector) for key, each in self._all.items()]


def _record(layer: str, comparison: _Comparison, corrector: Corrector) -> JsonObject:
    differ = {
        c: seen for c, seen in sorted(comparison.statuses.items()) if len({*seen.values()}) > 1
    }
    found = {
        "layer": layer,
        "of": "variants" if comparison.of_variants else "models",
        "providers": [model.record(name, corrector) for name, model in comparison.models.items()],
        "differences": [{"id": case, "statuses": seen} for case, seen in differ.items()],
    }
    if len(comparison.models) != 2:
        return found
    decided = [s for s in differ.values() if Status.UNVERIFIED not in s.values()]
    wins = [sum(seen[name] == Status.PASS for seen in decided) for name in comparison.models]
    return found | ({"p": statistics.sign_test(*wins)} if any(wins) else {})


def table(comparison: JsonObject) -> Iterator[list[str]]:
    """Rows of cells: the heading, each figure, and then each case that differs."""
    models = comparison["providers"]
    yield ["", *(model["provider"] for model in models)]
    for name in dict.fromkeys(name for model in models for name in model["metrics"]):
        cells = (_figure(model["metrics"].get(name)) for model in models)
        label = "pass rate" if name == PASS_RATE else name
        yield [label, *cells]
        corrected = [model["metrics"].get(name, {}).get("corrected") for model in models]
        if any(corrected):
            yield [f"{label}, corrected", *map(_corrected, corrected)]
    timings = (model["latencyMs"] for model in models)
    yield ["median latency", *("-" if ms is None else f"{ms:,} ms" for ms in timings)]
    spent = [Usage.from_record(model["usage"]) for model in models]
    yield ["tokens", *map(_tokens, spent)]
    if any(usage.priced for usage in spent):
        yield ["cost", *map(cost_of, spent)]
    for case in comparison["differences"]:
        statuses = (case["statuses"].get(model["provider"], "-") for model in models)
        yield [case["id"].removeprefix(f"{comparison['layer']}/"), *statuses]


def headline(comparison: JsonObject) -> str:
    number = len(comparison["differences"])
    differ = f"they differ on {number:,} case{'s' * (number > 1)}" if number else "no case differs"
    if "p" in comparison:
        noise = "could be" if comparison["p"] >= statistics.SIGNIFICANT else "is unlikely to be"
        differ += f"; the gap {noise} noise (p = {comparison['p']:.2g})"
    return f"{comparison['of'].capitalize()} in {comparison['layer']}: {differ}"


def _figure(figure: JsonObject | None) -> str:
    if not figure or figure["mean"] is None:
        return "-"
    low, high = figure["interval"]
    of = f" of {figure['of']:,}" if figure["of"] > figure["n"] else ""
    return f"{figure['mean']:.3f} ({low:.2f} to {high:.2f}, n {figure['n']:,}{of})"


def _corrected(figure: JsonObject | None) -> str:
    if not figure:
        return "-"
    low, high = figure["interval"]
    return f"{figure['mean']:.3f} ({low:.2f} to {high:.2f}, {figure['labels']:,} labels)"


def _tokens(usage: Usage) -> str:
    if usage.unmetered:
        return f"at least {usage.tokens:,}" if usage.tokens else "unknown"
    return f"{usage.tokens:,}"


def cost_of(usage: Usage) -> str:
    """In the currency of the user's own prices."""
    if not usage.priced:
        return "unknown"
    return f"{'at least ' if usage.priced < usage.calls else ''}{amount(usage.cost)}"
