"""How many tokens and calls something took."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, TypedDict

from heyllm_core.text import jsontext


class UsageRecord(TypedDict):
    inputTokens: int
    outputTokens: int
    calls: int
    unmetered: int


@dataclass
class Usage:
    input_tokens: int = 0
    output_tokens: int = 0
    calls: int = 0
    unmetered: int = 0  # calls that came without figures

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
            record["inputTokens"], record["outputTokens"], record["calls"], record["unmetered"]
        )

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.calls + other.calls,
            self.unmetered + other.unmetered,
        )

    def record(self) -> UsageRecord:
        return {
            "inputTokens": self.input_tokens,
            "outputTokens": self.output_tokens,
            "calls": self.calls,
            "unmetered": self.unmetered,
        }


UNMETERED = Usage(calls=1, unmetered=1)
