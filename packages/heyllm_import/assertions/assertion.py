"""An assertion as the config has it, and the check that it becomes."""

import re
from dataclasses import dataclass, field
from typing import Any

from heyllm_core.model.values import JsonObject
from heyllm_core.text.jsontext import as_text
from heyllm_import import nunjucks
from heyllm_import.providers.provider import Provider
from heyllm_import.providers.registry import Providers
from heyllm_import.source import DATA_FILES, At, NotCarried, script_in
from heyllm_import.tests import Test
from heyllm_import.workspace import Topic, Workspace


class CannotFail(Exception):
    """The assertion holds for any reply. Its text says why."""


@dataclass(frozen=True)
class Setting:
    """All that an assertion's meaning depends on."""

    test: Test
    values: JsonObject
    subject: Provider
    providers: Providers
    workspace: Workspace


@dataclass
class Check:
    expect: JsonObject = field(default_factory=dict)
    # The rest is for a judge or an embedder.
    grader: Provider | None = None
    criteria: list[str] = field(default_factory=list)  # each must hold
    scored: list[str] = field(default_factory=list)  # their mean must reach `least`
    least: float = 0
    metrics: dict[str, float] = field(default_factory=dict)
    shown: JsonObject = field(default_factory=dict)  # the judge's `context` and `reference`
    subject: Provider | None = None  # if the test's own provider does not give that context


@dataclass(frozen=True)
class Assertion:
    at: At
    setting: Setting
    least: float = 0  # a score that it must reach for the sake of its test's threshold

    @property
    def type(self) -> str:
        return self.at.get("type").text("an assertion's `type`").removeprefix("not-")

    @property
    def is_negated(self) -> bool:
        return str(self.at.get("type").value).startswith("not-")

    @property
    def transforms(self) -> list[At]:
        test = self.setting.test
        of_test = test.options.get("transform") or test.options.get("postprocess")
        found = (self.setting.subject.transform, of_test, self.at.get("transform"))
        return [each for each in found if each and each.value]

    @property
    def sees_the_reply(self) -> bool:
        """Whether its output is the reply's text, as a matcher gets it."""
        return not self.transforms and not self.setting.subject.tools

    def threshold(self, default: float | None = None) -> float:
        written = self.at.get("threshold")
        if written.value is None and default is not None:
            return default
        return written.number(f"the `threshold` of {self.type}")

    def value(self) -> Any:
        written = self.at.get("value")
        if isinstance(written.value, list):
            return [self._value_of(each) for each in written.each()]
        return self._value_of(written)

    def text(self) -> str:
        value = self.value()
        if value is None or value == "" or isinstance(value, dict | list):
            raise self.refusal("needs a text as its `value`, and promptfoo too fails without one")
        return as_text(value)

    def refusal(self, reason: str) -> NotCarried:
        return NotCarried(self.at, f"{self.at.get('type').value} {reason}")

    def remark(self, topic: Topic, text: str) -> None:
        self.setting.workspace.remarks.add(topic, text)

    def _value_of(self, written: At) -> Any:
        if not isinstance(written.value, str):
            return written.plain()
        is_script = written.is_file and script_in(written.value)
        if is_script or re.match(r"package:\S+:", written.value):
            raise self.refusal("takes its value from code; write the value out")
        if not written.is_file:
            return nunjucks.fill(written.value, self.setting.values, written)
        file = written.files()[0]
        if file.suffix in DATA_FILES:
            return written.document(file).plain()
        return nunjucks.fill(written.text_of(file).strip(), self.setting.values, written)
