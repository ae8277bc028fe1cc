"""Several turns against a real endpoint, with the history threaded back."""

from typing import Any

from heyllm_core.errors import CaseError
from heyllm_core.matchers.paths import MISSING, lookup
from heyllm_core.runtime.http import Answer
from heyllm_core.stream.records import Failure, Record
from heyllm_core.text.jsontext import as_text
from heyllm_exec import bodies, briefs, web
from heyllm_exec.context import Context
from heyllm_exec.outcome import Outcome
from heyllm_exec.resolve import resolve_again


def run(spec: dict[str, Any], context: Context) -> Outcome:
    """Stops at the first turn that fails: later ones would only talk past the fault."""
    browser = web.Browser(context)
    turns: list[Record] = []
    wanted: list[Record] = []
    for index in range(len(spec["turns"])):
        try:
            filled = spec | resolve_again(context, index)
            failures = _turn(filled, index == len(spec["turns"]) - 1, turns, browser, context)
            outcome = Outcome.of(failures)
            if not failures:
                exchange, expect = (
                    briefs.exchange_of(turns, "reply"),
                    filled["turns"][-1].get("expect", {}),
                )
                wanted += briefs.brief(expect, exchange, turns[-1]["reply"], turn=index + 1)
        except CaseError as error:
            outcome = Outcome.of_error(error)
        if outcome.failures:
            failures = [failure.under(f"turn {index + 1}") for failure in outcome.failures]
            return Outcome(outcome.status, failures, [{"status": outcome.status, "turns": turns}])
    return Outcome.of([], wanted, turns=turns)


def _turn(
    spec: dict[str, Any], is_last: bool, turns: list[Record], browser: web.Browser, context: Context
) -> list[Failure]:
    """Take the last of `spec.turns`, and add what happened to `turns`."""
    turn = spec["turns"][-1]
    expect = turn.get("expect", {})
    answer = browser.send({"method": "POST", **spec["request"], "json": _body(spec, turn, turns)})
    wanted = turn.get("save", {}) | (spec.get("save", {}) if is_last else {})
    unsaved = web.save(wanted, answer, context.saves)
    failures = browser.explain(web.check(expect, answer, any_status=False) + unsaved, expect)
    reply = _reply(spec, answer)
    turns.append({"user": turn["user"], **web.observed(answer), "reply": reply or ""})
    if reply is None and not failures:
        return [Failure("replyPath", f"the response has nothing at {spec['replyPath']}")]
    if not failures and answer.status < 400:
        bodies.refuse_empty(expect, reply or "")
    return failures


def _body(spec: dict[str, Any], turn: Record, earlier: list[Record]) -> Record:
    body = {**spec.get("body", {}), spec.get("userField", "message"): turn["user"]}
    if field := spec.get("historyField", "history"):
        key = spec.get("historyContentKey", "content")
        body[field] = [
            {"role": role, key: past[said]}
            for past in earlier
            for role, said in (("user", "user"), ("assistant", "reply"))
        ]
    return body


def _reply(spec: dict[str, Any], answer: Answer) -> str | None:
    """What the assistant said: the value at `replyPath`, or else the whole body."""
    if "replyPath" not in spec:
        return "" if bodies.says_nothing(answer.text) else answer.text
    parts = web.parts(answer)
    for root in (parts["json"], {"json": parts["json"]}):  # `save` paths begin with "json."
        if (value := lookup(root, spec["replyPath"])) is not MISSING and value is not None:
            return as_text(value)
    return answer.text if answer.status >= 400 else None
