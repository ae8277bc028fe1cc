"""A request to a model, with checks on what it says and does."""

from collections.abc import Iterator
from typing import Any

from heyllm_core.checks.check import Aspect
from heyllm_core.kinds import model_inputs
from heyllm_core.kinds.kind import Block, Kind
from heyllm_core.kinds.reducer_fields import EXPECT_STATE, REDUCER, reducer_problems
from heyllm_core.kinds.shapes import NAME, expect, inside, mapping, value
from heyllm_core.matchers.validate import Problem
from heyllm_core.model.values import JsonObject, Spec
from heyllm_core.suite.overlay import merged

_EVENTS = {"enum": ["toolCalls", "text"]}
_FOLD = {"if": {"type": "array"}, "then": {"minItems": 1, "items": _EVENTS}, "else": _EVENTS}
_DISPATCH = {**REDUCER, "expect": EXPECT_STATE, "fold": value(_FOLD), "textEvent": NAME}
_REPEAT = {"type": "integer", "minimum": 1, "description": "How many times to ask."}
_PASS_RATE = {
    "type": "number",
    "exclusiveMinimum": 0,
    "maximum": 1,
    "description": "The share of attempts that must pass. Default: 1.",
}


class Llm(Kind):
    order = 70
    gate = "auto"
    concurrency = 8
    model_role = "provider"
    inherits = ("provider", "repeat", "passRate")
    openings = model_inputs.OPENINGS
    turns_key = "conversation"
    message_at = ("prompt",)
    inputs = model_inputs.INPUTS
    checks = {
        "expect": expect(*model_inputs.OF_A_REPLY),
        "everyTurn": expect(*model_inputs.OF_A_REPLY),
        "dispatch": mapping(_DISPATCH),
        "repeat": value(_REPEAT),
        "passRate": value(_PASS_RATE),
    }
    settings = {"provider": model_inputs.PROVIDERS}

    def problems(self, spec: Spec, layer: JsonObject) -> Iterator[Problem]:
        yield from model_inputs.request_problems(spec)
        yield from model_inputs.checks_that_need_a_simulator(self, spec, "everyTurn")
        if "dispatch" in spec:
            yield from inside("dispatch", reducer_problems(spec["dispatch"]))
            if not self.places_of_checks(spec, Aspect.REDUCER):
                yield (
                    ("dispatch",),
                    "checks nothing; expect `state` or `effects`, here or in a turn",
                )
        elif "conversation" in spec:
            yield from model_inputs.needless_reducer_checks(self, spec)

    def missing_check(self, spec: Spec) -> str | None:
        # A reducer that throws fails the case. Lint asks for more than that in `problems`.
        return None if "dispatch" in spec else super().missing_check(spec)

    def blocks(self, spec: Spec) -> list[Block]:
        blocks = super().blocks(spec)
        if "conversation" in spec and "dispatch" not in spec:
            return [block._replace(aspects=block.aspects - {Aspect.REDUCER}) for block in blocks]
        return blocks

    def model_request(self, spec: Spec) -> Spec:
        return spec

    def reducer(self, spec: Spec) -> JsonObject | None:
        return spec.get("dispatch")

    def case_around(self, said: Any, defaults: Spec) -> Spec:
        return merged(defaults, {"prompt": said})


KIND = Llm("llm")
