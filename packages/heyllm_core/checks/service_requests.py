"""A call to a service as a matcher sees it, under `serviceCalls` or a stub's `when`."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from heyllm_core.checks.elements import element_specs
from heyllm_core.matchers.match import is_matcher
from heyllm_core.matchers.polarity import forbids, speaks_of_all
from heyllm_core.matchers.subject import scalar_of
from heyllm_core.matchers.validate import Problem
from heyllm_core.model.values import JsonObject
from heyllm_core.suite.templates import KeyPath
from heyllm_core.text.trees import children

KEYS = ("service", "method", "path", "query", "json", "body", "status", "repeated")
_COUNTS = ("$length", "$minLength", "$maxLength", "$exists", "$unique")


def as_seen_by(spec: Any, call: Mapping[str, Any]) -> JsonObject:
    """A query and a form hold only text, which is a number where `spec` speaks of one."""
    seen, numbers = {key: call[key] for key in KEYS if key in call}, set(_fields_of_numbers(spec))
    seen.setdefault("repeated", False)
    for part in ("query", "json") if call.get("form") else ("query",):
        seen[part] = {
            name: scalar_of(value) if name in numbers and isinstance(value, str) else value
            for name, value in seen[part].items()
        }
    return seen


def _fields_of_numbers(spec: Any, field: str = "") -> Iterator[str]:
    if isinstance(spec, int | float):
        yield field
    for key, inner in children(spec):
        if key not in _COUNTS:
            is_a_field = isinstance(key, str) and not key.startswith("$")
            yield from _fields_of_numbers(inner, key.rpartition(".")[2] if is_a_field else field)


def spelling_problems(spec: Any, path: KeyPath) -> Iterator[Problem]:
    """Such a spec would fit no call, and so forbid nothing."""
    if not isinstance(spec, dict) or is_matcher(spec):
        return
    method, target = spec.get("method"), spec.get("path")
    if isinstance(method, str) and method != method.upper() and "{{" not in method:
        yield (*path, "method"), f"fits no call; write {method.upper()}"
    if isinstance(target, str) and not target.startswith(("/", "{{")):
        yield (*path, "path"), "is the whole path, without the host; start it with /"
    elif isinstance(target, str) and "?" in target:
        yield (*path, "path"), "has no query; put that under `query`"
    elif isinstance(target, str) and re.search(r"\*|/:\w|(?<!\{)\{\w+\}", target):
        yield (
            (*path, "path"),
            "is matched as it is written; use {$pattern: …} for a part that varies",
        )


def header_problems(answer: JsonObject, path: KeyPath) -> Iterator[Problem]:
    """For an answer that a stub or a fault gives."""
    for name, value in answer.get("headers", {}).items():
        if not re.fullmatch(r"[\w-]+", name, re.A) or re.search(r"[\0-\x1f]", str(value)):
            yield (*path, "headers", name), "is no header, or has a line break in it"


def services_named(spec: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, str]]:
    for element in element_specs(spec, path):
        name = element.spec.get("service") if isinstance(element.spec, dict) else None
        if isinstance(name, str) and "{{" not in name:
            yield (*element.path, "service"), name


def services_ruled_out(spec: Any, listed: Collection[str]) -> set[str]:
    """Those of which `spec` asks that some call is not made. A list of calls asks for those."""
    is_a_list = isinstance(spec, list) and spec
    if not speaks_of_all(spec) or (is_a_list and not forbids(spec)):
        return set()
    elements = [each.spec for each in element_specs(spec, ()) if not is_matcher(each.spec)]
    names = [each.get("service") if isinstance(each, dict) else None for each in elements]
    is_of_all = isinstance(spec, dict) and not spec.keys().isdisjoint(("$every", *_COUNTS[::2]))
    if is_of_all or not names or not all(isinstance(name, str) for name in names):
        return set(listed)
    return set(listed).intersection(names)
