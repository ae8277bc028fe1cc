"""One attempt's hold on a line of the tap: its calls, and what they say about its outcome."""

import contextlib
import re
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from heyllm_core.checks.check import THROUGH_A_TAP, Aspect
from heyllm_core.errors import CaseError, Failed, Obstacle, Unverified
from heyllm_core.exchange.budget import OutOfBudget
from heyllm_core.exchange.repeats import answers_to, mark_repeats
from heyllm_core.exchange.steps import steps_of
from heyllm_core.matchers.polarity import wants_empty
from heyllm_core.model.faults import TOOL
from heyllm_core.model.observation import COMPLETE, EndedBy, Ending
from heyllm_core.model.status import Failure, Status
from heyllm_core.model.steps import READS, CallStep, Step, calls_in
from heyllm_core.model.turns import cut_short
from heyllm_core.model.values import Spec
from heyllm_core.tap.carrier import Call, Carrier, HungUp
from heyllm_core.tap.passages import Passage
from heyllm_core.tap.services import ServiceCall, ServiceCarrier
from heyllm_exec.checkpoint import AttemptLog, Checkpoint, Checkpoints, Outcome
from heyllm_exec.context import Context, Observe
from heyllm_exec.tapping import outside

LATE = "the app made a call after its attempt had ended, which was refused"
NOT_ABOUT_CALLS = "nothing was verified about its calls"
_GRACE_SECONDS = 1.0  # for a stream's closing marks, which an app need not wait for
_STORING_SECONDS = 60.0
_STILL_WAITING = "the app answered while this call was still waiting for the provider"
_WAYS_IN = (
    "Have it read OPENAI_BASE_URL, its like or HEYLLM_TAP_URL, or honour HTTPS_PROXY, which takes "
    "trust_env=True in aiohttp, and Node 22.21 or 24 for fetch"
)
_NO_CALL = (
    "nothing was verified: no call to a model came through the tap, so the app may be going "
    f"around it. {_WAYS_IN}; or expect `modelCalls: {{$length: 0}}`"
)
_NO_CALL_AND_RED = (
    "no call to a model came through the tap. The app may have stopped before it made one, or be "
    f"going around it. {_WAYS_IN}"
)
_UNSENT_SYSTEM = (
    "nothing was verified: the app sent the case's `system` to no model. Have it pass that on, or "
    "remove `system` from the case; a value for the app itself goes under params.data"
)
_OF_ASKING = ("provider", "request")  # the paths of a failure to get the app's answer
_FORMATS = "have the app use chat completions, responses, messages or generateContent"


