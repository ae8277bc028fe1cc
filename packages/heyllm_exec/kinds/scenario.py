"""Several turns against a real endpoint, with the history threaded back."""

import functools

from heyllm_core.matchers.paths import MISSING, lookup
from heyllm_core.model.attempts import Turn
from heyllm_core.model.failure import Failure
from heyllm_core.model.observation import IN_FRAMES
from heyllm_core.model.turns import exchange_of
from heyllm_core.model.values import JsonObject, Spec
from heyllm_core.runtime.http import Answer
from heyllm_core.text.bodies import says_nothing
from heyllm_core.text.jsontext import as_text
from heyllm_exec import web
from heyllm_exec.checkpoint import AttemptLog, Checkpoint, Checkpoints
from heyllm_exec.context import Context
from heyllm_exec.resolve import resolve_again


def observe(spec: Spec, context: Context, log: AttemptLog) -> Checkpoints:
    """Ends at the first turn that fails: later ones would only talk past the fault."""
    browser = web.Browser(context, log)
    turns: list[Turn] = []
    log.fields["turns"] = turns
    for index in range(len(spec["turns"])):
        log.turn = index + 1
        filled = spec | resolve_again(context, index)
        turn = filled["turns"][-1]
        body = _body(filled, turn["user"], turns)
        answer = browser.send({"method": "POST", **filled["request"], "json": body})
        reply = _reply(filled, answer)
        turns.append({"user": turn["user"], **browser.summary, "reply": reply or ""})
        seen = browser.observed(answer, reply or "", is_chat=True)
        seen.exchange = functools.partial(exchange_of, turns)
        at_the_end = spec.get("save", {}) if log.turn == len(spec["turns"]) else {}
        seen.failures = web.save(turn.get("save", {}) | at_the_end, answer, context)
        if reply is None and seen.ending is not IN_FRAMES:
            missing = Failure("replyPath", f"the response has nothing at {spec['replyPath']}")
            seen.failures = [*seen.failures, missing]
        yield Checkpoint(seen, turn.get("expect", {}), ends_if_red=True, explain=browser.explain)
    log.turn = None


def _body(spec: Spec, user: str, earlier: list[Turn]) -> JsonObject:
    body = {**spec.get("body", {}), spec.get("userField", "message"): user}
    if field := spec.get("historyField", "history"):
        key = spec.get("historyContentKey", "content")
        body[field] = []
        for past in earlier:
            body[field].append({"role": "user", key: past["user"]})
            body[field].append({"role": "assistant", key: past["reply"]})
    return body


def _reply(spec: Spec, answer: Answer) -> str | None:
    """What the assistant said: the value at `replyPath`, or else the whole body."""
    if "replyPath" not in spec:
        return "" if says_nothing(answer.text) else answer.text
    parts = web.parts(answer)
    for root in (parts["json"], {"json": parts["json"]}):  # `save` paths begin with "json."
        if (value := lookup(root, spec["replyPath"])) is not MISSING and value is not None:
            return as_text(value)
    return answer.text if answer.status >= 400 else None
