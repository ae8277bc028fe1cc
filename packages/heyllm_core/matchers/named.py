"""Tool calls and tools, in whose place a spec may write a bare name."""

from typing import Any


class Named(dict[str, Any]):
    __slots__ = ()


def name_if_named(value: Any) -> Any:
    return value["name"] if isinstance(value, Named) else value
