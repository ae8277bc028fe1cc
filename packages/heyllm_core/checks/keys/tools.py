"""Which tools a model called, and with what."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from heyllm_core.checks.check import NAMES, SPECS, Aspect, Check, Expect, Remark, always
from heyllm_core.checks.problems import has_a_blank, table_problems
from heyllm_core.matchers.match import as_list, is_matcher, match, match_paths
from heyllm_core.matchers.polarity import sets_a_limit
from heyllm_core.matchers.subject import Mismatch
from heyllm_core.matchers.validate import Problem, spec_problems
from heyllm_core.model.observation import Observation
from heyllm_core.model.status import Failure
from heyllm_core.suite.templates import KeyPath, Role
from heyllm_core.text.display import show, some

_NAMES_WITH_ARGS = {
    "if": {"type": "object"},
    "then": {
        "type": "object",
        "required": ["names"],
        "additionalProperties": False,
        "properties": {"names": NAMES, "args": {"type": "object"}},
    },
    "else": NAMES,
}


def _called(names: Any, seen: Observation) -> Iterator[Failure]:
    made = Counter(call["name"] for call in seen.tool_steps)
    for name, times in Counter(as_list(names)).items():
        if not made[name]:
            yield Failure.between("toolCalled", f"a call to {name}", _actual(seen))
        elif made[name] < times:
            yield Failure.between("toolCalled", f"{times} calls to {name}", str(made[name]))


def _not_called(names: Any, seen: Observation) -> Iterator[Failure]:
    for name in as_list(names):
        if name in _names(seen):
            failure = Failure.between("notToolCalled", f"no call to {name}", _actual(seen))
            yield replace(failure, forbidden=True)


def _any_called(wanted: Any, seen: Observation) -> list[Failure]:
    wanted = wanted if isinstance(wanted, dict) else {"names": wanted}
    names = as_list(wanted["names"])
    shortfalls = [
        _arguments(wanted.get("args", {}), call["args"], f"anyToolCalled.{call['name']}")
        for call in seen.tool_steps
        if call["name"] in names
    ]
    if not shortfalls:
        return [Failure.between("anyToolCalled", f"a call to {' or '.join(names)}", _actual(seen))]
    return min(shortfalls, key=len)


def _first_arguments(by_tool: Any, seen: Observation) -> Iterator[Failure | Remark]:
    for name, specs in by_tool.items():
        calls = [call for call in seen.tool_steps if call["name"] == name]
        path = f"toolArgs.{name}"
        if not calls:
            yield Failure.between(path, f"a call to {name}", _actual(seen))
        elif not calls[0].get("malformed"):
            yield from _arguments(specs, calls[0]["args"], path)
        for number, call in enumerate(calls[1:], 2):
            if broken := _broken_limits(specs, call["args"], f"{path} (call {number})"):
                yield from broken
            elif failures := _arguments(specs, call["args"], path):
                breach = f"{failures[0].path}: {failures[0].message}"
                only = f"toolArgs checks only the first call to {name}"
                yield Remark("warning", f"{only}, and call {number} would fail it ({breach})")


def _broken_limits(specs: Any, args: Any, path: str) -> list[Failure]:
    """A limit, or a check for absence, is not kept if only the first call keeps it."""
    if not is_matcher(specs):
        specs = {inner: spec for inner, spec in specs.items() if sets_a_limit(spec)}
    failures = _arguments(specs, args, path) if sets_a_limit(specs) else []
    return [each for each in failures if not (isinstance(each, Mismatch) and each.lacks_path)]


def _malformed_calls(_: Expect, seen: Observation) -> Iterator[Failure]:
    """No app could carry these out, whatever the case expects."""
    if seen.turns or seen.is_tapped:  # Each turn has reported its own, and an app may ask again.
        return
    for call in seen.tool_steps:
        if call.get("malformed"):
            path = f"toolArgs.{call['name']}"
            yield Failure.between(path, "arguments that are a JSON object", show(call["args"]))


def _names(seen: Observation) -> list[str]:
    return list(dict.fromkeys(call["name"] for call in seen.tool_steps))


def _actual(seen: Observation) -> str:
    return f"calls to {some(_names(seen), 10)}" if seen.tool_steps else "no tool call"


def _arguments(specs: Any, args: Any, path: str) -> list[Failure]:
    return match(specs, args, path) if is_matcher(specs) else match_paths(specs, args, path)


def _name_problems(names: Any, path: KeyPath) -> Iterator[Problem]:
    if has_a_blank(names):
        yield path, "names no tool, so it checks nothing"


def _any_called_problems(wanted: Any, path: KeyPath) -> Iterator[Problem]:
    if isinstance(wanted, dict) and "args" in wanted:
        yield from _argument_problems(wanted["args"], (*path, "args"))


def _by_tool_problems(by_tool: Any, path: KeyPath) -> Iterator[Problem]:
    for tool, specs in by_tool.items() if isinstance(by_tool, dict) else ():
        yield from _argument_problems(specs, (*path, tool))


def _argument_problems(specs: Any, path: KeyPath) -> Iterator[Problem]:
    if is_matcher(specs):
        yield from spec_problems(specs, path)
    elif specs == {} or not isinstance(specs, dict):
        yield path, "must map argument paths to specs; to require only the call, use toolCalled"
    else:
        yield from table_problems(specs, path)


CHECKS = (
    Check("toolCalled", Aspect.TOOLS, _called, NAMES, _name_problems),
    Check(
        "notToolCalled", Aspect.TOOLS, _not_called, NAMES, _name_problems, holds_by_inaction=always
    ),
    Check("anyToolCalled", Aspect.TOOLS, _any_called, _NAMES_WITH_ARGS, _any_called_problems),
    Check(
        "toolArgs",
        Aspect.TOOLS,
        _first_arguments,
        SPECS,
        _by_tool_problems,
        fill=Role.DATA,
        implied=_malformed_calls,
    ),
)
