"""`text`: the reply, or the whole body that carried it."""

from typing import Any

from heyllm_core.checks.check import Aspect, Check
from heyllm_core.checks.problems import prose_problems
from heyllm_core.matchers.match import match
from heyllm_core.model.failure import Failure
from heyllm_core.model.observation import Observation
from heyllm_core.text.bodies import leaves_of, readable

_ABSENCES = ("$notContains", "$notPattern", "$not", "$flags")


def _text(spec: Any, seen: Observation) -> list[Failure]:
    if seen.body is None:
        return match(spec, seen.text, "text", prose=True)
    failures = match(spec, readable(seen.body), "text", prose=True)
    if failures or not isinstance(spec, dict) or "\\" not in seen.body:
        return failures
    # In a JSON body, an escaped quote or newline could hide a forbidden phrase.
    absences = {key: item for key, item in spec.items() if key in _ABSENCES}
    leaves = "\n".join(map(str, leaves_of(seen.body)))
    return match(absences, leaves, "text", prose=True) if absences else []


CHECKS = (Check("text", Aspect.TEXT, _text, problems=prose_problems, reads_reply=True),)
