"""Models side by side: the figures of each, and the cases on which they differ."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from heyllm_core import statistics
from heyllm_core.providers.types import Usage
from heyllm_core.stream.records import RED, Record, Status, layer_of
from heyllm_core.text.jsontext import is_number
from heyllm_report.figures import PASS_RATE, Figures

_ANSWERED = (Status.PASS, *RED, Status.UNVERIFIED)


@dataclass
class _Entrant:
    figures: Figures = field(default_factory=Figures)
    latencies: list[float] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)

    def record(self, name: str) -> Record:
        from statistics import median

        return {
            "provider": name,
            "metrics": self.figures.records(),
            "latencyMs": round(median(self.latencies)) if self.latencies else None,
            "usage": self.usage.record(),
        }


@dataclass
class _Contest:
    entrants: dict[str, _Entrant]
    statuses: dict[str, dict[str, str]] = field(default_factory=dict)  # by case, then provider


class Contests:
    """One for each layer and list of providers, so that like is compared with like."""

    def __init__(self) -> None:
        self._all: dict[tuple[str, ...], _Contest] = {}

    def add(self, result: Record) -> None:
        variant = result.get("case", {}).get("variant")
        if not variant or len(variant["among"]) < 2 or result["status"] not in _ANSWERED:
            return
        key = (layer_of(result)["name"], *variant["among"])
        if key not in self._all:
            self._all[key] = _Contest({name: _Entrant() for name in variant["among"]})
        contest = self._all[key]
        entrant = contest.entrants.setdefault(variant["provider"], _Entrant())
        entrant.figures.add(result)
        timings = (attempt.get("latencyMs") for attempt in result.get("attempts", ()))
        entrant.latencies += filter(is_number, timings)
        entrant.usage += Usage.from_record(result.get("subjectUsage") or result.get("usage", {}))
        seen = contest.statuses.setdefault(variant["of"], {})
        seen[variant["provider"]] = result["status"]
        if len(seen) == len(contest.entrants) and len(set(seen.values())) == 1:
            del contest.statuses[variant["of"]]

    def records(self) -> list[Record]:
        return [_record(key[0], contest) for key, contest in self._all.items()]


def _record(layer: str, contest: _Contest) -> Record:
    differ = {c: seen for c, seen in sorted(contest.statuses.items()) if len({*seen.values()}) > 1}
    found = {
        "layer": layer,
        "providers": [entrant.record(name) for name, entrant in contest.entrants.items()],
        "differences": [{"id": case, "statuses": seen} for case, seen in differ.items()],
    }
    if len(contest.entrants) != 2:
        return found
    decided = [s for s in differ.values() if Status.UNVERIFIED not in s.values()]
    wins = [sum(seen[name] == Status.PASS for seen in decided) for name in contest.entrants]
    return found | ({"p": statistics.sign_test(*wins)} if any(wins) else {})


def table(contest: Record) -> Iterator[list[str]]:
    """Rows of cells: the heading, each figure, and then each case that differs."""
    entrants = contest["providers"]
    yield ["", *(entrant["provider"] for entrant in entrants)]
    for name in dict.fromkeys(name for entrant in entrants for name in entrant["metrics"]):
        cells = (_figure(entrant["metrics"].get(name)) for entrant in entrants)
        yield ["pass rate" if name == PASS_RATE else name, *cells]
    timings = (entrant["latencyMs"] for entrant in entrants)
    yield ["median latency", *("-" if ms is None else f"{ms:,} ms" for ms in timings)]
    yield ["tokens", *(_tokens(Usage.from_record(entrant["usage"])) for entrant in entrants)]
    for case in contest["differences"]:
        statuses = (case["statuses"].get(entrant["provider"], "-") for entrant in entrants)
        yield [case["id"].removeprefix(f"{contest['layer']}/"), *statuses]


def headline(contest: Record) -> str:
    number = len(contest["differences"])
    differ = f"they differ on {number:,} case{'s' * (number > 1)}" if number else "no case differs"
    if "p" in contest:
        noise = "could be" if contest["p"] >= statistics.SIGNIFICANT else "is unlikely to be"
        differ += f"; the gap {noise} noise (p = {contest['p']:.2g})"
    return f"Models in {contest['layer']}: {differ}"


def _figure(figure: Record | None) -> str:
    if not figure or figure["mean"] is None:
        return "-"
    low, high = figure["interval"]
    of = f" of {figure['of']:,}" if figure["of"] > figure["n"] else ""
    return f"{figure['mean']:.3f} ({low:.2f} to {high:.2f}, n {figure['n']:,}{of})"


def _tokens(usage: Usage) -> str:
    if usage.unmetered:
        return f"at least {usage.tokens:,}" if usage.tokens else "unknown"
    return f"{usage.tokens:,}"
