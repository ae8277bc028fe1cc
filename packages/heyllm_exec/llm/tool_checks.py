"""The checks on which tools a model called, and with what."""

from collections.abc import Iterator, Mapping
from typing import Any

from heyllm_core.matchers.match import as_list, is_matcher, match, match_paths
from heyllm_core.stream.records import Failure, Record
from heyllm_core.text.display import show, some


def check_tools(expect: Mapping[str, Any], calls: list[Record]) -> Iterator[Failure]:
    called = list(dict.fromkeys(call["name"] for call in calls))
    actual = f"calls to {some(called, 10)}" if called else "no tool call"
    for name in as_list(expect.get("toolCalled", [])):
        if name not in called:
            yield Failure.between("toolCalled", f"a call to {name}", actual)
    for name in as_list(expect.get("notToolCalled", [])):
        if name in called:
            yield Failure.between("notToolCalled", f"no call to {name}", actual)
    if "anyToolCalled" in expect:
        yield from _any_called(expect["anyToolCalled"], calls, actual)
    for name, specs in expect.get("toolArgs", {}).items():
        first = next((call for call in calls if call["name"] == name), None)
        if first is None:
            yield Failure.between(f"toolArgs.{name}", f"a call to {name}", actual)
        elif not first.get("malformed"):
            yield from _arguments(specs, first["args"], f"toolArgs.{name}")


def malformed_calls(calls: list[Record]) -> Iterator[Failure]:
    """No app could carry these out, whatever the case expects."""
    for call in calls:
        if call.get("malformed"):
            path = f"toolArgs.{call['name']}"
            yield Failure.between(path, "arguments that are a JSON object", show(call["args"]))


def _any_called(wanted: Any, calls: list[Record], actual: str) -> list[Failure]:
    wanted = wanted if isinstance(wanted, dict) else {"names": wanted}
    names = as_list(wanted["names"])
    shortfalls = [
        _arguments(wanted.get("args", {}), call["args"], f"anyToolCalled.{call['name']}")
        for call in calls
        if call["name"] in names
    ]
    if not shortfalls:
        return [Failure.between("anyToolCalled", f"a call to {' or '.join(names)}", actual)]
    return min(shortfalls, key=len)


def _arguments(specs: Any, args: Any, path: str) -> list[Failure]:
    return match(specs, args, path) if is_matcher(specs) else match_paths(specs, args, path)
