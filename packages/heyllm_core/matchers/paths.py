"""Dotted paths into JSON: `items.0.id` or `items[0].id`."""

import re
from typing import Any, Final


class _Missing:
    """No value at all, which differs from null."""


MISSING: Final = _Missing()


def steps_in(path: str) -> list[str]:
    return re.findall(r"[^.\[\]]+", re.sub(r"^\$(?=[.\[]|$)", "", path))


def lookup(value: Any, path: str) -> Any:
    if isinstance(value, dict) and path in value:
        return value[path]
    steps = steps_in(path)
    if not steps and path not in ("", "$"):  # A key such as "." is no path.
        return MISSING
    value, rest = _follow(value, steps)
    return MISSING if rest else value


def why_unreachable(value: Any, path: str) -> str | None:
    """For a path that finds nothing: why it could not have, whatever the value held."""
    value, rest = _follow(value, steps_in(path))
    if "*" in rest or (rest and isinstance(value, list) and not _is_index(rest[0])):
        return (
            "a path takes only keys and indexes; for a list's elements use $none, $some or $every"
        )
    return None


def _follow(value: Any, steps: list[str]) -> tuple[Any, list[str]]:
    """The value that is reached, and the steps that cannot be taken from there."""
    while steps:
        step, taken = steps[0], 1
        if isinstance(value, dict):
            # A key may itself hold dots, as `user.email` does.
            keys = {".".join(steps[:count]): count for count in range(len(steps), 0, -1)}
            if (key := next((key for key in keys if key in value), None)) is None:
                break
            value, taken = value[key], keys[key]
        elif isinstance(value, list) and _is_index(step) and int(step) < len(value):
            value = value[int(step)]
        elif isinstance(value, list | str) and step == "length":
            value = len(value)
        else:
            break
        steps = steps[taken:]
    return value, steps


def _is_index(step: str) -> bool:
    return step.isascii() and step.isdigit()
