"""The keys that say how a case is judged, with their defaults."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

METRICS = ("faithfulness", "answer_relevance", "context_relevance", "correctness")
SIMILARITY = "similarity"
_PASS_MARK = 0.7
_MAX_SPREAD = 0.35


@dataclass(frozen=True)
class Scale:
    low: float
    high: float

    @classmethod
    def of(cls, spec: Mapping[str, Any]) -> Self:
        scale = spec.get("scale", {})
        return cls(scale.get("min", 1), scale.get("max", 10))

    def share(self, score: float) -> float:
        return (score - self.low) / (self.high - self.low)

    def at(self, share: float) -> float:
        return self.low + share * (self.high - self.low)


def threshold(spec: Mapping[str, Any]) -> float | None:
    """The score that passes; None if instead every item must be true."""
    if "threshold" in spec:
        return float(spec["threshold"])
    if all(item.get("ask") == "binary" for item in spec["rubric"]):
        return None
    return round(_PASS_MARK * Scale.of(spec).high, 9)


def max_spread(spec: Mapping[str, Any]) -> float:
    scale = Scale.of(spec)
    return float(
        spec.get("reliability", {}).get("maxSpread", _MAX_SPREAD * (scale.high - scale.low))
    )


def pass_marks(spec: Mapping[str, Any]) -> dict[str, float]:
    """The minimum of each metric that the case names."""
    metrics = spec.get("metrics", {})
    marks = metrics if isinstance(metrics, dict) else dict.fromkeys(metrics)
    return {name: _PASS_MARK if mark is None else mark for name, mark in marks.items()}


def metric_names(spec: Mapping[str, Any]) -> list[str]:
    """Every metric that a case yields once it is judged."""
    likeness = [SIMILARITY] if "similarTo" in spec.get("expect", ()) else []
    return [*(item["id"] for item in spec.get("rubric", ())), *pass_marks(spec), *likeness]


def context_source(spec: Mapping[str, Any]) -> Mapping[str, str] | None:
    """Its `context`, if that comes from the run."""
    context = spec.get("context")
    return context if isinstance(context, dict) and "literal" not in context else None


def max_drop(spec: Mapping[str, Any], settings: Mapping[str, Any]) -> float:
    return float(spec.get("maxDrop", settings.get("maxDrop", 1)))
