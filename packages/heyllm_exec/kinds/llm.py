"""Asks a model, as often as `repeat` says."""

from heyllm_core.model.values import Spec
from heyllm_exec.checkpoint import Outcome
from heyllm_exec.context import Context
from heyllm_exec.llm.attempts import Subject


def run(spec: Spec, context: Context) -> Outcome:
    return Subject(spec, context).run()
