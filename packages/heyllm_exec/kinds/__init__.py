"""Each kind is a module with `observe(spec, context, log)`, which acts and checks nothing.

It yields a Checkpoint wherever the case expects something, and may raise Failed or Unverified.
`spec` is the case with refs and placeholders filled in. A kind that does more than make one
attempt, such as replaying it or looking for a culprit, also has `run(spec, context) -> Outcome`.
"""

import functools
import importlib
from collections.abc import Callable

from heyllm_core.model.values import Spec
from heyllm_exec.attempt import make_attempt
from heyllm_exec.checkpoint import Outcome
from heyllm_exec.context import Context

Run = Callable[[Spec, Context], Outcome]


@functools.cache
def runner(kind: str) -> Run:
    module = importlib.import_module(f"{__name__}.{kind}")
    run: Run = getattr(module, "run", None) or functools.partial(make_attempt, module.observe)
    return run
