"""Drives one attempt: each user turn, with its tool round trips. It checks nothing."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, cast

from heyllm_core.errors import Failed
from heyllm_core.exchange.budget import Budget, Meter
from heyllm_core.kinds.model_inputs import MAX_ROUNDS
from heyllm_core.model.attempts import StoredTurn
from heyllm_core.model.chat import Entry, Reply, Request, Session, ToolResults
from heyllm_core.model.observation import EndedBy, Ending
from heyllm_core.model.provider_error import ProviderError
from heyllm_core.model.records import new_start
from heyllm_core.model.status import Finish
from heyllm_core.model.steps import ModelStep, Step
from heyllm_core.model.turns import (
    beyond_text,
    cut_short,
    role_and_content,
    stored_turn,
    tool_steps,
)
from heyllm_core.model.values import JsonObject, Spec
from heyllm_core.providers.model import Model
from heyllm_core.suite.endpoints import has_think_tags, is_endpoint
from heyllm_core.text import reasoning
from heyllm_exec.checkpoint import AttemptLog
from heyllm_exec.context import Context
from heyllm_exec.messages import message_of

# Providers reject a history in which a call has no result, so the next turn needs one.
_UNANSWERED = {"error": "no result is available"}


def drive(
    spec: Spec,
    openings: Iterable[list[JsonObject]],
    model: Model,
    context: Context,
    log: AttemptLog,
) -> Iterator[StoredTurn]:
    """Yield what each turn came to. Each step goes into `log` as soon as it has happened.

    `openings` gives the messages that begin each turn.
    """
    if is_endpoint(model.settings):  # It runs its own tools, and takes no results from us.
        spec = spec | {"toolResponses": {}, "params": {"data": spec.get("params", {}).get("data")}}
    params = spec.get("params", {})
    history: list[Entry] = []
    request = Request(
        turns=history,  # which grows between calls
        system=spec.get("system") or None,
        tools=spec.get("tools", ()),
        temperature=params.get("temperature"),
        max_tokens=params.get("maxTokens"),
        json=params.get("json", False),
        schema=params.get("responseSchema"),
        data=params.get("data"),
        session=Session(needs_calls=context.needs_reported_calls),
    )
    for number, messages in enumerate(openings, 1):
        log.turn = number if has_turns(spec) else None
        history += (message_of(entry, context) for entry in messages)
        steps: list[Step] = []
        stall = None
        for rounds in itertools.count(1):
            reply = _ask(model, request, context, log)
            if has_think_tags(model.settings, is_tapped=context.is_tapped):
                reply.text, thoughts = reasoning.split(reply.text)
                reply.reasoning = reasoning.joined(reply.reasoning, thoughts)
            history.append(reply)
            own = list(_steps(spec, reply))
            for step in context.tap.before(own) if context.tap else own:
                steps.append(step)
                log.add(step)
            if not _awaits_results(spec, reply):
                break
            history.append(_answers(spec, reply))
            if stall := _stall(spec, reply, rounds):
                break
        if doubt := reply.doubt or (context.tap and cut_short(steps)):
            stall = Ending(EndedBy.UNMARKED, doubt)
        yield stored_turn(role_and_content(messages[-1])[1], steps, stall)


def has_turns(spec: Spec) -> bool:
    return "conversation" in spec or "simulate" in spec


def _ask(model: Model, request: Request, context: Context, log: AttemptLog) -> Reply:
    try:
        # The tap counts what an app spends, and its own figures would count that twice.
        return model.ask(
            request, Meter(Budget(None, new_start())) if context.tap else context.meter
        )
    except ProviderError as error:
        if error.step:
            log.add(error.step)
        if error.is_a_failure:
            raise Failed(error.message, error.path) from error
        raise


def _fixtures(spec: Spec, reply: Reply) -> dict[str, Any]:
    params = spec.get("params", {})
    names = [call.name for call in reply.calls if "toolResponseDefault" in params]
    fixtures: dict[str, Any] = spec.get("toolResponses", {})
    fixtures = dict.fromkeys(names, params.get("toolResponseDefault")) | fixtures
    answered = {call.name for call in reply.calls if call.result is not None}
    return {name: fixture for name, fixture in fixtures.items() if name not in answered}


def _awaits_results(spec: Spec, reply: Reply) -> bool:
    return bool(reply.calls) and (not reply.acted or bool(_fixtures(spec, reply)))


def _answers(spec: Spec, reply: Reply) -> ToolResults:
    fixtures = _fixtures(spec, reply)
    waiting = [call for call in reply.calls if call.name in fixtures or not call.acted]
    return ToolResults([(call, fixtures.get(call.name, _UNANSWERED)) for call in waiting])


def _stall(spec: Spec, reply: Reply, rounds: int) -> Ending | None:
    """Why the turn ends although the model is waiting for tool results."""
    if reply.finish is not Finish.STOP or any(call.malformed for call in reply.calls):
        return Ending(EndedBy.UNUSABLE_CALL, "the model's last tool call was not usable")
    fixtures = _fixtures(spec, reply)
    if missing := [
        call.name for call in reply.calls if call.name not in fixtures and not call.acted
    ]:
        flaw = f"the turn ended at a call to '{missing[0]}', which has no fixture in toolResponses"
        return Ending(EndedBy.NO_FIXTURE, flaw)
    if rounds >= spec.get("maxRounds", MAX_ROUNDS):
        flaw = f"the model was still calling tools after {rounds} rounds (maxRounds)"
        return Ending(EndedBy.ROUND_LIMIT, flaw)
    return None


def _steps(spec: Spec, reply: Reply) -> Iterator[Step]:
    said: ModelStep = {"type": "model", "text": reply.text, "finish": reply.finish}
    if reply.reasoning:
        said["reasoning"] = reply.reasoning
    if reply.reason:
        said["finishReason"] = reply.reason
    if reply.model:
        said["model"] = reply.model
    said["latencyMs"] = round(reply.seconds * 1000)
    if reply.first_text_seconds is not None:
        said["firstTokenMs"] = round(reply.first_text_seconds * 1000)
    if reply.context is not None:
        said["context"] = reply.context
    if reply.data is not None:
        said["data"] = reply.data
    if reply.tokens:
        said["usage"] = reply.tokens
    yield cast(ModelStep, {**said, **beyond_text(reply)})
    fixtures = _fixtures(spec, reply)
    for step in tool_steps(reply):
        is_answered = step["name"] in fixtures and not step.keys() & {"hosted", "malformed"}
        yield step | {"result": fixtures[step["name"]]} if is_answered else step
