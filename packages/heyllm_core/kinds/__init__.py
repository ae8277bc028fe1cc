"""What each kind of case is. Other code asks a case's description, and never its kind's name."""

import functools
import importlib
import pkgutil

from heyllm_core.kinds import builtin
from heyllm_core.kinds.kind import Kind
from heyllm_core.model.cases import Case


@functools.cache
def names() -> tuple[str, ...]:
    return tuple(module.name for module in pkgutil.iter_modules(builtin.__path__))


@functools.cache
def named(name: str) -> Kind:
    """A kind from a later release gets a bare description, in which every field is an input."""
    if name not in names():
        return Kind(name)
    kind: Kind = importlib.import_module(f"{builtin.__name__}.{name}").KIND
    return kind


def of(case: Case) -> Kind:
    return named(case.get("kind", ""))


def cheapest_first() -> list[Kind]:
    return sorted(map(named, names()), key=lambda kind: kind.order)
