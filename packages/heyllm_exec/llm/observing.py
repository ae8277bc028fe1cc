"""Observes one attempt at a model: new turns or stored ones, and the user's reducer behind them."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from heyllm_core.errors import Failed
from heyllm_core.matchers.match import as_list
from heyllm_core.model.attempts import CallRecord, ChatLine, StoredTurn, Turn
from heyllm_core.model.chat import Settings, text_in
from heyllm_core.model.observation import Observation
from heyllm_core.model.turns import (
    ending_of,
    exchange_of,
    role_and_content,
    steps_of,
    summary_of,
    without_steps,
)
from heyllm_core.model.usage import own_price
from heyllm_core.model.values import JsonObject, Spec
from heyllm_core.providers.model import Model
from heyllm_core.text.jsontext import as_text
from heyllm_exec.checkpoint import AttemptLog, Checkpoint, Checkpoints
from heyllm_exec.context import Context
from heyllm_exec.llm import dialogue
from heyllm_exec.messages import line_of
from heyllm_exec.simulator import user_turns

if TYPE_CHECKING:
    from heyllm_exec.reducer import Fold


def observe(
    turns: list[StoredTurn],
    model: Model,
    spec: Spec,
    context: Context,
    log: AttemptLog,
) -> Checkpoints:
    """`turns` are the stored ones. If there are none, the model is asked."""
    request, reducer = context.kind.model_request(spec), context.kind.reducer(spec)
    with contextlib.ExitStack() as stack:
        fold = None
        if reducer:  # It starts first, so that one which cannot start costs no call.
            from heyllm_exec.reducer import Fold

            fold = stack.enter_context(Fold(reducer, context, log))
        if turns:
            _log_stored(turns, request, log)
        else:
            turns = _ask(model, request, context, log)
        each = [_observed(turns[: n + 1], request, model.settings) for n in range(len(turns))]
        for number, expect in enumerate(_expected_of_each(request, len(turns))):
            log.turn = number + 1
            if reducer and fold:
                fold.apply(_events(reducer, turns[number]))
                each[number].reducer = fold.observed()
            yield Checkpoint(each[number], expect)
        log.turn = None
        whole, expect = each[-1], request.get("expect", {})
        if dialogue.has_turns(request):
            whole = replace(whole, steps=[step for one in each for step in one.steps], turns=each)
            whole.requests = partial(requests_in, turns, request, model.settings.get("model"))
        if reducer and fold:
            _finish(fold, [] if dialogue.has_turns(request) else _events(reducer, turns[0]))
            whole.reducer, expect = fold.observed("dispatch"), expect | reducer.get("expect", {})
        yield Checkpoint(whole, expect, graded=context.kind.is_graded)


def _log_stored(turns: list[StoredTurn], request: Spec, log: AttemptLog) -> None:
    for number, turn in enumerate(turns, 1):
        log.turn = number if dialogue.has_turns(request) else None
        for step in steps_of(turn):
            log.add(step)
    log.fields = summary_of(turns)


def _ask(model: Model, request: Spec, context: Context, log: AttemptLog) -> list[StoredTurn]:
    made: list[StoredTurn] = []
    openings = _openings(request, made, model, context)
    for turn in dialogue.drive(request, openings, model, context, log):
        made.append(turn)
        # These stand if the next turn ends in an error.
        log.fields["turns"] = [*log.fields.get("turns", ()), without_steps(turn)]
    log.fields = summary_of(made)
    if model.cassette:
        model.cassette.has_ended = True
    return made


def _openings(
    request: Spec, made: list[StoredTurn], model: Model, context: Context
) -> Iterable[list[JsonObject]]:
    if "simulate" in request:
        return ([{"user": said}] for said in user_turns(request["simulate"], made, context, model))
    if "conversation" in request:
        return [[{"user": turn["user"]}] for turn in request["conversation"]]
    return [request["messages"] if "messages" in request else [{"user": request["prompt"]}]]


def _expected_of_each(request: Spec, turns: int) -> list[Spec]:
    if "simulate" in request:
        return [request.get("everyTurn", {})] * turns
    return [turn.get("expect", {}) for turn in request.get("conversation", ())[:turns]]


def _observed(turns: list[StoredTurn], request: Spec, provider: Settings) -> Observation:
    """The last of these turns."""

    def exchange() -> list[ChatLine]:
        earlier = [line_of(entry) for entry in request.get("messages", ())[:-1]]
        return earlier + exchange_of(turns)

    last = turns[-1]
    seen = Observation(steps_of(last), last["text"], ending_of(last), exchange=exchange)
    seen.requests = partial(requests_in, turns, request, provider.get("model"), len(turns) - 1)
    seen.price_of = lambda _: own_price(provider)
    seen.may_hold_reasoning = provider.get("thinkTags") is not False
    return seen


def _finish(fold: "Fold", events: list[CallRecord]) -> None:
    try:
        fold.apply(events)
        fold.finish()
    except Failed as error:
        raise Failed(error.message, f"dispatch, {error.path}") from error


def _events(reducer: Spec, turn: Turn) -> list[CallRecord]:
    """The calls first, then all that the model said in the turn."""
    wanted = as_list(reducer.get("fold", "toolCalls"))
    calls = turn["toolCalls"] if "toolCalls" in wanted else []
    events = [call for call in calls if not call.get("malformed") and not call.get("hosted")]
    said = turn.get("allText", turn["text"])
    if "text" in wanted and said:
        events.append({"name": reducer.get("textEvent", "say"), "args": {"text": said}})
    return events


def system_of(request: Spec) -> str:
    listed = map(role_and_content, request.get("messages", ()))
    systems = [request.get("system", ""), *(text for role, text in listed if role == "system")]
    return "\n\n".join(map(text_in, filter(None, systems)))


def requests_in(
    turns: Sequence[StoredTurn], request: Spec, model: str | None, first: int = 0
) -> list[JsonObject]:
    """One for each model step of the turns from `first` on."""
    earlier = [role_and_content(entry) for entry in request.get("messages", ())]
    fixed = {
        "model": model,
        "system": system_of(request),
        "tools": request.get("tools", []),
    }
    messages: list[JsonObject] = [
        {"role": role, "content": text_in(content)} for role, content in earlier if role != "system"
    ]
    sent = []
    for number, turn in enumerate(turns):
        if not earlier:
            messages.append({"role": "user", "content": turn["user"]})
        for step in steps_of(turn):
            if step["type"] == "model":
                sent += [fixed | {"messages": messages.copy()}] if number >= first else []
                messages.append({"role": "assistant", "content": step["text"]})
            elif step["type"] == "tool" and "result" in step:
                result = as_text(step["result"])
                messages.append({"role": "tool", "name": step["name"], "content": result})
    return sent
