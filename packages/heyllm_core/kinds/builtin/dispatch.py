"""Recorded calls, folded through the user's reducer. No model is involved."""

from collections.abc import Iterator

from heyllm_core.kinds.kind import Kind
from heyllm_core.kinds.reducer_fields import EXPECT_STATE, REDUCER, reducer_problems
from heyllm_core.kinds.shapes import NAME, list_of, mapping, value
from heyllm_core.matchers.validate import Problem
from heyllm_core.model.chat import Content
from heyllm_core.model.values import JsonObject, Spec
from heyllm_core.suite.templates import Role, Yields
from heyllm_core.text.jsontext import as_text

_CALLS = {
    **list_of(mapping({"name": NAME, "args": value({"type": "object"})}, "name")).schema,
    "type": ["array", "string"],
    "pattern": "^(file|exec):",
}


class Dispatch(Kind):
    order = 40
    concurrency = 8
    required = ("calls",)
    inputs = {**REDUCER, "calls": value(_CALLS, ref=Yields.JSON, fill=Role.DATA)}
    checks = {"expect": EXPECT_STATE}

    def problems(self, spec: Spec, layer: JsonObject) -> Iterator[Problem]:
        return reducer_problems(spec)

    def questions(self, spec: Spec) -> list[Content]:
        return [as_text({key: spec[key] for key in ("calls", "initialState") if key in spec})]


KIND = Dispatch("dispatch")
