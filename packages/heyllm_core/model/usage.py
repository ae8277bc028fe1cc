"""How many tokens and calls something took."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NotRequired, Self, TypedDict

from heyllm_core.text import jsontext


class UsageRecord(TypedDict):
    inputTokens: int
    outputTokens: int
    calls: int
    unmetered: int
    # The cost of the `priced` calls, in billionths, since readers expect whole numbers here.
    nanoCost: NotRequired[int]
    priced: NotRequired[int]


class Tokens(TypedDict):
    """Those of one reply."""

    inputTokens: int
    outputTokens: int


def is_model_of(model: Any, provider: Mapping[str, Any]) -> bool:
    asked, own = (str(name).removeprefix("models/") for name in (model, provider["model"]))
    return asked == own


def price_for(model: Any, provider: Mapping[str, Any]) -> Mapping[str, float] | None:
    """A provider's price is that of its own model, and an app may ask it for another."""
    return provider.get("price") if is_model_of(model, provider) else None


def own_price(provider: Mapping[str, Any]) -> Mapping[str, float] | None:
    """For a request of ours, in which `extraBody` may name another model."""
    other = provider.get("extraBody", {}).get("model")
    return price_for(other, provider) if other else provider.get("price")


def cost_of(tokens: Tokens, price: Mapping[str, float]) -> float:
    spent = tokens["inputTokens"] * price["input"] + tokens["outputTokens"] * price.get("output", 0)
    return spent / 1_000_000


@dataclass
class Usage:
    input_tokens: int = 0
    output_tokens: int = 0
    calls: int = 0
    unmetered: int = 0  # calls that came without figures
    cost: float = 0
    priced: int = 0  # calls that `cost` covers

    @classmethod
    def of_call(cls, figures: Any, inputs: Sequence[str], outputs: Sequence[str]) -> Self:
        """One call's usage: the sums of the named fields, any of which may be missing."""
        figures = figures if isinstance(figures, dict) else {}
        sides = [
            [
                int(n)
                for name in names
                if jsontext.is_number(n := figures.get(name)) and 0 <= n < 1e15
            ]
            for names in (inputs, outputs)
        ]
        return cls(sum(sides[0]), sum(sides[1]), 1, int(not all(sides)))

    @classmethod
    def from_record(cls, record: UsageRecord | None) -> Self:
        if record is None:
            return cls()
        return cls(
            record["inputTokens"],
            record["outputTokens"],
            record["calls"],
            record["unmetered"],
            record.get("nanoCost", 0) / 1e9,
            record.get("priced", 0),
        )

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def figures(self) -> Tokens | None:
        """None unless every call was metered."""
        if self.unmetered or not self.calls:
            return None
        return {"inputTokens": self.input_tokens, "outputTokens": self.output_tokens}

    def at_price(self, price: Mapping[str, float] | None) -> Self:
        if price is None or (figures := self.figures) is None:
            return self
        return replace(self, cost=cost_of(figures, price), priced=self.calls)

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.calls + other.calls,
            self.unmetered + other.unmetered,
            self.cost + other.cost,
            self.priced + other.priced,
        )

    def record(self) -> UsageRecord:
        record: UsageRecord = {
            "inputTokens": self.input_tokens,
            "outputTokens": self.output_tokens,
            "calls": self.calls,
            "unmetered": self.unmetered,
        }
        if self.priced:
            record["nanoCost"], record["priced"] = round(self.cost * 1e9), self.priced
        return record


UNMETERED = Usage(calls=1, unmetered=1)
