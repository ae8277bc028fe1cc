"""One attempt's hold on a line of the tap: its calls, and what they say about its outcome."""

import contextlib
import re
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from heyllm_core.checks.check import THROUGH_A_TAP, Aspect
from heyllm_core.errors import CaseError, Unverified
from heyllm_core.exchange.budget import OutOfBudget
from heyllm_core.exchange.steps import steps_of
from heyllm_core.matchers.polarity import wants_empty
from heyllm_core.model.observation import COMPLETE, EndedBy, Ending
from heyllm_core.model.status import Failure, Status
from heyllm_core.model.steps import CallStep, Step, calls_in
from heyllm_core.model.turns import cut_short
from heyllm_core.model.values import Spec
from heyllm_core.tap.line import Call, Carrier
from heyllm_exec.checkpoint import AttemptLog, Checkpoint, Checkpoints, Outcome
from heyllm_exec.context import Context, Observe

LATE = "the app made a call after its attempt had ended, which was refused"
NOT_ABOUT_CALLS = "nothing was verified about its calls"
_GRACE_SECONDS = 1.0  # for a stream's closing marks, which an app need not wait for
_STORING_SECONDS = 60.0
_STILL_WAITING = "the app answered while this call was still waiting for the provider"
_NO_CALL = (
    "nothing was verified: no call to a model came through the tap, so the app may be going "
    "around it. Have it read OPENAI_BASE_URL, its like or HEYLLM_TAP_URL; or expect "
    "`modelCalls: {$length: 0}`"
)
_NO_CALL_AND_RED = (
    "no call to a model came through the tap. The app may have stopped before it made one, or be "
    "going around it; then have it read OPENAI_BASE_URL, its like or HEYLLM_TAP_URL"
)
_UNSENT_SYSTEM = (
    "nothing was verified: the app sent the case's `system` to no model. Have it pass that on, or "
    "remove `system` from the case; a value for the app itself goes under params.data"
)
_FORMATS = "have the app use chat completions, responses, messages or generateContent"


