"""Makes one attempt at a case of any kind: the kind observes, and the evaluator checks.

among its checkpoints                     the attempt is
it was cut short by Unverified            unverified
a check failed, or Failed was raised      fail
a check held, but proved nothing          unverified
a judge has something to decide           pending
none of these                             pass
"""

import contextlib
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from heyllm_core import wire
from heyllm_core.checks.grading import context_source
from heyllm_core.errors import Failed, Unverified
from heyllm_core.kinds.kind import AROUND
from heyllm_core.matchers import functions
from heyllm_core.matchers.match import as_list
from heyllm_core.model.attempts import Attempt, Brief
from heyllm_core.model.cases import subject_of, tap_roles
from heyllm_core.model.observation import Observation, Offer
from heyllm_core.model.results import mean_of_each
from heyllm_core.model.status import Failure, Status
from heyllm_core.model.steps import Step, calls_in, retrieved
from heyllm_core.model.usage import price_for
from heyllm_core.model.values import Spec
from heyllm_core.text.bodies import says_nothing
from heyllm_core.text.jsontext import as_text
from heyllm_core.wire import views
from heyllm_exec.checkpoint import AttemptLog, Checkpoint, Checkpoints, Outcome
from heyllm_exec.context import Context, Observe
from heyllm_exec.evaluation import Findings, evaluate
from heyllm_exec.preparing import prepared


def make_attempt(
    observe: Observe,
    spec: Spec,
    context: Context,
    *,
    is_stored: bool = False,
    needs_a_call: bool = True,
) -> Outcome:
    """Raises Failed if that came before anything had happened. A stored attempt runs no app."""
    if is_stored:
        return _observe_and_check(observe, spec, context)
    cassette = context.cassette
    earlier = len(cassette.used) if cassette else 0
    attempt = partial(_prepared_attempt, observe, spec, context, needs_a_call)
    outcome = attempt()
    is_freezing = context.session.options.calls == "update" and not context.is_running_again
    if is_freezing and cassette and "services" in context.case and outcome.error is None:
        from heyllm_exec.tapping.learning import mark_fresh_values

        mark_fresh_values(cassette.used[earlier:], outcome, context, attempt)
    return outcome


def _prepared_attempt(
    observe: Observe, spec: Spec, context: Context, needs_a_call: bool
) -> Outcome:
    if spec.keys().isdisjoint(AROUND):
        return _attempt(observe, spec, context, needs_a_call)
    try:
        with prepared(spec, context):
            return _attempt(observe, spec, context, needs_a_call)
    except Unverified as error:
        return _outcome(Status.UNVERIFIED, [Failure.of_error(error)], AttemptLog(), error)


def _attempt(observe: Observe, spec: Spec, context: Context, needs_a_call: bool) -> Outcome:
    if not (context.is_tapped or "serve" in context.case["layer"]):
        return _observe_and_check(observe, spec, context)
    from heyllm_exec.tapping.lanes import Surroundings

    try:
        with context.session.surroundings(Surroundings).around(spec, context) as tap:
            outcome = _observe_and_check(tap.watching(observe) if tap else observe, spec, context)
            if context.server and outcome.status in (Status.FAIL, Status.UNVERIFIED):
                context.server.show_output()
    except Unverified as error:
        log = AttemptLog()
        if context.is_tapped and error.is_a_crash:
            log.fields["crashed"] = True
        return _outcome(Status.UNVERIFIED, [Failure.of_error(error)], log, error)
    return tap.weigh(outcome, needs_a_call=needs_a_call) if tap else outcome


def _observe_and_check(observe: Observe, spec: Spec, context: Context) -> Outcome:
    log, findings = AttemptLog(), Findings()
    briefs: list[Brief] = []
    try:
        with contextlib.closing(observe(spec, context, log)) as checkpoints:
            _check_all(checkpoints, spec, context, log, findings, briefs)
    except Unverified as error:
        if (
            context.cassette and error.path != "simulate"
        ):  # The simulator's own reply may be at fault.
            context.cassette.was_interrupted = True
        if context.tap and error.is_a_crash:
            log.fields["crashed"] = True
        failure = Failure.of_error(error).under(log.label)
        return _outcome(Status.UNVERIFIED, [failure], log, error)
    except Failed as error:
        if not log.steps and not log.fields:
            raise
        findings.failures.append(Failure.of_error(error).under(log.label))
    if findings.failures:
        return _outcome(Status.FAIL, findings.failures, log)
    if findings.doubts:
        return _outcome(Status.UNVERIFIED, findings.doubts, log)
    for level, message in findings.remarks:
        context.notice(message, level)
    if briefs and not context.given.get("skipJudge"):
        log.fields["briefs"] = briefs
        return _outcome(Status.PENDING, [], log)
    return _outcome(Status.PASS, [], log)


