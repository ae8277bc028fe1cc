"""Gathers the distinct prompts of a run."""

from collections.abc import Iterator, Sequence

from heyllm_core import kinds
from heyllm_core.kinds import origins
from heyllm_core.model.cases import Case, is_tapped, subject_of
from heyllm_core.model.records import Result
from heyllm_core.model.results import case_of, steps_in
from heyllm_core.model.status import Status
from heyllm_core.model.steps import CallStep, calls_in
from heyllm_core.model.values import Spec
from heyllm_core.runtime.environment import Environments
from heyllm_core.suite.templates import KeyPath
from heyllm_mutate import sent
from heyllm_mutate.green_cases import Prompt, WithOwnPrompt


class Prompts:
    def __init__(self, environments: Environments) -> None:
        self._environments = environments
        self.left_out: list[str] = []  # cases whose prompt was never seen
        self._by_text: dict[str, Prompt] = {}
        self._senders: list[sent.Sender] = []

    def all(self) -> list[Prompt]:
        found = [*self._by_text.values(), *sent.prompts_of(self._senders)]
        return sorted(found, key=lambda prompt: (prompt.source, prompt.text))

    def add(
        self, result: Result, *, is_green: bool = False, calls: Sequence[CallStep] = ()
    ) -> None:
        """A dry run has made no calls, so it may name those that the case once made."""
        case, is_green = case_of(result), is_green or result["status"] == Status.PASS
        if is_tapped(case):
            calls = calls or calls_in(steps_in(result))
            if calls:
                environment = self._environments.of(case)
                self._senders.append(sent.Sender(result, environment, calls, is_green))
            elif result["status"] != Status.PASS or not result.get("attempts"):
                self.left_out.append(result["id"])
            return
        if subject_of(case) is None:
            return
        if "resolved" not in result:
            sends_one = any(text for _, text in _system_texts(case, case["spec"]))
            self.left_out += [result["id"]] if sends_one else []
            return
        paths = {
            text: path for path, text in _system_texts(case, result["resolved"]) if text.strip()
        }
        for text, path in paths.items():
            prompt = self._by_text.setdefault(text, Prompt(text, _source(case, path)))
            if is_green:
                environment = self._environments.of(case)
                prompt.green_cases.append(WithOwnPrompt(result, environment, path, text))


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
