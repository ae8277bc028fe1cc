"""How two values differ, line by line."""

import json
from typing import Any


def lines_of(value: Any) -> list[str]:
    if value is None:
        return []
    if not isinstance(value, str):
        value = json.dumps(value, indent=2, sort_keys=True, ensure_ascii=False)
    return str(value).split("\n")


def changed_lines(old: Any, new: Any) -> list[str]:
    """A unified diff, without its two headings."""
    import difflib

    return list(difflib.unified_diff(lines_of(old), lines_of(new), n=1, lineterm=""))[2:]
