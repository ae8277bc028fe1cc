"""Makes one HTTP request."""

import functools
from typing import cast

from heyllm_core.model.attempts import Attempt, ChatLine
from heyllm_core.model.values import JsonObject, Spec
from heyllm_core.text.bodies import readable
from heyllm_core.text.jsontext import as_text
from heyllm_exec import web
from heyllm_exec.checkpoint import AttemptLog, Checkpoint, Checkpoints
from heyllm_exec.context import Context


def observe(spec: Spec, context: Context, log: AttemptLog) -> Checkpoints:
    browser = web.Browser(context, log)
    answer = browser.send(spec["request"])
    log.fields = cast(Attempt, browser.summary)
    seen = browser.observed(answer, readable(answer.text), is_chat=False)
    seen.failures = web.save(spec.get("save", {}), answer, context)
    seen.exchange = functools.partial(_asked, spec["request"])
    yield Checkpoint(seen, spec.get("expect", {}), explain=browser.explain)


def _asked(request: JsonObject) -> list[ChatLine]:
    """What was sent, without the URL and headers, which may hold credentials."""
    sent = request.get("json", request.get("body"))
    return [] if sent is None else [{"role": "user", "content": as_text(sent)}]
