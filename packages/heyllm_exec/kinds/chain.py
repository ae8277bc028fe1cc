"""Runs a pipeline of stages and, when it is red, finds the stage at fault.

a plain rerun passes                          the stages are not deterministic: nobody is blamed
a golden in place of a stage's output passes  the first such stage is the culprit
no single golden passes                       several stages are wrong, or one without a golden
"""

from typing import Any

from heyllm_core.errors import Failed, Unverified, timed_out
from heyllm_core.kinds.repeating import as_it_ran, why_forbidden
from heyllm_core.matchers.match import equal
from heyllm_core.model.attempts import Attempt, ChainTrial, StageOutput
from heyllm_core.model.observation import COMPLETE, OUTPUT_IS_OPEN, Observation
from heyllm_core.model.status import Failure, Status
from heyllm_core.model.steps import StageStep
from heyllm_core.model.values import JsonObject, Spec
from heyllm_core.runtime import processes
from heyllm_core.text import encoding, jsontext
from heyllm_core.text.display import show, some
from heyllm_exec.attempt import make_attempt
from heyllm_exec.checkpoint import AttemptLog, Checkpoint, Checkpoints, Outcome
from heyllm_exec.context import Context

_TIMEOUT_MS = 120_000


def run(spec: Spec, context: Context) -> Outcome:
    outcome = make_attempt(observe, spec, context)
    if outcome.status == Status.FAIL and not context.session.options.probe:
        outcome.failures.append(Failure("", _attribute(outcome.attempts[0], spec, context)))
    return outcome


def observe(spec: Spec, context: Context, log: AttemptLog) -> Checkpoints:
    value, ending = spec.get("input"), COMPLETE
    trace: list[StageOutput] = []
    log.fields["trace"] = trace
    for stage in spec["stages"]:
        value, is_whole = _stage(stage, value, spec, context)
        ending = ending if is_whole else OUTPUT_IS_OPEN
        log.add(StageStep(type="stage", name=stage["name"], output=value))
        trace.append({"stage": stage["name"], "output": value})
    text, json_text = jsontext.as_text(value), jsontext.dumps(value).decode()
    seen = Observation(log.steps, text, ending, body=text, json_text=json_text)
    yield Checkpoint(seen, spec["expect"])


def _attribute(attempt: Attempt, spec: Spec, context: Context) -> str:
    """The conclusion. Its evidence goes into `attempt`."""
    if why := why_forbidden(as_it_ran(context.case, [attempt])):
        return f"nobody is blamed, since {why}"
    outputs = [finished["output"] for finished in attempt["trace"]]
    attempt["rerun"] = _trial(0, spec.get("input"), attempt, spec, context)
    if attempt["rerun"]["status"] == Status.PASS:
        return "a plain rerun passes, so the stages are not deterministic and nobody is blamed"
    # Beyond a stage that broke, any golden would pass by going around it.
    suspects = spec["stages"][: len(outputs) + 1]
    tried = {
        index: _trial(index + 1, stage["golden"], attempt, spec, context)
        for index, stage in enumerate(suspects)
        if "golden" in stage
    }
    attempt["counterfactuals"] = [{"stage": suspects[i]["name"], **tried[i]} for i in tried]
    culprit = next((i for i in tried if tried[i]["status"] == Status.PASS), None)
    if culprit is None:
        if not tried:
            return "no golden can be tried; give the stages a `golden` to find the one at fault"
        if any(trial["status"] == Status.UNVERIFIED for trial in tried.values()):
            return "nobody is blamed, since a trial with a golden could not be measured"
        return "no single golden repairs it: several stages are wrong, or one that has no golden"
    name = suspects[culprit]["name"]
    if culprit < len(outputs) and equal(outputs[culprit], suspects[culprit]["golden"]):
        return (
            f"the output of '{name}' equals its golden, and passed this time, so the later stages "
            "are not deterministic and nobody is blamed"
        )
    attempt["culprit"] = name
    unclear = [
        s["name"]
        for i, s in enumerate(suspects[:culprit])
        if i not in tried or tried[i]["status"] != Status.FAIL
    ]
    caveat = f"\nnot ruled out, for lack of a golden that could be tried: {some(unclear)}"
    return f"culprit: {name}{caveat if unclear else ''}"


def _trial(first: int, value: Any, red: Attempt, spec: Spec, context: Context) -> ChainTrial:
    """Run the stages from the `first` on, with this input."""
    rest = spec | {"input": value, "stages": spec["stages"][first:]}
    with context.running_again([red]):
        outcome = make_attempt(observe, rest, context, needs_a_call=False)
    why = [f"{failure.path}: {failure.message}" for failure in outcome.failures[:1]]
    return {"status": outcome.status, "why": "".join(why)}


def _stage(stage: JsonObject, value: Any, spec: Spec, context: Context) -> tuple[Any, bool]:
    """Its output, and whether that is all of it."""
    path = f"stage {stage['name']}"
    argv = processes.Command.shell(stage["run"].removeprefix("exec:"))
    command = context.command(argv, spec, _TIMEOUT_MS, is_the_app=True)
    try:
        finished = processes.run(command, jsontext.dumps(value))
    except (processes.CannotStart, Unverified) as error:
        raise Unverified(str(error), path) from error
    if finished.code == processes.COULD_NOT_MEASURE:
        raise Unverified(f"could not measure: it {finished.complaint()}", path)
    if finished.code or finished.timed_out_after:
        failure = Failed(finished.complaint(), path)
        raise timed_out(failure) if finished.timed_out_after else failure
    output = encoding.decode(finished.stdout, strict=False)
    try:
        return jsontext.loads(output), finished.whole
    except ValueError as error:
        raise Failed(
            f"must write one JSON value and log to stderr, but wrote {show(output)}", path
        ) from error
