"""`satisfies`: criteria that heyllm-judge decides later, from the attempt's briefs."""

from collections.abc import Iterator
from typing import Any

from heyllm_core.checks.check import Aspect, Check
from heyllm_core.checks.problems import has_a_blank
from heyllm_core.matchers.validate import Problem
from heyllm_core.suite.templates import KeyPath, Yields

_SCHEMA = {"$ref": "#/$defs/texts", "description": "What the layer's judge must find true."}


def _problems(criteria: Any, path: KeyPath) -> Iterator[Problem]:
    if has_a_blank(criteria):
        yield path, "states no criterion, so it checks nothing"


CHECKS = (Check("satisfies", Aspect.JUDGE, lambda *_: (), _SCHEMA, _problems, ref=Yields.MESSAGE),)
