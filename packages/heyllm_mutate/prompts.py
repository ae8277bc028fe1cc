"""The distinct system prompts of a run, each with the cases that send it."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from heyllm_core import kinds
from heyllm_core.kinds import origins
from heyllm_core.model.cases import Case, subject_of
from heyllm_core.model.records import Result
from heyllm_core.model.results import case_of, telling_attempt
from heyllm_core.model.status import Status
from heyllm_core.model.turns import user_messages
from heyllm_core.model.values import Spec
from heyllm_core.probing.probes import Probe
from heyllm_core.runtime.environment import CaseEnvironment, Environments
from heyllm_core.suite.templates import KeyPath, replaced, strings
from heyllm_core.text.jsontext import digest


@dataclass
class GreenCase:
    """A green case, which may notice that an instruction is gone."""

    result: Result
    environment: CaseEnvironment
    path: KeyPath  # of the prompt, within its inputs

    @property
    def id(self) -> str:
        return str(self.result["id"])

    def probe(self, prompt: str | None = None) -> Probe:
        """With this prompt in place of its own."""
        whole = Probe(
            self.environment.case | {"root": str(self.environment.root)}, self.result["resolved"]
        ).saying(user_messages(telling_attempt(self.result)))
        if prompt is None:
            return whole
        inputs, checks = whole.kind.split(whole.spec)
        inputs = replaced(inputs, self.path, prompt)
        if "messages" in inputs:  # providers refuse an empty one
            inputs["messages"] = [
                m for m in inputs["messages"] if m != {"role": "system", "content": ""}
            ]
        return whole.rebuilt(inputs, checks)

    def without_prompts(self) -> Probe:
        inputs, checks = kinds.of(self.environment.case).split(self.result["resolved"])
        inputs.pop("system", None)
        if "messages" in inputs:
            inputs["messages"] = [m for m in inputs["messages"] if m.get("role") != "system"]
        return self.probe().rebuilt(inputs, checks)

    @cached_property
    def words(self) -> set[str]:
        replies = [attempt.get("text", "") for attempt in self.result.get("attempts", ())]
        about = [self.result["name"], self.environment.case.get("description", ""), *replies]
        return _stems([self.without_prompts().spec, about])


@dataclass
class Prompt:
    text: str
    source: str
    green_cases: list[GreenCase] = field(default_factory=list)

    @cached_property
    def hash(self) -> str:
        return digest(self.text)[:16]

    @cached_property
    def _spread(self) -> Counter[str]:
        return Counter(word for green in self.green_cases for word in green.words)

    def likeliest_first(self, instruction: str) -> list[GreenCase]:
        """By the words that they share with it, of which the rare ones count most."""
        words = _stems(instruction)

        def affinity(green: GreenCase) -> float:
            shared = sorted(words & green.words)
            return sum(math.log(1 + len(self.green_cases) / self._spread[word]) for word in shared)

        return sorted(self.green_cases, key=lambda green: (-affinity(green), green.id))


class Prompts:
    def __init__(self, environments: Environments) -> None:
        self._environments = environments
        self.left_out: list[str] = []  # cases whose prompt was never resolved
        self._by_text: dict[str, Prompt] = {}

    def __iter__(self) -> Iterator[Prompt]:
        return iter(sorted(self._by_text.values(), key=lambda prompt: (prompt.source, prompt.text)))

    def add(self, result: Result, *, is_green: bool = False) -> None:
        case = case_of(result)
        if subject_of(case) is None:
            return
        if "resolved" not in result:
            sends_one = any(text for _, text in _system_texts(case, case["spec"]))
            self.left_out += [result["id"]] if sends_one else []
            return
        sent = {
            text: path for path, text in _system_texts(case, result["resolved"]) if text.strip()
        }
        for text, path in sent.items():
            prompt = self._by_text.setdefault(text, Prompt(text, _source(case, path)))
            if is_green or result["status"] == Status.PASS:
                prompt.green_cases.append(GreenCase(result, self._environments.of(case), path))


def _system_texts(case: Case, spec: Spec) -> Iterator[tuple[KeyPath, str]]:
    inputs = kinds.of(case).model_request(spec)
    yield ("system",), inputs.get("system", "")
    for index, message in enumerate(inputs.get("messages", ())):
        if message.get("role") == "system":
            yield ("messages", index, "content"), message["content"]


def _source(case: Case, path: KeyPath) -> str:
    if ref := origins.ref_behind(case, path):
        return ref.target if ref.scheme == "file" else f"exec:{ref.target}"
    return f"inline at {case['source']['file']}:{case['source']['line']}"


def _stems(value: Any) -> set[str]:
    texts = (text.lower() for _, text in strings(value))
    return {word[:5] for text in texts for word in re.findall(r"[^\W_]+", text)}
