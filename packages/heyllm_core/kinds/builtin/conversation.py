"""A scenario whose whole transcript is judged."""

from collections.abc import Iterator

from heyllm_core.kinds import grading
from heyllm_core.kinds.builtin.scenario import Scenario
from heyllm_core.kinds.grading import grading_problems
from heyllm_core.matchers.validate import Problem
from heyllm_core.model.values import JsonObject, Spec


class Conversation(Scenario):
    order = 80
    is_graded = True
    inherits = grading.INHERITED
    checks = {**Scenario.checks, **grading.CHECKS}
    settings = grading.JUDGE

    def problems(self, spec: Spec, layer: JsonObject) -> Iterator[Problem]:
        yield from super().problems(spec, layer)
        yield from grading_problems(spec, has_question=True)


KIND = Conversation("conversation")
