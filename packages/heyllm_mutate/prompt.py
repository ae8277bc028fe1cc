"""A prompt that is to be mutated, with the green cases that send it."""

import math
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from heyllm_core.text.jsontext import digest
from heyllm_mutate import instructions
from heyllm_mutate.green_cases import GreenCase, stems


@dataclass
class Prompt:
    text: str
    source: str
    green_cases: list[GreenCase] = field(default_factory=list)
    filled_in: set[int] = field(default_factory=set)  # lines, from 0, that are an app's values

    @cached_property
    def hash(self) -> str:
        return digest(self.text)[:16]

    def instructions(self, unit: str | None) -> list[instructions.Instruction]:
        lines = ("" if n in self.filled_in else t for n, t in enumerate(self.text.split("\n")))
        return instructions.split("\n".join(lines), unit)

    @cached_property
    def _spread(self) -> Counter[str]:
        return Counter(word for green in self.green_cases for word in green.words)

    def likeliest_first(self, instruction: str) -> list[GreenCase]:
        """By the words that they share with it, of which the rare ones count most."""
        words = stems(instruction)

        def affinity(green: GreenCase) -> float:
            shared = sorted(words & green.words)
            return sum(math.log(1 + len(self.green_cases) / self._spread[word]) for word in shared)

        return sorted(self.green_cases, key=lambda green: (-affinity(green), green.id))
