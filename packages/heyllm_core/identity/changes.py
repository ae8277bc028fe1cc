"""What counts as a change to a case or a provider."""

from collections.abc import Mapping
from typing import Any

from heyllm_core.matchers.match import as_list
from heyllm_core.matchers.patterns import compile_pattern
from heyllm_core.text.trees import map_strings

# These decide whether an answer arrives, but not what it says.
_INCIDENTAL = ("name", "apiKeyEnv", "timeoutMs", "retries", "requestsPerMinute", "watch", "price")


def provider_identity(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in _INCIDENTAL}


def without_ignored(value: Any, spec: Mapping[str, Any]) -> Any:
    """`value` without the text that the case's `fingerprintIgnore` matches, such as a date."""
    for source in as_list(spec.get("fingerprintIgnore") or []):
        value = map_strings(value, compile_pattern(source, "m").blank)
    return value
