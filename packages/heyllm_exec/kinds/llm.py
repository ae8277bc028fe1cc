"""Asks a model as often as `repeat` says, or replays that, and folds the attempts into one."""

from dataclasses import replace
from typing import TYPE_CHECKING

from heyllm_core.errors import Failed, Unverified
from heyllm_core.exchange.budget import OutOfBudget
from heyllm_core.identity.code import tool_names_of
from heyllm_core.kinds.model_inputs import are_plain_messages, missing_phrases, misspelt_tools
from heyllm_core.model import results
from heyllm_core.model.attempts import Attempt, StoredTurn
from heyllm_core.model.cases import subject_of
from heyllm_core.model.provider_error import ProviderError
from heyllm_core.model.status import Failure, Status
from heyllm_core.model.values import Spec
from heyllm_core.providers.model import Model
from heyllm_core.suite.endpoints import is_endpoint
from heyllm_core.suite.templates import dotted
from heyllm_exec.attempt import make_attempt
from heyllm_exec.checkpoint import AttemptLog, Checkpoints, Outcome
from heyllm_exec.context import Context
from heyllm_exec.llm import dialogue, observing
from heyllm_exec.llm.observing import system_of
from heyllm_exec.replay import Replay

if TYPE_CHECKING:
    from heyllm_core.exchange.cassette import JournalCassette


class Subject:
    def __init__(self, spec: Spec, context: Context) -> None:
        assert context.kind.model_role
        self._spec = spec
        self._context = context
        self._request = context.kind.model_request(spec)
        self._model = Model.of(context.environment, context.kind.model_role)

    def run(self) -> Outcome:
        check_inputs(self._spec, self._context)
        replay = Replay.of_model(self._context, self._model)
        if earlier := replay.earlier_pass():
            return earlier
        repeat = self._spec.get("repeat", 1)
        stored = replay.replies(repeat)
        cassette = self._context.cassette
        if not stored or self._context.kind.reducer(self._spec):
            self._context.before_waiting()
        made: list[Attempt] = []
        usable: list[list[StoredTurn]] = []
        while len(made) < repeat and not (made and made[-1].get("outOfBudget")):
            turns = stored[len(made)] if stored else []
            made.append(
                self._attempt(turns, None if stored else self._resumable(len(made), replay))
            )
            if made[-1]["status"] != Status.UNVERIFIED and turns:
                usable.append(turns)
        status, failures = results.fold_attempts(made, self._spec)
        if status == Status.PASS and (note := results.unchecked_note(made)):
            self._context.notice(note)
        is_cached = bool(stored) or all(attempt.get("cached") for attempt in made)
        outcome = Outcome(status, [Failure(**each) for each in failures], made, cached=is_cached)
        # Whatever was asked replaces what was cached, even if no usable reply came of it.
        if not stored and not made[0].get("outOfBudget") and not (cassette and cassette.played):
            replay.store(outcome, usable)
        return outcome

    def _attempt(self, turns: list[StoredTurn], resumable: "JournalCassette | None") -> Attempt:
        meter = self._context.meter
        calls = meter.usage.calls

        def observe(spec: Spec, context: Context, log: AttemptLog) -> Checkpoints:
            # Only now is it known where the tap listens and the layer's server runs.
            model = context.model(self._model)
            model = replace(model, cassette=resumable) if resumable else model
            return observing.observe(turns, model, spec, context, log)

        outcome = make_attempt(observe, self._spec, self._context, is_stored=bool(turns))
        attempt = (
            outcome.attempts[0] if outcome.attempts else Attempt(status=outcome.status, steps=[])
        )
        attempt["failures"] = [failure.record() for failure in outcome.failures]
        if isinstance(outcome.error, OutOfBudget):
            attempt["outOfBudget"] = True
        elif isinstance(outcome.error, ProviderError) and outcome.error.raised:
            attempt["raised"] = True
        elif outcome.error is None:
            if meter.usage.calls == calls and not self._context.is_tapped:
                attempt["cached"] = True
            if resumable and outcome.status == Status.UNVERIFIED:
                resumable.discard()
        return attempt

    def _resumable(self, attempt: int, replay: Replay) -> "JournalCassette | None":
        """For a case that may take more than one call."""
        context, request = self._context, self._request
        takes_several = request.keys() & {"conversation", "simulate", "tools"}
        if self._spec.get("repeat", 1) == 1 and not takes_several:
            return None
        if is_endpoint(self._model.settings) and dialogue.has_turns(request):
            return None  # The app would not know the turns that were replayed.
        if context.cassette:
            return None  # It holds each call.
        if not context.policy.keeps_outputs:
            context.journal.forget()
            return None
        from heyllm_core.exchange.cassette import JournalCassette

        env_vars = context.environment.env_vars
        return JournalCassette(context.journal, f"attempt {attempt}", replay.parts, env_vars)


def check_inputs(spec: Spec, context: Context) -> None:
    request = context.kind.model_request(spec)
    written = context.kind.model_request(context.case["spec"])
    if isinstance(written.get("messages"), str) and not are_plain_messages(request["messages"]):
        raise Failed("must yield a list of {role, content}, all of it text", "messages")
    contract, system = context.case["layer"].get("inputs"), request.get("system", "")
    if contract and not (system_of(request) if "sentBy" in contract else system).strip():
        raise Failed("is empty, but the layer's inputs contract requires one", "system")
    if contract and (breach := missing_phrases(context.environment.restore(contract), system)):
        raise Failed(breach, "system")
    if contract and "sentBy" in contract:
        context.session.sent_prompts.require(contract["sentBy"], system_of(request), spec)
    provider = subject_of(context.case) or {}
    tools = request.get("tools", [])
    if not isinstance(tools, list) or not all(
        isinstance(tool, dict) and isinstance(tool.get("name"), str) for tool in tools
    ):
        raise Failed("must yield a list of {name, description, parameters}", "tools")
    for path, value in (
        ("toolResponses", request.get("toolResponses", {})),
        ("params.responseSchema", request.get("params", {}).get("responseSchema", {})),
    ):
        if not isinstance(value, dict):
            raise Failed("must yield a JSON object", path)
    if isinstance(written.get("tools"), str):
        if not tools:
            raise Failed("yields an empty list, so the model is offered no tool", "tools")
        own_names = tool_names_of(provider, context.root)
        for steps, message in misspelt_tools(context.kind, spec, own_names):
            raise Unverified(message, dotted(steps))


def run(spec: Spec, context: Context) -> Outcome:
    return Subject(spec, context).run()
