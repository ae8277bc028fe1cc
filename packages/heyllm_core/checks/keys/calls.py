"""`toolCalls` and `modelCalls`: all that was called, in order."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from heyllm_core.checks import trajectory
from heyllm_core.checks.check import Aspect, Check, Remark
from heyllm_core.checks.elements import element_specs
from heyllm_core.errors import suggest
from heyllm_core.matchers.match import is_matcher, match
from heyllm_core.matchers.polarity import forbids, speaks_of_all
from heyllm_core.matchers.validate import Problem, is_impossible, spec_problems
from heyllm_core.model.observation import EndedBy, Observation
from heyllm_core.model.status import Failure
from heyllm_core.suite.templates import PLACEHOLDER, KeyPath, Role

_NOTHING = "so it checks nothing"


def _tool_calls(spec: Any, seen: Observation) -> Iterator[Failure | Remark]:
    calls = trajectory.tool_calls(seen)
    if failures := match(spec, calls, "toolCalls"):
        yield from trajectory.with_trajectory(failures, [*map(trajectory.tool_line, calls)])
    elif seen.ending.by is EndedBy.NO_FIXTURE and forbids(spec):
        yield Remark("warning", f"toolCalls held only as far as it went: {seen.ending.flaw}")


def _model_calls(spec: Any, seen: Observation) -> list[Failure]:
    calls = trajectory.model_calls(seen)
    failures = match(spec, calls, "modelCalls")
    return trajectory.with_trajectory(failures, [*map(trajectory.model_line, calls)])


def list_problems(keys: Sequence[str], spec: Any, path: KeyPath) -> Iterator[Problem]:
    if isinstance(spec, str) and PLACEHOLDER.fullmatch(spec):
        return
    if not isinstance(spec, list) and not is_matcher(spec):
        yield path, "is a list of calls; give a list, or a matcher such as {$some: ...}"
    elif found := list(spec_problems(spec, path)):
        yield from found
    elif is_matcher(spec) and spec.keys() <= {"$type", "$exists"}:
        yield path, f"is always a list, {_NOTHING}; for some call use {{$minLength: 1}}"
    elif is_matcher(spec) and not is_matcher(spec.get("$not", spec)):
        yield (*path, "$not"), "would be held to the whole list; to forbid a call, use $none"
    elif is_matcher(spec) and "$not" in spec and is_impossible(spec["$not"], "array"):
        yield (*path, "$not"), f"forbids what no list can be, {_NOTHING}; correct it"
    else:
        for element in element_specs(spec, path):
            yield from _element_problems(keys, element.spec, element.path)


def _element_problems(keys: Sequence[str], spec: Any, path: KeyPath) -> Iterator[Problem]:
    if isinstance(spec, dict):
        for key in () if is_matcher(spec) else spec.keys() - set(keys):
            yield (*path, key), f"a call has no '{key}'; {suggest(key, keys)}"
    elif not isinstance(spec, str) or not spec.strip():
        yield path, "matches no call; give a tool's name, or a mapping"
    elif "name" not in keys and not PLACEHOLDER.fullmatch(spec):
        yield path, f"matches no call; give a mapping with some of: {', '.join(keys)}"


CHECKS = (
    Check(
        "toolCalls",
        Aspect.TOOLS,
        _tool_calls,
        problems=partial(list_problems, trajectory.TOOL_CALL_KEYS),
        fill=Role.DATA,
        holds_by_inaction=speaks_of_all,
    ),
    Check(
        "modelCalls",
        Aspect.CALLS,
        _model_calls,
        problems=partial(list_problems, trajectory.MODEL_CALL_KEYS),
        fill=Role.DATA,
        # A call holds the reply's text too, of which a cut may have lost what is forbidden.
        holds_by_inaction=lambda spec: speaks_of_all(spec) or forbids(spec),
    ),
)
