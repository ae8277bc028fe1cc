"""Gets the text that heyllm-judge will grade: from a model, or from the case itself."""

from heyllm_core.model.attempts import ChatLine
from heyllm_core.model.observation import Observation
from heyllm_core.model.values import Spec
from heyllm_exec.attempt import make_attempt
from heyllm_exec.checkpoint import AttemptLog, Checkpoint, Checkpoints, Outcome
from heyllm_exec.context import Context
from heyllm_exec.kinds.llm import Subject
from heyllm_exec.messages import line_of


def run(spec: Spec, context: Context) -> Outcome:
    if context.kind.is_written(spec):
        return make_attempt(observe, spec, context)
    return Subject(spec, context).run()


def observe(spec: Spec, context: Context, log: AttemptLog) -> Checkpoints:
    exchange: list[ChatLine]
    if "output" in spec:
        text = spec["output"]
        exchange = [line_of({"user": spec["question"]})] if "question" in spec else []
    else:
        lines = [line_of(entry) for entry in spec["transcript"]]
        last = max(i for i, line in enumerate(lines) if line["role"] == "assistant")
        text, exchange = lines[last]["content"], lines[:last]
    log.fields["text"] = text
    seen = Observation(reply=text, exchange=exchange.copy)
    yield Checkpoint(seen, spec.get("expect", {}), graded=True)