class TappedAttempt:
    def __init__(
        self,
        context: Context,
        carrier: Carrier,
        services: ServiceCarrier,
        disowns: Callable[[Call], str | None] = lambda _: None,
    ) -> None:
        """`disowns` says why a call cannot be this attempt's, if it cannot."""
        self.carrier, self.services = carrier, services
        self.variables: dict[str, str] = {}
        self.fixed_variables: frozenset[str] = frozenset()
        self.has_late_calls = False
        self.has_broken_down = False  # The app gave no answer after a planted fault.
        self.calls: list[CallStep] = []  # those that were answered
        self.outside: list[Step] = []  # its calls to services, and what passed unread
        self.carry_over = ""  # how it went on from an earlier attempt, if it did
        self._context, self._disowns = context, disowns
        self._changed = threading.Condition()
        self._arrived: list[Call] = []
        self._taken: list[Call] = []
        self._refusal = ""  # of a call that may have been its own after all

    @property
    def counts_calls(self) -> bool:
        return self._checks(Aspect.CALLS, Aspect.REPLIES, Aspect.SERVICES)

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
        calls = [_as_of(now, call) for call in calls if not _is_only_a_greeting(call)]
        if sum(isinstance(call, ServiceCall) and call.method not in READS for call in calls) > 1:
            told = f"{self._context.resolved}{answers_to(self._taken)}"
            mark_repeats(calls, self._context.case["services"], told)
        self._taken += calls
        steps = _steps_of(calls)
        self.calls += calls_in(steps)
        self.outside += (step for step in steps if step["type"] in ("service", "tunnel"))
        return steps

    def note_start(self, starting: "TappedAttempt") -> None:
        """A host that its app reached as it started would be reached by a probe's app too."""
        reached = (c for c in starting._taken if isinstance(c, Passage) and c.is_unlisted)
        with self._changed:
            self._arrived += reached

    def before(self, own: list[Step]) -> list[Step]:
        """The new calls, and then the app's own account, without the tools that both tell of."""
        tapped = self.take()
        names = {step["name"] for step in tapped if step["type"] == "tool"}
        return tapped + [s for s in own if s["type"] != "tool" or s["name"] not in names]

    def release(self) -> None:
        """Call once nobody holds the line. What has not been taken by then came too late."""
        self.has_late_calls |= any(not isinstance(call, Passage) for call in self._arrived)

    def require_answers(self, *, may_hang_up: bool = False) -> None:
        """An app may cover for a provider that failed, and then nothing of the model was tested."""
        for number, call in enumerate(self._taken):
            if call.fault or (may_hang_up and isinstance(call.error, HungUp)):
                continue
            if call.error and not _was_retried(call, self._taken[number + 1 :]):
                kind = OutOfBudget if isinstance(call.error, OutOfBudget) else Unverified
                error = kind(f"{self._name_of(call)}: {call.error.message}", "tap")
                error.obstacle = call.error.obstacle
                raise error

    def _name_of(self, call: Call) -> str:
        if isinstance(call, ServiceCall):
            return f"{call.method} {call.request['path']} to {call.service}"
        if isinstance(call, Passage):
            return call.path
        number = [each for each in self._taken if _is_to_a_provider(each)].index(call) + 1
        return f"call {number} to {call.provider['name']}" if call.provider else f"call {number}"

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
            except CaseError as error:
                log.insert(mark, self.take())
                if self.carrier.faults.fired and _is_the_apps(error):
                    raise self._as_a_red(error, log) from error
                self.require_answers()
                raise

        return watch

    def _as_a_red(self, error: CaseError, log: AttemptLog) -> Failed:
        """For an app that broke down after a planted fault. It may have left other calls open."""
        self.has_broken_down = isinstance(error, Unverified)
        self.require_answers(may_hang_up=not error.is_a_timeout)
        log.fields["hung" if error.is_a_timeout else "crashed"] = True
        return Failed(error.message, error.path)

    def _unfired_fault(self) -> Failure | None:
        faults = self.carrier.faults
        for number in sorted({*range(len(faults.listed))} - faults.fired):
            at = faults.listed[number]["at"]
            why = "the app made no such call, or it failed by itself"
            if at.startswith(TOOL):
                why = "the model got no such result"
            elif number in faults.overruled:
                why = "an earlier fault took its call"
            message = f"nothing was verified: the fault at {at} never fired, since {why}"
            return Failure(f"faults[{number}]", message, obstacle=Obstacle.UNFIRED)
        return None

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
        outside.name_unlisted_hosts(self.outside, self._context)
        doubt = self._refusal or self.carry_over or self._doubt(outcome, needs_a_call)
        for attempt in outcome.attempts:
            if self.carrier.patches and self.carrier.patches.is_unpatched:
                attempt["unpatched"] = True
            if doubt == _NO_CALL and outcome.status == Status.FAIL:
                attempt["crashed"] = True
        if doubt == _NO_CALL and outcome.status == Status.FAIL:
            # The app may have refused the request, and then its own words say the most.
            own = outcome.failures
            outcome.doubt(Failure("tap", _NO_CALL_AND_RED))
            outcome.failures = [*own, outcome.failures[0]]
        elif doubt and (outcome.status != Status.UNVERIFIED or self._refusal):
            outcome.doubt(Failure("tap", doubt))
        elif self._unread_call():
            outcome.failures = [*outcome.failures, Failure("tap", doubt)]
        if self.outside and outcome.status != Status.UNVERIFIED:
            self._weigh_the_outside(outcome)
        if outcome.status != Status.UNVERIFIED and (unfired := self._unfired_fault()):
            outcome.doubt(unfired)
        return outcome

    def _weigh_the_outside(self, outcome: Outcome) -> None:
        if error := outside.doubt(self.outside, outcome.status, self._context):
            error.path = "tap"
            outcome.doubt(Failure.of_error(error))

    def _doubt(self, outcome: Outcome, needs_a_call: bool) -> str:
        """Why its calls leave the outcome unproven, if they do."""
        if unread := self._unread_call():
            return f"{NOT_ABOUT_CALLS}: the tap cannot read the call to {unread}; {_FORMATS}"
        # An app may only embed, but checks on its calls need one that asked a model.
        reads_calls = self._checks(*THROUGH_A_TAP)
        own = filter(_is_to_a_provider, self._taken)
        has_called = any(c.view if reads_calls else c.method == "POST" for c in own)
        has_called |= any(isinstance(c, Passage) and c.provider for c in self._taken)
        blocks = self._context.kind.blocks(self._context.resolved)
        expects_none = any(wants_empty(block.expect.get("modelCalls", {})) for block in blocks)
        # A fault may rightly stop an app before it asks its model.
        rests_on_calls = reads_calls and outcome.status != Status.FAIL
        if self.carrier.faults.fired and (not rests_on_calls or self.carrier.old_replies):
            needs_a_call = False
        if needs_a_call and not has_called and not expects_none:
            return _NO_CALL
        if self.has_late_calls and self.counts_calls and outcome.status != Status.FAIL:
            return f"{NOT_ABOUT_CALLS}: {LATE}"
        return self._unsent_system()

    def _unread_call(self) -> str:
        """The path of one, if the case checks what it may hide."""
        paths = (call.path for call in filter(_is_to_a_provider, self._taken) if call.is_unread)
        return next(paths, "") if self._checks(*THROUGH_A_TAP) else ""


