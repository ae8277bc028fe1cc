"""The `json` and `jsonPath` checks, for every kind whose output is text."""

from collections.abc import Mapping
from typing import Any

from heyllm_core.matchers.match import match, match_paths
from heyllm_core.stream.records import Failure
from heyllm_core.text import jsontext
from heyllm_core.text.display import show

# How much of a command's or server's output a result keeps. Checks always see all of it.
KEPT = 16_000


def check_json(expect: Mapping[str, Any], text: str, *, required: str = "") -> list[Failure]:
    """`required` names a key that asks for JSON even if nothing is expected of it."""
    keys = [key for key in ("json", "jsonPath") if key in expect]
    if not keys and not required:
        return []
    try:
        value = jsontext.loads(text)
    except ValueError:
        path = keys[0] if keys else required
        return [Failure.between(path, "JSON", f"text that is not JSON: {show(text)}")]
    failures = match(expect["json"], value, "json") if "json" in expect else []
    return failures + match_paths(expect.get("jsonPath", {}), value, "jsonPath")


def check_text(expect: Mapping[str, Any], key: str, text: str) -> list[Failure]:
    return match(expect[key], text, key, prose=True) if key in expect else []
