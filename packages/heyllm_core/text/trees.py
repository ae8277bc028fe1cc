"""Walks and rebuilds values made of lists and mappings, as JSON and YAML give them."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any


def children(value: Any) -> Iterable[tuple[Any, Any]]:
    """Each with its key or its index."""
    if isinstance(value, dict):
        return value.items()
    return enumerate(value) if isinstance(value, list) else ()


def nodes(value: Any) -> Iterator[Any]:
    """The value itself, and then all that it holds at any depth."""
    yield value
    for _, child in children(value):
        yield from nodes(child)


def map_strings(value: Any, change: Callable[[str], Any]) -> Any:
    """A copy with each text changed. Keys stay as they are."""
    if isinstance(value, dict):
        return {key: map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_strings(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
