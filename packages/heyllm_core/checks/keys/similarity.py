"""`similarTo`: a likeness in meaning, which heyllm-judge measures later with an embedder."""

from collections.abc import Iterator
from typing import Any

from heyllm_core.checks.check import Aspect, Check
from heyllm_core.matchers.validate import Problem
from heyllm_core.suite.templates import KeyPath, Yields

_SCHEMA = {
    "type": "object",
    "required": ["text", "min"],
    "additionalProperties": False,
    "properties": {
        "text": {"$ref": "#/$defs/text"},
        "min": {"type": "number", "maximum": 1, "description": "The least cosine that passes."},
    },
}


def _problems(wanted: Any, path: KeyPath) -> Iterator[Problem]:
    if not isinstance(wanted, dict):
        return
    if isinstance(text := wanted.get("text"), str) and not text.strip():
        yield (*path, "text"), "is blank, so it checks nothing"
    if isinstance(least := wanted.get("min"), int | float) and least <= -1:
        yield (*path, "min"), "every cosine is at least -1, so it checks nothing; raise it"


CHECKS = (
    Check("similarTo", Aspect.EMBEDDER, lambda *_: (), _SCHEMA, _problems, ref=Yields.MESSAGE),
)
