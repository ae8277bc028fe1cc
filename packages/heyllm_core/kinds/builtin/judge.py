"""A judge grades a model's reply, or a text that the case itself holds."""

from collections.abc import Iterator
from typing import Any

from heyllm_core.checks.check import SETTLED_LATER, Aspect
from heyllm_core.checks.grading import context_source
from heyllm_core.checks.table import checks_on
from heyllm_core.kinds import grading, model_inputs
from heyllm_core.kinds.grading import grading_problems
from heyllm_core.kinds.kind import NOT_SENT, Block, Kind
from heyllm_core.kinds.shapes import MESSAGE, SAID, expect, inside, mapping, one_of
from heyllm_core.matchers.validate import Problem
from heyllm_core.model.chat import Content
from heyllm_core.model.values import JsonObject, Spec
from heyllm_core.suite.overlay import merged
from heyllm_core.suite.templates import KeyPath

_WRITTEN = {"output": MESSAGE, "question": SAID, "transcript": model_inputs.MESSAGES}
_OF_WRITTEN_TEXT = frozenset([Aspect.TEXT, Aspect.JSON, *SETTLED_LATER])


class Judge(Kind):
    order = 90
    gate = "auto"
    concurrency = 8
    is_graded = True
    model_role = "subject"
    inherits = ("subject", *grading.INHERITED)
    openings = (*model_inputs.OPENINGS, *_WRITTEN)
    turns_key = "conversation"
    message_at = ("input", "prompt")
    inputs = {"input": mapping(model_inputs.INPUTS), **_WRITTEN}
    checks = {
        **dict.fromkeys(("expect", "everyTurn"), expect(*model_inputs.OF_A_REPLY)),
        **grading.CHECKS,
    }
    settings = {"subject": model_inputs.PROVIDERS, **grading.JUDGE}

    def problems(self, spec: Spec, layer: JsonObject) -> Iterator[Problem]:
        yield from one_of(spec, "input", "output", "transcript")
        yield from model_inputs.message_problems(spec, "transcript")
        yield from model_inputs.checks_that_need_a_simulator(self, spec, "everyTurn")
        if "input" in spec:
            yield from inside("input", model_inputs.request_problems(spec["input"]))
            yield from model_inputs.needless_reducer_checks(self, spec)
        else:
            for key in spec.get("expect", {}).keys() - checks_on(_OF_WRITTEN_TEXT).keys():
                yield ("expect", key), "needs a live reply; give the case an `input`"
            if context_source(spec):
                yield ("context",), "comes from a run; give the case an `input`, or write it out"
        if "question" in spec and "output" not in spec:
            yield ("question",), "applies only beside `output`; remove it"
        roles = [
            m.get("role", "assistant" if "assistant" in m else "user")
            for m in spec.get("transcript", ())
        ]
        if "transcript" in spec and "assistant" not in roles:
            yield ("transcript",), "has no assistant message to judge"
        yield from grading_problems(spec, has_question="output" not in spec or "question" in spec)

    def defaults(self, layer: JsonObject, spec: Spec) -> Spec:
        defaults = super().defaults(layer, spec)
        if "input" not in spec:
            defaults.pop("subject", None)
        return defaults

    def blocks(self, spec: Spec) -> list[Block]:
        seen = frozenset(model_inputs.OF_A_REPLY) if "input" in spec else _OF_WRITTEN_TEXT
        return [block._replace(aspects=seen) for block in super().blocks(spec)]

    def split(self, spec: Spec) -> tuple[Spec, Spec]:
        """What stands under `input` counts as inputs of the case itself."""
        request = spec.get("input", {})
        flat = {key: request[key] for key in model_inputs.INPUTS if key in request} | request
        return super().split(flat | {key: item for key, item in spec.items() if key != "input"})

    def join(self, inputs: Spec, checks: Spec) -> Spec:
        spec = super().join(inputs, checks)
        if self.is_written(spec):
            return spec
        return {"input": {key: spec.pop(key) for key in inputs if key not in NOT_SENT}} | spec

    def place_of_input(self, path: KeyPath) -> KeyPath:
        return ("input", *path) if path[0] in model_inputs.INPUTS else path

    def model_request(self, spec: Spec) -> Spec:
        if "input" not in spec:
            return {}
        checks = {key: spec[key] for key in ("expect", "everyTurn") if key in spec}
        return {**spec["input"], **checks}

    def simulation(self, spec: Spec) -> JsonObject | None:
        return super().simulation(spec.get("input", {}))

    def earlier_messages(self, spec: Spec) -> list[JsonObject]:
        return super().earlier_messages(spec) or spec.get("transcript", [])[:-1]

    def questions(self, spec: Spec) -> list[Content]:
        return [spec["question"]] if "question" in spec else super().questions(spec)

    def is_written(self, spec: Spec) -> bool:
        return "output" in spec or "transcript" in spec

    def case_around(self, said: Any, defaults: Spec) -> Spec:
        is_sent = model_inputs.INPUTS.keys() - set(model_inputs.OPENINGS)
        request = {key: item for key, item in defaults.items() if key in is_sent}
        rest = {key: item for key, item in defaults.items() if key not in is_sent}
        return merged(rest, {"input": request | {"prompt": said}})


KIND = Judge("judge")