class TappedAttempt:
    def __init__(
        self,
        context: Context,
        carrier: Carrier,
        variables: dict[str, str],
        disowns: Callable[[Call], str | None] = lambda _: None,
    ) -> None:
        """`disowns` says why a call cannot be this attempt's, if it cannot."""
        self.carrier = carrier
        self.variables = variables
        self.has_late_calls = False
        self.calls: list[CallStep] = []  # those that were answered
        self.carry_over = ""  # how it went on from an earlier attempt, if it did
        self._context, self._disowns = context, disowns
        self._changed = threading.Condition()
        self._arrived: list[Call] = []
        self._taken: list[Call] = []
        self._refusal = ""  # of a call that may have been its own after all

    @property
    def counts_calls(self) -> bool:
        return self._checks(Aspect.CALLS, Aspect.REPLIES)

    def _checks(self, *aspects: Aspect) -> bool:
        return bool(self._context.kind.places_of_checks(self._context.resolved, *aspects))

    def admit(self, call: Call) -> str | None:
        if why := self._disowns(call):
            self._refusal = why
            return why
        with self._changed:
            # The app may have an answer before we have counted its tokens against the budget.
            ending = [each for each in self._arrived if each.is_ending]
            self._arrived.append(call)
            self._changed.wait_for(lambda: all(each.is_over for each in ending), _GRACE_SECONDS)
        return None

    def finish(self, call: Call) -> None:
        with self._changed:
            call.is_over = True
            self._changed.notify_all()

    def take(self) -> list[Step]:
        """The steps of the calls since this was last asked. The app has just answered."""
        now = time.monotonic()
        with self._changed:
            self._changed.wait_for(lambda: all(c.is_over for c in self._arrived), _GRACE_SECONDS)
            # A call that has its answer is only being stored, and that delay is ours.
            answered = [call for call in self._arrived if call.answer]
            self._changed.wait_for(lambda: all(c.is_over for c in answered), _STORING_SECONDS)
            calls, self._arrived = self._arrived, []
        for number, call in enumerate(calls):
            if not call.is_over or (not call.error and (call.answered_at or now) > now):
                calls[number] = replace(call, reply=None, error=Unverified(_STILL_WAITING))
        self._taken += calls
        steps = steps_of(calls)
        self.calls += calls_in(steps)
        return steps

    def before(self, own: list[Step]) -> list[Step]:
        """The new calls, and then the app's own account, without the tools that both tell of."""
        tapped = self.take()
        names = {step["name"] for step in tapped if step["type"] == "tool"}
        return tapped + [s for s in own if s["type"] != "tool" or s["name"] not in names]

    def release(self) -> None:
        """Call once nobody holds the line. What has not been taken by then came too late."""
        self.has_late_calls |= bool(self._arrived)

    def require_answers(self) -> None:
        """An app may cover for a provider that failed, and then nothing of the model was tested."""
        for number, call in enumerate(self._taken):
            if call.error and not _was_retried(call, self._taken[number + 1 :]):
                of = f" to {call.provider['name']}" if call.provider else ""
                kind = OutOfBudget if isinstance(call.error, OutOfBudget) else Unverified
                error = kind(f"call {number + 1}{of}: {call.error.message}", "tap")
                error.obstacle = call.error.obstacle
                raise error

    def watching(self, observe: Observe) -> Observe:
        """The same observer, with the calls among its steps."""

        def watch(spec: Spec, context: Context, log: AttemptLog) -> Checkpoints:
            so_far: list[Step] = []
            mark = 0
            try:
                with contextlib.closing(observe(spec, context, log)) as checkpoints:
                    for checkpoint in checkpoints:
                        own, new = list(checkpoint.seen.steps), self.take()
                        log.insert(mark, new)
                        self.require_answers()
                        so_far += new
                        mark = len(log.steps)
                        yield _with_calls(checkpoint, new if log.turn else so_far, own)
            except CaseError:
                log.insert(mark, self.take())
                self.require_answers()
                raise

        return watch

    def _unsent_system(self) -> str:
        """An app may wrap or fill in the prompt, so most of its words in one request will do."""
        system = self._context.kind.model_request(self._context.resolved).get("system", "")
        words = set(re.findall(r"\w+", system.lower()))
        if not words or not self.calls or self.carrier.patches:
            return ""
        for call in self.calls:
            said = " ".join([call["system"], *(each["content"] for each in call["messages"])])
            if 2 * len(words.intersection(re.findall(r"\w+", said.lower()))) > len(words):
                return ""
        return _UNSENT_SYSTEM

    def weigh(self, outcome: Outcome, *, needs_a_call: bool) -> Outcome:
        if self.has_late_calls:
            self._context.notice(LATE)
        doubt = self._refusal or self.carry_over or self._doubt(outcome, needs_a_call)
        for attempt in outcome.attempts:
            if self.carrier.patches and self.carrier.patches.is_unpatched:
                attempt["unpatched"] = True
            if doubt == _NO_CALL and outcome.status == Status.FAIL:
                attempt["crashed"] = True
        if doubt and (outcome.status != Status.UNVERIFIED or self._refusal):
            if doubt == _NO_CALL and outcome.status == Status.FAIL:
                # The app may have refused the request, and then its own words say the most.
                outcome.failures = [*outcome.failures, Failure("tap", _NO_CALL_AND_RED)]
            else:
                outcome.failures = [Failure("tap", doubt), *outcome.failures]
            outcome.status = Status.UNVERIFIED
            for attempt in outcome.attempts:
                attempt["status"] = Status.UNVERIFIED
                attempt.pop("briefs", None)
        elif self._unread_call():
            outcome.failures = [*outcome.failures, Failure("tap", doubt)]
        return outcome

    def _doubt(self, outcome: Outcome, needs_a_call: bool) -> str:
        """Why its calls leave the outcome unproven, if they do."""
        if unread := self._unread_call():
            return f"{NOT_ABOUT_CALLS}: the tap cannot read the call to {unread}; {_FORMATS}"
        # An app may only embed, but checks on its calls need one that asked a model.
        reads_calls = self._checks(*THROUGH_A_TAP)
        has_called = any(c.view if reads_calls else c.method == "POST" for c in self._taken)
        blocks = self._context.kind.blocks(self._context.resolved)
        expects_none = any(wants_empty(block.expect.get("modelCalls", {})) for block in blocks)
        if needs_a_call and not has_called and not expects_none:
            return _NO_CALL
        if self.has_late_calls and self.counts_calls and outcome.status != Status.FAIL:
            return f"{NOT_ABOUT_CALLS}: {LATE}"
        return self._unsent_system()

    def _unread_call(self) -> str:
        """The path of one, if the case checks what it may hide."""
        paths = (call.path for call in self._taken if call.is_unread)
        return next(paths, "") if self._checks(*THROUGH_A_TAP) else ""


def _was_retried(call: Call, later: Sequence[Call]) -> bool:
    return any((c.path, c.request) == (call.path, call.request) and not c.error for c in later)


def _with_calls(checkpoint: Checkpoint, calls: list[Step], own: list[Step]) -> Checkpoint:
    if not calls:
        return checkpoint
    seen = replace(checkpoint.seen, steps=[*calls, *own])
    if seen.ending is COMPLETE and (flaw := cut_short(calls)):
        seen.ending = Ending(EndedBy.UNMARKED, flaw)
    return checkpoint._replace(seen=seen)
