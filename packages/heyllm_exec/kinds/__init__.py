"""A kind is a module with one function, `run(spec, context) -> Outcome`.

`spec` is the case with refs and placeholders filled in. `run` may raise Failed or Unverified.
"""

import functools
import importlib
from collections.abc import Callable
from typing import Any

from heyllm_exec.context import Context
from heyllm_exec.outcome import Outcome

Run = Callable[[dict[str, Any], Context], Outcome]

KINDS = ("static", "exec", "http", "llm", "dispatch", "scenario", "chain", "judge", "conversation")


@functools.cache
def runner(kind: str) -> Run:
    run: Run = importlib.import_module(f"{__name__}.{kind}").run
    return run
