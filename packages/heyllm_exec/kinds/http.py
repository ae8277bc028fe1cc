"""Makes one HTTP request."""

from typing import cast

from heyllm_core.model.attempts import Attempt
from heyllm_core.model.turns import line_of
from heyllm_core.model.values import Spec
from heyllm_core.text.bodies import readable
from heyllm_exec import web
from heyllm_exec.checkpoint import AttemptLog, Checkpoint, Checkpoints
from heyllm_exec.context import Context


def observe(spec: Spec, context: Context, log: AttemptLog) -> Checkpoints:
    browser = web.Browser(context, log, is_chat=False)
    answer, seen = browser.send(spec["request"])
    log.fields, seen.reply = cast(Attempt, browser.summary), readable(answer.text)
    seen.failures = web.save(spec.get("save", {}), answer, context)
    seen.exchange = lambda: [line_of("user", sent) for sent in context.kind.questions(spec)]
    yield Checkpoint(seen, spec.get("expect", {}), explain=browser.explain)
