"""Values that a spec may meet in a shorter way than others."""

from typing import Any


class Named(dict[str, Any]):
    """A tool or a call to one. A bare string stands for its name."""

    __slots__ = ()


class Prose(str):
    """What a model was told or said. A bare string means "contains", as it does under `text`."""

    __slots__ = ()


class ToolOutput(str):
    """A bare string that forbids it means "contains"; one that asks for it, all of it."""

    __slots__ = ()


def name_if_named(value: Any) -> Any:
    return value["name"] if isinstance(value, Named) else value
