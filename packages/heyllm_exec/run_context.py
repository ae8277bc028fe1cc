"""A judge case's `context`, where it comes from the run."""

from collections.abc import Mapping
from typing import Any

from heyllm_core.errors import Unverified
from heyllm_core.model.observation import Observation
from heyllm_core.model.retrieved import retrieved
from heyllm_core.text.bodies import says_nothing
from heyllm_core.text.jsontext import as_text


def context_of(source: Mapping[str, str], seen: Observation, *, required: bool) -> list[Any]:
    if source["from"] == "request":
        found = [
            text
            for last in seen.sent()[-1:]
            for text in (last["system"], *(message["content"] for message in last["messages"]))
        ]
    else:
        found = retrieved(source, seen.steps)
    found = [piece for piece in found if not says_nothing(as_text(piece))]
    if required and not found:
        raise Unverified(f"nothing was verified: {_why_empty(source, seen)}", "context")
    return found


def _why_empty(source: Mapping[str, str], seen: Observation) -> str:
    if source["from"] != "toolResults":
        return f"the {source['from']} gave no context"
    tool = source.get("tool")
    if any(tool in (None, step["name"]) for step in seen.tool_steps):
        return f"{tool or 'each tool'} gave no result, or an empty one"
    return f"{tool} was never called" if tool else "no tool was called"