def _check_all(
    checkpoints: Checkpoints,
    spec: Spec,
    context: Context,
    log: AttemptLog,
    findings: Findings,
    briefs: list[Brief],
) -> None:
    for checkpoint in checkpoints:
        found = _evaluate(checkpoint, context, log)
        findings.remarks += found.remarks
        if not found.failures and not found.doubts:
            if checkpoint.graded or checkpoint.expect.keys() & {"satisfies", "similarTo"}:
                briefs.append(_brief(checkpoint, spec, log.turn))
            continue
        if found.failures:
            found.failures += checkpoint.explain()
        findings.failures += [failure.under(log.label) for failure in found.failures]
        findings.doubts += [doubt.under(log.label) for doubt in found.doubts]
        if checkpoint.ends_if_red:
            return


def _evaluate(checkpoint: Checkpoint, context: Context, log: AttemptLog) -> Findings:
    checkpoint.seen.offer = partial(offer_in, log.steps, context)
    if context.is_tapped:
        checkpoint.seen.price_of = partial(tapped_price, context)
        checkpoint.seen.is_tapped = True
    if context.check_caller is None:
        return evaluate(checkpoint.expect, checkpoint.seen, graded=checkpoint.graded)
    before = functions.caller.set(context.check_caller(checkpoint.seen, log.scores))
    try:
        return evaluate(checkpoint.expect, checkpoint.seen, graded=checkpoint.graded)
    finally:
        functions.caller.reset(before)


def _brief(checkpoint: Checkpoint, spec: Spec, turn: int | None) -> Brief:
    seen = checkpoint.seen
    reply = seen.reply or ""
    brief: Brief = {"exchange": seen.exchange(), "response": seen.transcript or reply}
    if "satisfies" in checkpoint.expect:
        brief["criteria"] = as_list(checkpoint.expect["satisfies"])
    if "similarTo" in checkpoint.expect:
        brief["similarTo"] = checkpoint.expect["similarTo"]
    if source := context_source(spec):
        brief["context"] = context_of(source, seen, required=checkpoint.graded)
    if turn:
        brief["turn"] = turn
    if checkpoint.graded:
        brief["graded"] = True
    if seen.transcript:
        brief["answer"] = reply
    return brief


def _outcome(
    status: Status, failures: list[Failure], log: AttemptLog, error: Unverified | None = None
) -> Outcome:
    attempt: Attempt = {"status": status, **log.fields, "steps": log.steps}
    if log.scores:
        attempt["metrics"] = mean_of_each(log.scores)
    has_begun = error is None or log.steps or log.fields
    return Outcome(status, failures, [attempt] if has_begun else [], error=error)


def offer_in(steps: Sequence[Step], context: Context) -> Offer | None:
    """None if we did not see the model's requests."""
    offer = Offer(dict.fromkeys(as_list(context.resolved.get("withheldTools", []))))
    subject = subject_of(context.case) or {}
    if calls := calls_in(steps):
        for call in calls:
            views.add_to_offer(offer, call["tools"], call["params"])
    elif subject.get("kind") in wire.BY_PROVIDER_KIND:
        extra = subject.get("extraBody", {})
        own = context.kind.model_request(context.resolved).get("tools", ())
        views.add_to_offer(offer, [*own, *map(views.tool_of, views.declared_tools(extra))], extra)
    else:
        return None
    for step in steps:
        if (step["type"] == "model" or step["type"] == "call") and "listedTools" in step:
            offer.parameters |= dict.fromkeys(step["listedTools"])
            offer.is_open = False
    return offer


def tapped_price(context: Context, step: Step) -> Mapping[str, float] | None:
    if step["type"] != "call" and step["type"] != "relay":
        return None
    providers = map(context.environment.provider, tap_roles(context.case))
    asked = next(each for each in providers if each["name"] == step["provider"])
    return price_for(step.get("model"), asked)


def context_of(source: Mapping[str, str], seen: Observation, *, required: bool) -> list[Any]:
    if source["from"] == "request":
        found = [
            text
            for last in seen.sent()[-1:]
            for text in (last["system"], *(message["content"] for message in last["messages"]))
        ]
    else:
        found = retrieved(source, seen.steps)
    found = [piece for piece in found if not says_nothing(as_text(piece))]
    if required and not found:
        raise Unverified(f"nothing was verified: {_why_empty(source, seen)}", "context")
    return found


def _why_empty(source: Mapping[str, str], seen: Observation) -> str:
    if source["from"] != "toolResults":
        return f"the {source['from']} gave no context"
    tool = source.get("tool")
    if any(tool in (None, step["name"]) for step in seen.tool_steps):
        return f"{tool or 'each tool'} gave no result, or an empty one"
    return f"{tool} was never called" if tool else "no tool was called"
