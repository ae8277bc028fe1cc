"""Turns what earlier releases stored into today's types. No other module knows of their forms."""

from typing import cast

from heyllm_core.model.calls import OWN_REPLY, Recording
from heyllm_core.model.values import JsonObject


def journal_entry(stored: JsonObject) -> Recording:
    """A call of an unfinished attempt. 84affaf and 095e7ac kept only the reply that they read."""
    if "method" in stored:
        return cast(Recording, stored)
    return Recording(
        method="POST", path="", request=None, status=200, contentType=OWN_REPLY, json=stored
    )
