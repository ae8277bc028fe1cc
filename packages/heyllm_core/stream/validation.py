"""Holds a record that was read to its type."""

import re
from typing import Any

import msgspec

from heyllm_core.model.records import RECORD_TYPES
from heyllm_core.model.steps import STEP_TYPES


def invalid_field(record: dict[str, Any]) -> str | None:
    """The path of the first field that is missing, or of the wrong type."""
    if (field := _invalid(record, RECORD_TYPES)) is not None or record["type"] != "result":
        return field
    for attempt in record.get("attempts", ()):
        for step in attempt.get("steps", ()):
            if (field := _invalid(step, STEP_TYPES)) is not None:
                return f"attempts.steps.{field}"
    return None


def _invalid(value: dict[str, Any], types: dict[str, type]) -> str | None:
    try:
        # The converted copy is dropped, since it has lost the fields that we do not know.
        msgspec.convert(value, types.get(value["type"], dict))
    except msgspec.ValidationError as error:
        return _field_in(str(error))
    except UnicodeEncodeError as error:  # A key holds half of a surrogate pair.
        return ascii(error.object)[1:-1]
    return None


def _field_in(message: str) -> str:
    """msgspec names the place only in its message, as in "... - at `$.attempts[0]`"."""
    place = re.search(r" - at `\$\.?(.*)`$", message)
    missing = re.match(r"Object missing required field `(\w+)`", message)
    path = ".".join(found[1] for found in (place, missing) if found)
    return re.sub(r"\[.*?\]", "", path)
