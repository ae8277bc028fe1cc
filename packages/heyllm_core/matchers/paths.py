"""Dotted paths into JSON: `items.0.id` or `items[0].id`."""

import re
from typing import Any, Final


class _Missing:
    """No value at all, which differs from null."""


MISSING: Final = _Missing()


def lookup(value: Any, path: str) -> Any:
    if isinstance(value, dict) and path in value:
        return value[path]
    for step in re.findall(r"[^.\[\]]+", re.sub(r"^\$(?=[.\[]|$)", "", path)):
        if isinstance(value, dict):
            value = value.get(step, MISSING)
        elif isinstance(value, list) and step.isascii() and step.isdigit():
            value = value[int(step)] if int(step) < len(value) else MISSING
        elif isinstance(value, list | str) and step == "length":
            value = len(value)
        else:
            return MISSING
    return value
