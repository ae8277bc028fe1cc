"""Finds the parts of a spec for a list that each speak of one element."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from heyllm_core.matchers.match import as_list, is_matcher
from heyllm_core.suite.templates import KeyPath

_OF_ELEMENTS = ("$inOrder", "$anyOrder", "$some", "$every", "$none", "$contains", "$notContains")
BRANCHING = ("$any", "$all", "$in", "$not", "$ne")
_NEGATING = ("$not", "$none", "$notContains")


class ElementSpec(NamedTuple):
    path: KeyPath
    spec: Any
    is_forbidden: bool


def element_specs(spec: Any, path: KeyPath, is_forbidden: bool = False) -> Iterator[ElementSpec]:
    if isinstance(spec, list):
        for index, inner in enumerate(spec):
            yield from branches(inner, (*path, index), is_forbidden)
    for name, operand in spec.items() if is_matcher(spec) else ():
        negated = is_forbidden != (name in _NEGATING)
        if name in _OF_ELEMENTS:
            for here, inner in _listed(operand, (*path, name)):
                yield from branches(inner, here, negated)
        elif name == "$not":
            yield from element_specs(operand, (*path, name), negated)
        elif name in ("$any", "$all"):
            for here, inner in _listed(operand, (*path, name)):
                yield from element_specs(inner, here, negated)


def branches(spec: Any, path: KeyPath, is_forbidden: bool) -> Iterator[ElementSpec]:
    yield ElementSpec(path, spec, is_forbidden)
    for name, operand in spec.items() if is_matcher(spec) else ():
        if name in BRANCHING:
            for here, inner in _listed(operand, (*path, name)):
                yield from branches(inner, here, is_forbidden != (name in ("$not", "$ne")))


def _listed(operand: Any, path: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    for index, inner in enumerate(as_list(operand)):
        yield (*path, index) if isinstance(operand, list) else path, inner


def forbidden_tools(spec: Any, path: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    """The names of the tools that a spec for `toolCalls` forbids."""
    for element in element_specs(spec, path):
        name = element.spec.get("name") if isinstance(element.spec, dict) else element.spec
        if element.is_forbidden and isinstance(name, str):
            yield element.path, name
