"""A pipeline of commands, each of which reads the JSON that the one before wrote."""

from collections.abc import Iterator

from heyllm_core.checks.check import OF_A_TAPPED_APP, Aspect
from heyllm_core.kinds.kind import Kind
from heyllm_core.kinds.shapes import (
    NAME,
    PATH,
    TIMEOUT,
    expect,
    list_of,
    mapping,
    repeated_names,
    value,
)
from heyllm_core.matchers.validate import Problem
from heyllm_core.model.chat import Content
from heyllm_core.model.values import JsonObject, Spec
from heyllm_core.suite.templates import Role, Yields
from heyllm_core.text.jsontext import as_text

_COMMAND = {"type": "string", "pattern": r"^exec:\s*\S", "errorMessage": "must be exec:COMMAND"}
_STAGE = {
    "name": NAME,
    "run": value(_COMMAND, fill=Role.SHELL),
    "golden": value(
        {"description": "What the stage should have written."}, ref=Yields.VALUE, fill=Role.DATA
    ),
}


class Chain(Kind):
    order = 50
    may_hide_a_model = True
    required = ("stages",)
    inputs = {
        "input": value(
            {"description": "The first stage's stdin."}, ref=Yields.VALUE, fill=Role.DATA
        ),
        "stages": list_of(mapping(_STAGE, "name", "run")),
        "cwd": PATH,
    }
    checks = {"expect": expect(Aspect.TEXT, Aspect.JSON, *OF_A_TAPPED_APP), "timeoutMs": TIMEOUT}

    def problems(self, spec: Spec, layer: JsonObject) -> Iterator[Problem]:
        return repeated_names(spec, "stages")

    def questions(self, spec: Spec) -> list[Content]:
        return [as_text(spec["input"])] if "input" in spec else []

    def keeps_whole_result(self, spec: Spec) -> bool:
        return True


KIND = Chain("chain")
