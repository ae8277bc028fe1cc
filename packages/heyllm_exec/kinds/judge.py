"""Produces the output that heyllm-judge will grade. Deterministic checks come first."""

from typing import Any

from heyllm_core.suite.llm_inputs import model_inputs
from heyllm_exec import bodies, briefs
from heyllm_exec.context import Context
from heyllm_exec.llm.attempts import Subject
from heyllm_exec.llm.dialogue import message_of
from heyllm_exec.outcome import Outcome


def run(spec: dict[str, Any], context: Context) -> Outcome:
    if "input" in spec:
        model = context.environment.model("subject")
        return Subject(model_inputs("judge", spec), context, model, graded=True).run()
    if "output" in spec:
        text = spec["output"]
        exchange = [{"role": "user", "content": spec["question"]}] if "question" in spec else []
    else:
        messages = [vars(message_of(entry)) for entry in spec["transcript"]]
        last = max(i for i, message in enumerate(messages) if message["role"] == "assistant")
        text, exchange = messages[last]["content"], messages[:last]
    expect = spec.get("expect", {})
    failures = bodies.check_text(expect, "text", text) + bodies.check_json(expect, text)
    return Outcome.of(
        failures, [] if failures else briefs.brief(expect, exchange, text, graded=True), text=text
    )
