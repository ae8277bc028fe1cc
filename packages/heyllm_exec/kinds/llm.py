"""Asks a model and applies deterministic checks to what it does."""

from typing import Any

from heyllm_exec.context import Context
from heyllm_exec.llm.attempts import Subject
from heyllm_exec.outcome import Outcome


def run(spec: dict[str, Any], context: Context) -> Outcome:
    return Subject(spec, context, context.environment.model("provider")).run()
