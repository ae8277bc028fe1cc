"""Makes one attempt at a case of any kind: the kind observes, and the evaluator checks.

among its checkpoints                     the attempt is
it was cut short by Unverified            unverified
a check failed, or Failed was raised      fail
a check held, but proved nothing          unverified
a judge has something to decide           pending
none of these                             pass
"""

import contextlib
from functools import partial

from heyllm_core.checks.evaluate import Findings, evaluate
from heyllm_core.checks.grading import context_source
from heyllm_core.errors import Failed, Unverified
from heyllm_core.matchers import functions
from heyllm_core.matchers.match import as_list
from heyllm_core.model.attempts import Attempt, Brief
from heyllm_core.model.failure import Failure
from heyllm_core.model.results import mean_of_each
from heyllm_core.model.status import Status
from heyllm_core.model.values import Spec
from heyllm_exec.checkpoint import AttemptLog, Checkpoint, Checkpoints
from heyllm_exec.context import Context, Observe
from heyllm_exec.outcome import Outcome
from heyllm_exec.requests_made import offer_in, tapped_price
from heyllm_exec.run_context import context_of


def make_attempt(
    observe: Observe,
    spec: Spec,
    context: Context,
    *,
    is_stored: bool = False,
    needs_a_call: bool = True,
) -> Outcome:
    """Raises Failed if that came before anything had happened. A stored attempt runs no app."""
    if is_stored or not (context.is_tapped or "serve" in context.case["layer"]):
        return _observe_and_check(observe, spec, context)
    from heyllm_exec.surroundings import Surroundings

    try:
        with context.session.surroundings(Surroundings).around(spec, context) as tap:
            outcome = _observe_and_check(tap.watching(observe) if tap else observe, spec, context)
            if context.server and outcome.status in (Status.FAIL, Status.UNVERIFIED):
                context.server.show_output()
    except Unverified as error:
        log = AttemptLog()
        if context.is_tapped and error.is_a_crash:
            log.fields["crashed"] = True
        return _outcome(Status.UNVERIFIED, [Failure(error.path, error.message)], log, error)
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
        failure = Failure(error.path, error.message).under(log.label)
        return _outcome(Status.UNVERIFIED, [failure], log, error)
    except Failed as error:
        if not log.steps and not log.fields:
            raise
        findings.failures.append(Failure(error.path, error.message).under(log.label))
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