def _is_to_a_provider(call: Call) -> bool:
    return not isinstance(call, ServiceCall | Passage)


def _is_the_apps(error: CaseError) -> bool:
    """Whether it came of asking the app, which raised, exited, broke off or ran out of time."""
    if isinstance(error, Failed):
        return error.path.startswith((*_OF_ASKING, "command", "stage "))
    return error.path.startswith(_OF_ASKING) and not isinstance(error, OutOfBudget)


def _is_only_a_greeting(call: Call) -> bool:
    return isinstance(call, Passage) and call.is_a_greeting and not call.error


def _as_of(now: float, call: Call) -> Call:
    """As it stood when the app answered."""
    if call.is_over and (call.error or (call.answered_at or now) <= now):
        return call
    if not isinstance(call, ServiceCall):
        return replace(call, reply=None, error=HungUp(_STILL_WAITING))
    # An app may listen to a stream for as long as it lives.
    has_begun = call.answered_at is not None and call.answered_at <= now
    return replace(call, outage=call.outage or ("" if has_begun else "the app did not wait for it"))


def _steps_of(calls: Sequence[Call]) -> list[Step]:
    """Each call to a provider begins a run of steps, and the others stand between those."""
    runs: list[list[Step]] = []
    for step in steps_of([call for call in calls if _is_to_a_provider(call)]):
        runs += [[]] if step["type"] in ("call", "relay") else []
        runs[-1].append(step)
    of_providers = iter(runs)
    return [
        step
        for call in calls
        for step in (
            [call.step()] if isinstance(call, ServiceCall | Passage) else next(of_providers)
        )
    ]


def _was_retried(call: Call, later: Sequence[Call]) -> bool:
    return any((c.path, c.request) == (call.path, call.request) and not c.error for c in later)


def _with_calls(checkpoint: Checkpoint, calls: list[Step], own: list[Step]) -> Checkpoint:
    if not calls:
        return checkpoint
    seen = replace(checkpoint.seen, steps=[*calls, *own])
    if seen.ending is COMPLETE and (flaw := cut_short(calls)):
        seen.ending = Ending(EndedBy.UNMARKED, flaw)
    return checkpoint._replace(seen=seen)
