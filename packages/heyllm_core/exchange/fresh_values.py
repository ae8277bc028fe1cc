"""Binds values that are fresh on each run, such as ids, anew when an old reply is played.

An old reply quotes the id that its request held. Today's app made another, and expects that one.
"""

from collections.abc import Mapping
from typing import Any

from heyllm_core.model.calls import Recording
from heyllm_core.text import pieces
from heyllm_core.text.words import has_digit, hunks, words_of

_SHORTEST = 3  # characters; a shorter value stands in many replies by chance


def between(old: Any, new: Any) -> dict[str, str]:
    """For each old value with a digit in it, what stands in its place in the new request."""
    if isinstance(old, dict) and isinstance(new, dict):
        old, new = ([side[key] for key in old if key in new] for side in (old, new))
    if isinstance(old, list) and isinstance(new, list):
        return {k: v for pair in zip(old, new, strict=False) for k, v in between(*pair).items()}
    if old == new or not isinstance(old, str | int) or not isinstance(new, str | int):
        return {}
    before, after = ([word.strip() for word in words_of(str(side))] for side in (old, new))
    pairs = (
        (before[one], after[other])
        for hunk in hunks(before, after)
        if len(hunk.old) == len(hunk.new)
        for one, other in zip(hunk.old, hunk.new, strict=True)
    )
    return {was: now for was, now in pairs if has_digit(was + now) and len(was) >= _SHORTEST}


def bound(recording: Recording, values: Mapping[str, str]) -> Recording:
    """With the new values in its answer, even where a stream has split one between its pieces."""
    if not values or "base64" in recording:
        return recording
    if "events" in recording:
        return recording | {"events": pieces.replaced_in_events(recording["events"], values)}
    return {**recording, "json": pieces.replaced_in_json(recording["json"], values)}
