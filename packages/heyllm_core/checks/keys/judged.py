"""`satisfies` and `similarTo`, which heyllm-judge decides later, from the attempt's briefs."""

from collections.abc import Iterator
from typing import Any

from heyllm_core.checks.check import Aspect, Check
from heyllm_core.checks.problems import has_a_blank
from heyllm_core.matchers.validate import Problem
from heyllm_core.suite.templates import KeyPath, Yields

_CRITERIA = {"$ref": "#/$defs/texts", "description": "What the layer's judge must find true."}
_LIKENESS = {
    "type": "object",
    "required": ["text", "min"],
    "additionalProperties": False,
    "properties": {
        "text": {"$ref": "#/$defs/text"},
        "min": {"type": "number", "maximum": 1, "description": "The least cosine that passes."},
    },
}


def _blank_criteria(criteria: Any, path: KeyPath) -> Iterator[Problem]:
    if has_a_blank(criteria):
        yield path, "states no criterion, so it checks nothing"


def _idle_likeness(wanted: Any, path: KeyPath) -> Iterator[Problem]:
    if not isinstance(wanted, dict):
        return
    if isinstance(text := wanted.get("text"), str) and not text.strip():
        yield (*path, "text"), "is blank, so it checks nothing"
    if isinstance(least := wanted.get("min"), int | float) and least <= -1:
        yield (*path, "min"), "every cosine is at least -1, so it checks nothing; raise it"


CHECKS = (
    Check("satisfies", Aspect.JUDGE, lambda *_: (), _CRITERIA, _blank_criteria, ref=Yields.MESSAGE),
    Check(
        "similarTo", Aspect.EMBEDDER, lambda *_: (), _LIKENESS, _idle_likeness, ref=Yields.MESSAGE
    ),
)
