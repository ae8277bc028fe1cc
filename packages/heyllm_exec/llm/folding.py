"""Folds what a model really did through the user's reducer, turn by turn."""

from typing import Any

from heyllm_core.errors import Failed
from heyllm_core.matchers.match import as_list
from heyllm_core.stream.records import Failure, Record
from heyllm_exec.reducers.fold import Fold


def check_folded(spec: dict[str, Any], turns: list[Record], fold: Fold) -> list[Failure]:
    settings = spec["dispatch"]
    written = spec.get("conversation", [{}])
    failures = []
    label = "dispatch"
    try:
        for number, turn in enumerate(turns, 1):
            label = f"turn {number}" if "conversation" in spec else label
            fold.apply(_events(settings, turn))
            failures += [f.under(label) for f in fold.check(written[number - 1].get("expect", {}))]
        label = "dispatch"
        fold.finish()
    except Failed as error:
        return [*failures, Failure(error.path, error.message).under(label)]
    return failures + [failure.under(label) for failure in fold.check(settings.get("expect", {}))]


def _events(settings: dict[str, Any], turn: Record) -> list[Record]:
    """The calls first, then all that the model said in the turn."""
    wanted = as_list(settings.get("fold", "toolCalls"))
    events = [c for c in turn["toolCalls"] if "toolCalls" in wanted and not c.get("malformed")]
    said = turn.get("allText", turn["text"])
    if "text" in wanted and said:
        events.append({"name": settings.get("textEvent", "say"), "args": {"text": said}})
    return events
