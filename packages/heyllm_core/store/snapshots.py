"""How two baselines differ."""

from collections.abc import Iterator
from typing import Any

from heyllm_core.identity.setup import SETUP
from heyllm_core.model.values import JsonObject
from heyllm_core.text import jsontext
from heyllm_core.text.differences import changed_lines


def differences(
    old: JsonObject, new: JsonObject, parts: tuple[str, ...] = SETUP
) -> dict[str, list[str]]:
    """The changed lines of each part that differs, by a name such as `inputs.system`."""
    return {
        name: changed_lines(before, after)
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
