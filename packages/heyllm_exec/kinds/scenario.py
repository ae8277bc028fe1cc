"""Several turns against a real endpoint, with the history threaded back."""

import functools
from collections.abc import Iterator

from heyllm_core.errors import Unverified
from heyllm_core.model.attempts import Turn
from heyllm_core.model.observation import IN_FRAMES
from heyllm_core.model.status import Failure
from heyllm_core.model.steps import Step
from heyllm_core.model.turns import asked_by, exchange_of
from heyllm_core.model.values import JsonObject, Spec
from heyllm_core.providers.client import text_at
from heyllm_core.runtime.http import Answer
from heyllm_core.text.bodies import says_nothing
from heyllm_core.wire.openai_chat import content_of
from heyllm_exec import web
from heyllm_exec.checkpoint import AttemptLog, Checkpoint, Checkpoints
from heyllm_exec.context import Context
from heyllm_exec.messages import message_of
from heyllm_exec.resolve import resolve_again
from heyllm_exec.simulator import user_turns


def observe(spec: Spec, context: Context, log: AttemptLog) -> Checkpoints:
    """Ends at the first turn that fails: later ones would only talk past the fault."""
    browser = web.Browser(context, log, is_chat=True)
    turns: list[Turn] = []
    history: list[JsonObject] = []
    calls: list[Step] = []
    log.fields["turns"] = turns
    for number, (filled, turn) in enumerate(_script(spec, turns, context), 1):
        log.turn = number
        said = content_of(message_of({"user": turn["user"]}, context))
        body = _body(filled, said, history)
        answer, seen = browser.send({"method": "POST", **filled["request"], "json": body})
        reply = _reply(filled, answer)
        turns.append({**asked_by(turn["user"]), **browser.summary, "reply": reply or ""})
        key = spec.get("historyContentKey", "content")
        history += [{"role": "user", key: said}, {"role": "assistant", key: reply or ""}]
        seen.reply = reply or ""
        calls += seen.tool_steps
        seen.exchange = functools.partial(exchange_of, turns)
        at_the_end = spec.get("save", {}) if number == len(spec.get("turns", ())) else {}
        seen.failures = web.save(turn.get("save", {}) | at_the_end, answer, context)
        if reply is None and seen.ending is not IN_FRAMES:
            missing = Failure("replyPath", f"the response has nothing at {spec['replyPath']}")
            seen.failures = [*seen.failures, missing]
        yield Checkpoint(seen, turn.get("expect", {}), ends_if_red=True, explain=browser.explain)
        if "simulate" in spec and seen.ending is IN_FRAMES:  # The simulator could not read it.
            raise Unverified(IN_FRAMES.flaw, "request")
    log.turn = None
    if "simulate" in spec:
        seen.steps = [seen.steps[0], *calls]
        seen.failures = web.save(spec.get("save", {}), answer, context)
        yield Checkpoint(seen, spec.get("expect", {}), ends_if_red=True, explain=browser.explain)


def _script(spec: Spec, turns: list[Turn], context: Context) -> Iterator[tuple[Spec, Spec]]:
    """Each turn, with the case as it stands after what earlier turns have saved."""
    if "simulate" in spec:
        for said in user_turns(spec["simulate"], turns, context):
            yield spec, {"user": said, "expect": spec.get("everyTurn", {})}
    for index in range(len(spec.get("turns", ()))):
        filled = spec | resolve_again(context, index)
        yield filled, filled["turns"][-1]


def _body(spec: Spec, said: object, history: list[JsonObject]) -> JsonObject:
    body = {**spec.get("body", {}), spec.get("userField", "message"): said}
    if field := spec.get("historyField", "history"):
        body[field] = history
    return body


def _reply(spec: Spec, answer: Answer) -> str | None:
    """What the assistant said: the value at `replyPath`, or else the whole body."""
    if "replyPath" not in spec:
        return "" if says_nothing(answer.text) else answer.text
    found = text_at(spec["replyPath"], answer)
    return answer.text if found is None and answer.status >= 400 else found
