"""Runs a pipeline of stages and, when it is red, finds the stage at fault.

a plain rerun passes                          the stages are not deterministic: nobody is blamed
a golden in place of a stage's output passes  the first such stage is the culprit
no single golden passes                       several stages are wrong, or one without a golden
"""

from dataclasses import dataclass, field
from typing import Any

from heyllm_core.errors import CaseError, Failed, Unverified
from heyllm_core.matchers.match import equal
from heyllm_core.runtime import processes
from heyllm_core.stream.records import Failure, Record, Status
from heyllm_core.text import encoding, jsontext
from heyllm_core.text.display import show, some
from heyllm_exec import bodies
from heyllm_exec.context import Context
from heyllm_exec.outcome import Outcome

_TIMEOUT_MS = 120_000


@dataclass
class _Run:
    outcome: Outcome
    outputs: list[Any] = field(default_factory=list)  # of the stages that finished

    def summary(self) -> Record:
        first = [f"{f.path}: {f.message}" for f in self.outcome.failures[:1]]
        return {"status": self.outcome.status, "why": "".join(first)}


def run(spec: dict[str, Any], context: Context) -> Outcome:
    real = _run_from(0, spec.get("input"), spec, context)
    outcome = real.outcome
    trace = [
        {"stage": s["name"], "output": o}
        for s, o in zip(spec["stages"], real.outputs, strict=False)
    ]
    attempt: Record = {"status": outcome.status, "trace": trace}
    outcome.attempts = [attempt]
    if outcome.status == Status.FAIL:
        outcome.failures.append(Failure("", _attribute(real, attempt, spec, context)))
    return outcome


def _attribute(real: _Run, attempt: Record, spec: dict[str, Any], context: Context) -> str:
    """The conclusion. Its evidence goes into `attempt`."""
    attempt["rerun"] = _run_from(0, spec.get("input"), spec, context).summary()
    if attempt["rerun"]["status"] == Status.PASS:
        return "a plain rerun passes, so the stages are not deterministic and nobody is blamed"
    # Beyond a stage that broke, any golden would pass by going around it.
    suspects = spec["stages"][: len(real.outputs) + 1]
    tried = {
        index: _run_from(index + 1, stage["golden"], spec, context).summary()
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
    if culprit < len(real.outputs) and equal(real.outputs[culprit], suspects[culprit]["golden"]):
        return (
            f"the output of '{name}' equals its golden, and passed this time, so the later stages "
            "are not deterministic and nobody is blamed"
        )
    attempt["culprit"] = name
    unclear = [
        s["name"]
        for i, s in enumerate(suspects[:culprit])
        if tried.get(i, {}).get("status") != Status.FAIL
    ]
    caveat = f"\nnot ruled out, for lack of a golden that could be tried: {some(unclear)}"
    return f"culprit: {name}{caveat if unclear else ''}"


def _run_from(first: int, value: Any, spec: dict[str, Any], context: Context) -> _Run:
    outputs = []
    try:
        for stage in spec["stages"][first:]:
            value = _stage(stage, value, spec, context)
            outputs.append(value)
        text = jsontext.as_text(value)
        failures = bodies.check_body(spec["expect"], text)
        failures += bodies.check_value(spec["expect"], value)
        if not failures:
            bodies.refuse_empty(spec["expect"], "" if bodies.says_nothing(text) else text)
    except CaseError as error:
        return _Run(Outcome.of_error(error), outputs)
    return _Run(Outcome.of(failures), outputs)


def _stage(stage: Record, value: Any, spec: dict[str, Any], context: Context) -> Any:
    path = f"stage {stage['name']}"
    argv = processes.Command.shell(stage["run"].removeprefix("exec:"))
    try:
        finished = processes.run(context.command(argv, spec, _TIMEOUT_MS), jsontext.dumps(value))
    except (processes.CannotStart, Unverified) as error:
        raise Unverified(str(error), path) from error
    if finished.code == processes.COULD_NOT_MEASURE:
        raise Unverified(f"could not measure: it {finished.complaint()}", path)
    if finished.code or finished.timed_out_after:
        raise Failed(finished.complaint(), path)
    output = encoding.decode(finished.stdout, strict=False)
    try:
        return jsontext.loads(output)
    except ValueError as error:
        raise Failed(
            f"must write one JSON value and log to stderr, but wrote {show(output)}", path
        ) from error
