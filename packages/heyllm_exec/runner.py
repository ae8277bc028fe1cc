"""Runs one case and words its result. Whatever goes wrong inside, there is a result."""

import time

from heyllm_core.checks.table import require_known
from heyllm_core.cli.lifecycle import describe_bug
from heyllm_core.errors import CaseError, Refusal, Unverified
from heyllm_core.kinds.unseen import is_an_app, unseen
from heyllm_core.matchers.functions import targets_in
from heyllm_core.model.cases import Case, subject_of
from heyllm_core.model.records import DRY_RUN, Result
from heyllm_core.model.results import scores_over
from heyllm_core.model.status import Status
from heyllm_core.model.usage import Usage
from heyllm_core.model.values import Spec
from heyllm_core.store import last_reds
from heyllm_core.suite.templates import dotted
from heyllm_exec.checkpoint import Outcome, Skipped
from heyllm_exec.context import Context, MustWait
from heyllm_exec.kinds import runner
from heyllm_exec.replay import earlier_pass, key_of_plain_case
from heyllm_exec.resolve import resolve, restore_shell_values, with_cells

_NOT_FROZEN = "ran live: --calls frozen replays an app's calls only if its layer has a `tap`"


def run_case(context: Context) -> Result:
    started = time.monotonic()
    case, resolved = context.case, None
    try:
        if "resolved" in context.given:
            filled = context.environment.restore(context.given["resolved"])
            restore_shell_values(context)
        else:
            filled = resolve(context)
        resolved = context.resolved = with_cells(case, filled)
        outcome = _run(resolved, context)
    except Skipped as skipped:
        outcome = Outcome(Status.SKIPPED, reason=str(skipped))
    except CaseError as error:
        outcome = Outcome.of_error(error)
    except (Refusal, MustWait):
        raise
    except Exception as error:
        outcome = Outcome.of_error(Unverified(describe_bug(error)))
    if context.cassette:
        from heyllm_exec import cassettes

        cassettes.doubt_stand_ins(context.cassette, outcome, context)
        cassettes.save(context.cassette, cassettes.id_of(context), context, outcome.status)
    if outcome.status == Status.FAIL and not context.session.options.keeps_no_state:
        _note_the_red(context)
    is_replayed = bool(
        context.cassette and context.cassette.played and not context.meter.usage.calls
    )
    outcome.cached |= is_replayed
    context.session.saved.publish(case["id"], context.saves)
    outcome.reason = outcome.reason or context.reason
    result = result_of(case, outcome, context.meter.usage)
    if "simulator" in case.get("providers", ()):
        result["simulatorUsage"] = context.simulator_meter.usage.record()
    if context.left_running:
        result["leftRunning"] = True
    if context.reruns:
        result["reruns"] = context.reruns
    if is_replayed:
        result["replayed"] = True
    is_taken_over = outcome.cached or any(attempt.get("cached") for attempt in outcome.attempts)
    if is_taken_over and context.policy.since is not None and not context.replays_older_run:
        result["resumed"] = True
    if resolved is not None:
        result["resolved"] = resolved
    result["durationMs"] = round((time.monotonic() - started) * 1000)
    return result


def _note_the_red(context: Context) -> None:
    is_frozen = context.session.options.calls == "frozen"
    slots = [last_reds.CACHED] * (not is_frozen)
    slots += [last_reds.FROZEN_CALLS] * (context.session.options.calls == "update")
    for slot in slots:
        was_asked = bool(context.meter.usage.calls)
        last_reds.note(slot, context.store, context.environment, was_asked=was_asked)


def _run(spec: Spec, context: Context) -> Outcome:
    kind, given = context.kind, context.given
    if given.get("dryRun"):
        raise Skipped(DRY_RUN)
    if "briefs" in given:
        briefs = context.environment.restore(given["briefs"])
        status = Status.PENDING if briefs else Status.PASS
        return Outcome(status, attempts=[{"status": status, "briefs": briefs}])
    if context.policy.replay and (earlier := earlier_pass(context, key_of_plain_case(context))):
        return earlier
    if context.policy.changed_only:
        context.policy.red_at = last_reds.noted_at(
            last_reds.CACHED, context.store, context.environment
        )
    # Lint has seen to both, but a stream may have been edited, or come from a later release.
    for block in kind.blocks(spec):
        require_known(block.expect, block.aspects, block.path)
    if fix := kind.missing_check(spec):
        raise Unverified(f"the case checks nothing; {fix}")
    subject = subject_of(context.case) or {}
    for path, message in unseen(kind, spec, subject, is_tapped=context.is_tapped):
        raise Unverified(message, dotted(path))
    if context.is_tapped or context.session.options.calls in ("update", "frozen"):
        from heyllm_exec import cassettes

        context.before_waiting()
        context.cassette = cassettes.load(cassettes.id_of(context), context)
    if context.session.options.calls == "frozen" and not context.is_tapped:
        if is_an_app(subject):
            context.notice(f"the provider '{subject['name']}' {_NOT_FROZEN}")
        elif kind.may_hide_a_model:
            context.notice(f"its command or request {_NOT_FROZEN}", "info")
    if targets := [target for _, target in targets_in(spec)]:
        from heyllm_exec.functions import Functions

        context.check_caller = Functions(context, targets).caller
    return runner(kind.name)(spec, context)


def result_of(case: Case, outcome: Outcome, usage: Usage | None = None) -> Result:
    result: Result = {
        "type": "result",
        "id": case["id"],
        "name": case["name"],
        "tags": case.get("tags", []),
        "status": outcome.status,
        "cached": outcome.cached,
    }
    if outcome.reason:
        result["reason"] = outcome.reason
    result["failures"] = [failure.record() for failure in outcome.failures]
    result["attempts"] = outcome.attempts
    result["usage"] = (usage or Usage()).record()
    if scores := outcome.scores or scores_over(outcome.attempts):
        result = {**result, **scores}
    if outcome.cache_key is not None:
        result["cacheKey"] = outcome.cache_key
    result["case"] = case
    return result
