"""Runs a shell command, such as an existing test runner."""

from dataclasses import replace
from typing import Any

from heyllm_core.errors import Unverified
from heyllm_core.matchers.match import match
from heyllm_core.matchers.polarity import forbids
from heyllm_core.runtime import processes
from heyllm_core.stream.records import Failure
from heyllm_core.suite.fingerprints import without_ignored
from heyllm_core.text import encoding
from heyllm_core.text.display import excerpt
from heyllm_exec import bodies
from heyllm_exec.context import Context
from heyllm_exec.outcome import Outcome

_TIMEOUT_MS = 300_000


def run(spec: dict[str, Any], context: Context) -> Outcome:
    if "fingerprint" not in spec:
        return _run(spec, context)
    from heyllm_exec.replay import Replay

    fingerprint = _fingerprint(spec, context)
    sent = {key: value for key, value in spec.items() if key in ("command", "cwd", "env")}
    variables = context.environment.variables | context.scope.shell_values
    parts = {"fingerprint": fingerprint, "variables": variables, **sent}
    checks = (
        [spec.get(key) for key in ("expect", "parseStdout", "timeoutMs")] if fingerprint else None
    )
    replay = Replay(context, parts, checks)
    if earlier := replay.earlier_pass():
        return earlier
    try:
        outcome = _run(spec, context)
    except Unverified as error:
        outcome = Outcome.of_error(error)
    replay.store(outcome)
    return outcome


def _fingerprint(spec: dict[str, Any], context: Context) -> str | None:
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


def _run(spec: dict[str, Any], context: Context) -> Outcome:
    if not spec["command"].strip():
        raise Unverified("the command is empty once filled in", "command")
    command = context.command(processes.Command.shell(spec["command"]), spec, _TIMEOUT_MS)
    try:
        finished = processes.run(command)
    except processes.CannotStart as error:
        raise Unverified(str(error), "command") from error
    context.left_running = finished.left_running
    stdout, stderr = (
        encoding.decode(out, strict=False) for out in (finished.stdout, finished.stderr)
    )
    expect = spec.get("expect", {})
    if finished.timed_out_after:
        message = (
            f"timed out after {command.timeout * 1000:.0f} ms; raise timeoutMs if it needs more"
        )
        failures = [Failure("command", message)]
    elif finished.code == processes.COULD_NOT_MEASURE and expect.get("exitCode") != finished.code:
        raise Unverified(f"could not measure: the command {finished.complaint()}", "command")
    else:
        failures = [
            *match(expect.get("exitCode", 0), finished.code, "exitCode"),
            *bodies.check_text(expect, "stdout", stdout),
            *bodies.check_text(expect, "stderr", stderr),
            *bodies.check_json(
                expect, stdout, required="stdout" if spec.get("parseStdout") else ""
            ),
        ]
    if not failures and not finished.whole and forbids(expect):
        message = "a background process still held the output open, so an absence cannot be proved"
        raise Unverified(f"{message}; wait for it, or redirect its output", "command")
    return Outcome.of(
        failures,
        exitCode=finished.code,
        stdout=excerpt(stdout, bodies.KEPT, around=len(stdout)),
        stderr=excerpt(stderr, bodies.KEPT, around=len(stderr)),
    )
