"""A prompt to mutate, with the green cases that send it, and how each is sent a mutant."""

import math
import re
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from heyllm_core.experiments.probes import Probe
from heyllm_core.model.records import Result
from heyllm_core.model.results import telling_attempt
from heyllm_core.model.turns import user_messages
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_core.suite.templates import KeyPath, replaced, strings
from heyllm_core.text.jsontext import digest
from heyllm_mutate import instructions
from heyllm_mutate.instructions import Instruction


@dataclass
class GreenCase(ABC):
    result: Result
    environment: CaseEnvironment
    path: KeyPath  # tells this prompt from the case's others

    @property
    def id(self) -> str:
        return str(self.result["id"])

    def whole(self) -> Probe:
        said = user_messages(telling_attempt(self.result))
        return Probe.of(self.result, self.environment).saying(said)

    def sends(self, instruction: Instruction) -> bool:
        return True

    @abstractmethod
    def without(self, instruction: Instruction) -> Probe: ...

    @abstractmethod
    def without_prompts(self) -> Probe: ...

    @cached_property
    def words(self) -> set[str]:
        replies = [attempt.get("text", "") for attempt in self.result.get("attempts", ())]
        about = [self.result["name"], self.environment.case.get("description", ""), *replies]
        return stems([self.without_prompts().spec, about])


@dataclass
class WithOwnPrompt(GreenCase):
    """Its prompt stands among its inputs, at `path`."""

    text: str

    def without(self, instruction: Instruction) -> Probe:
        whole = self.whole()
        inputs, checks = whole.kind.split(whole.spec)
        inputs = replaced(inputs, self.path, instruction.removed_from(self.text))
        if "messages" in inputs:  # providers refuse an empty one
            inputs["messages"] = [
                m for m in inputs["messages"] if m != {"role": "system", "content": ""}
            ]
        return whole.rebuilt(inputs, checks)

    def without_prompts(self) -> Probe:
        whole = self.whole()
        inputs, checks = whole.kind.split(whole.spec)
        inputs.pop("system", None)
        if "messages" in inputs:
            inputs["messages"] = [m for m in inputs["messages"] if m.get("role") != "system"]
        return whole.rebuilt(inputs, checks)


def stems(value: Any) -> set[str]:
    texts = (text.lower() for _, text in strings(value))
    return {word[:5] for text in texts for word in re.findall(r"[^\W_]+", text)}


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
