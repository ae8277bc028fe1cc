"""How two baselines differ."""

import json
from collections.abc import Iterator
from typing import Any

from heyllm_core.identity.setup import SETUP
from heyllm_core.model.values import JsonObject
from heyllm_core.text import jsontext


def lines_of(value: Any) -> list[str]:
    if value is None:
        return []
    if not isinstance(value, str):
        value = json.dumps(value, indent=2, sort_keys=True, ensure_ascii=False)
    return str(value).split("\n")


def differences(
    old: JsonObject, new: JsonObject, parts: tuple[str, ...] = SETUP
) -> dict[str, list[str]]:
    """The changed lines of each part that differs, by a name such as `inputs.system`."""
    import difflib

    return {
        name: list(difflib.unified_diff(lines_of(before), lines_of(after), n=1, lineterm=""))[2:]
        for name, before, after in _pairs(old, new, parts)
        if jsontext.digest(before) != jsontext.digest(after)
    }


def _pairs(
    old: JsonObject, new: JsonObject, parts: tuple[str, ...]
) -> Iterator[tuple[str, Any, Any]]:
    for part in parts:
        if part not in SETUP:
            yield part, old.get(part), new.get(part)
            continue
        before, after = old.get(part, {}), new.get(part, {})
        for key in sorted({*before, *after}):
            yield f"{part}.{key}", before.get(key), after.get(key)
