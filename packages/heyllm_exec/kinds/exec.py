"""Runs a shell command, such as an existing test runner."""

from dataclasses import replace

from heyllm_core.errors import Failed, Unverified, timed_out
from heyllm_core.identity.changes import without_ignored
from heyllm_core.identity.runs import behind_the_tap, command_parts
from heyllm_core.matchers.polarity import forbids
from heyllm_core.model.observation import COMPLETE, IN_FRAMES, OUTPUT_IS_OPEN, Observation
from heyllm_core.model.steps import ProcessStep
from heyllm_core.model.values import Spec
from heyllm_core.runtime import processes
from heyllm_core.text import encoding
from heyllm_core.text.bodies import is_event_stream
from heyllm_exec.attempt import make_attempt
from heyllm_exec.checkpoint import AttemptLog, Checkpoint, Checkpoints, Outcome
from heyllm_exec.context import Context
from heyllm_exec.replay import Replay

_TIMEOUT_MS = 300_000


def run(spec: Spec, context: Context) -> Outcome:
    if "fingerprint" not in spec:
        return make_attempt(observe, spec, context)
    printed = _fingerprint(spec, context)
    inputs, checks = context.kind.split(spec)
    variables = context.environment.variables | context.scope.shell_values
    if context.is_tapped:
        inputs["the tap"] = behind_the_tap(context.environment)
    if "services" in context.case:
        inputs["services"] = context.case["services"]
    in_order = [checks.get(key) for key in context.kind.checks]
    replay = Replay(
        context, command_parts(inputs, printed, variables), in_order if printed else None
    )
    if earlier := replay.bare_pass():
        return earlier
    outcome = make_attempt(observe, spec, context)
    replay.store(outcome)
    return outcome


def observe(spec: Spec, context: Context, log: AttemptLog) -> Checkpoints:
    if not spec["command"].strip():
        raise Unverified("the command is empty once filled in", "command")
    command = context.command(
        processes.Command.shell(spec["command"]), spec, _TIMEOUT_MS, is_the_app=True
    )
    try:
        finished = processes.run(command)
    except processes.CannotStart as error:
        raise Unverified(str(error), "command") from error
    context.left_running = finished.left_running
    step: ProcessStep = {
        "type": "process",
        "exitCode": finished.code,
        "stdout": encoding.decode(finished.stdout, strict=False),
        "stderr": encoding.decode(finished.stderr, strict=False),
    }
    kept = log.add(step)
    log.fields = {"exitCode": finished.code, "stdout": kept["stdout"], "stderr": kept["stderr"]}
    expect = spec.get("expect", {})
    if finished.timed_out_after:
        limit = f"{command.timeout * 1000:.0f} ms"
        message = f"timed out after {limit}; raise timeoutMs if it needs more"
        raise timed_out(Failed(message, "command"))
    if finished.code == processes.COULD_NOT_MEASURE and expect.get("exitCode") != finished.code:
        raise Unverified(f"could not measure: the command {finished.complaint()}", "command")
    if spec.get("parseStdout") and not expect.keys() & {"json", "jsonPath"}:
        expect = {**expect, "parseStdout": True}
    ending = COMPLETE if finished.whole else OUTPUT_IS_OPEN
    if is_event_stream(step["stdout"]) and forbids(expect.get("stdout")):  # as from curl
        ending = IN_FRAMES
    yield Checkpoint(Observation([step], step["stdout"], ending), expect)


def _fingerprint(spec: Spec, context: Context) -> str | None:
    """What the `fingerprint` command prints. A broken one proves nothing, so the case runs."""
    script = spec["fingerprint"].removeprefix("exec:")
    command = context.command(processes.Command.shell(script), spec, _TIMEOUT_MS)
    try:
        finished = processes.run(
            command if script == spec["fingerprint"] else replace(command, cwd=context.root)
        )
    except (processes.CannotStart, Unverified) as error:
        problem = str(error)
    else:
        if not finished.code and finished.stdout.strip():
            return str(without_ignored(encoding.decode(finished.stdout, strict=False), spec))
        problem = finished.complaint() if finished.code else "printed nothing"
    context.notice(f"it always runs, since its fingerprint command is broken: {problem}")
    return None
