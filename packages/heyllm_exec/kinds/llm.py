"""Asks a model as often as `repeat` says, or replays that, and folds the attempts into one."""

from heyllm_core.errors import Failed, Unverified
from heyllm_core.exchange.budget import OutOfBudget
from heyllm_core.exchange.cassette import AttemptCassette
from heyllm_core.identity.code import tool_names_of
from heyllm_core.kinds.model_inputs import are_plain_messages, missing_phrases, misspelt_tools
from heyllm_core.model import results
from heyllm_core.model.attempts import Attempt, StoredTurn
from heyllm_core.model.calls import Recording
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
        if earlier := replay.bare_pass():
            return earlier
        repeat = self._spec.get("repeat", 1)
        turns, calls = replay.turns(repeat), replay.calls(repeat)
        is_stored = bool(turns or calls)
        if not is_stored or self._context.kind.reducer(self._spec):
            self._context.before_waiting()
        made: list[Attempt] = []
        usable: list[list[Recording]] = []
        while (number := len(made)) < repeat and not (made and made[-1].get("outOfBudget")):
            cassette = self._cassette(number, calls[number] if calls else [], replay)
            made.append(self._attempt(turns[number] if turns else [], cassette, is_stored))
            is_checked = made[-1]["status"] != Status.UNVERIFIED
            if is_checked and cassette and cassette.has_ended and not cassette.withheld:
                usable.append(cassette.used)
        status, failures = results.fold_attempts(made, self._spec)
        if status == Status.PASS and (note := results.unchecked_note(made)):
            self._context.notice(note)
        is_cached = is_stored or all(attempt.get("cached") for attempt in made)
        outcome = Outcome(status, [Failure(**each) for each in failures], made, cached=is_cached)
        was_frozen = self._context.cassette and self._context.cassette.played
        # Whatever was asked replaces what was cached, even if no usable reply came of it.
        if not is_stored and not made[0].get("outOfBudget") and not was_frozen:
            replay.store(outcome, usable if cassette else None)
        return outcome

    def _attempt(
        self, turns: list[StoredTurn], cassette: AttemptCassette | None, is_stored: bool
    ) -> Attempt:
        meter = self._context.meter
        calls = meter.usage.calls

        def observe(spec: Spec, context: Context, log: AttemptLog) -> Checkpoints:
            # Only now is it known where the tap listens and the layer's server runs.
            model = context.model(self._model, cassette)
            return observing.observe(turns, model, spec, context, log)

        outcome = make_attempt(observe, self._spec, self._context, is_stored=is_stored)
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
            if cassette and outcome.status == Status.UNVERIFIED:
                cassette.discard()
        return attempt

    def _cassette(
        self, attempt: int, stored: list[Recording], replay: Replay
    ) -> AttemptCassette | None:
        context, request = self._context, self._request
        if context.is_tapped:
            return None  # The app always runs, and the tap keeps its calls.
        has_rounds = dialogue.has_turns(request) or "tools" in request
        takes_several = has_rounds or self._spec.get("repeat", 1) > 1
        if not context.policy.keeps_outputs:
            if takes_several:
                context.journal.forget()
            return None
        cassette = AttemptCassette(context.environment.env_vars, stored)
        # An endpoint could not go on from turns that were replayed, since it has not seen them.
        can_go_on = not (is_endpoint(self._model.settings) and dialogue.has_turns(request))
        if takes_several and can_go_on and not stored and not context.cassette:
            cassette.note_in(context.journal, f"attempt {attempt}", replay.parts)
        return cassette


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
