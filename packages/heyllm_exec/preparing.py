"""`setup` and `teardown`: the commands around each attempt."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from heyllm_core.errors import Unverified
from heyllm_core.matchers.match import as_list
from heyllm_core.model.values import Spec
from heyllm_core.runtime import processes
from heyllm_exec.context import Context

_TIMEOUT_MS = 300_000


@contextlib.contextmanager
def prepared(spec: Spec, context: Context) -> Iterator[None]:
    """Raises Unverified if a setup fails. The teardown runs even then, to undo what got done."""
    context.before_waiting()
    try:
        for script in as_list(spec.get("setup", [])):
            if problem := _problem_of(script, context):
                raise Unverified(f"the command {problem}", "setup")
        yield
    finally:
        for script in as_list(spec.get("teardown", [])):
            if problem := _problem_of(script, context):
                context.notice(f"its teardown {problem}")


def _problem_of(script: str, context: Context) -> str:
    command = context.command(processes.Command.shell(script), {}, _TIMEOUT_MS)
    try:
        finished = processes.run(replace(command, cwd=context.root))
    except (processes.CannotStart, Unverified) as error:
        return f"did not run to its end: {error}"
    return finished.complaint() if finished.code or finished.timed_out_after else ""
