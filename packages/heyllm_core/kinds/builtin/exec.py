"""A shell command, such as an existing test runner."""

from collections.abc import Iterator

from heyllm_core.checks.check import OF_A_TAPPED_APP, Aspect
from heyllm_core.kinds.kind import Kind
from heyllm_core.kinds.shapes import BOOLEAN, NAME, PATH, SCALARS, TIMEOUT, defined, expect, value
from heyllm_core.matchers.validate import Problem
from heyllm_core.model.chat import Content
from heyllm_core.model.values import JsonObject, Spec
from heyllm_core.suite.templates import Role


class Exec(Kind):
    order = 20
    runs_commands = True
    required = ("command",)
    inputs = {
        "command": value(defined("text", "Run by /bin/sh."), fill=Role.SHELL),
        "cwd": PATH,
        "env": SCALARS,
    }
    checks = {
        "expect": expect(Aspect.PROCESS, Aspect.JSON, *OF_A_TAPPED_APP),
        "parseStdout": BOOLEAN,
        "timeoutMs": TIMEOUT,
    }
    settings = {"fingerprint": value(NAME.schema, fill=Role.SHELL)}

    def missing_check(self, spec: Spec) -> None:
        """Exit code 0 is always expected, unless the case expects another."""

    def problems(self, spec: Spec, layer: JsonObject) -> Iterator[Problem]:
        lines = [line.strip() for line in spec["command"].splitlines()]
        if all(not line or line.startswith("#") for line in lines):
            yield ("command",), "is empty, so it checks nothing"

    def questions(self, spec: Spec) -> list[Content]:
        return [spec["command"]] if "command" in spec else []

    def keeps_whole_result(self, spec: Spec) -> bool:
        return "fingerprint" not in spec  # The cache serves a case that has one.


KIND = Exec("exec")
