"""The green cases that may notice that an instruction is gone, and how each is sent a mutant."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from heyllm_core.experiments.probes import Probe
from heyllm_core.model.records import Result
from heyllm_core.model.results import telling_attempt
from heyllm_core.model.turns import user_messages
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_core.suite.templates import KeyPath, replaced, strings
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
        case = self.environment.case | {"root": str(self.environment.root)}
        said = user_messages(telling_attempt(self.result))
        return Probe(case, self.result["resolved"]).saying(said)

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
