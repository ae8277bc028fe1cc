"""An attempt's calls as the lists that checks see, and as a failure shows them."""

import re
from collections.abc import Sequence
from dataclasses import replace

from heyllm_core.matchers.subject import Mismatch, Named, Prose, ToolOutput
from heyllm_core.model.faults import in_words
from heyllm_core.model.observation import Observation
from heyllm_core.model.status import Failure
from heyllm_core.model.steps import ServiceStep, ToolStep
from heyllm_core.model.values import JsonObject
from heyllm_core.text.display import show

TOOL_CALL_KEYS = ("name", "args", "result")
MODEL_CALL_KEYS = ("model", "system", "messages", "tools", "text", "toolCalls", "usage")
_MOST_SHOWN = 30
_AROUND = 2  # In a longer trajectory, so many steps are shown on each side of a mark.


def tool_calls(seen: Observation) -> list[Named]:
    return [_tool_call(step) for step in seen.tool_steps]


def _tool_call(step: ToolStep) -> Named:
    call = Named({key: value for key, value in step.items() if key in TOOL_CALL_KEYS})
    if isinstance(call.get("result"), str):
        call["result"] = ToolOutput(call["result"])
    return call


def model_calls(seen: Observation) -> list[JsonObject]:
    replies = {id(step): (step, sent) for step, sent in zip(seen.replies, seen.sent(), strict=True)}
    calls: list[JsonObject] = []
    made: list[Named] = []
    for step in seen.steps:
        if id(step) in replies:
            reply, sent = replies[id(step)]
            made = []
            own = {
                "tools": list(map(Named, sent["tools"])),
                "text": Prose(reply["text"]),
                "system": Prose(sent["system"]),
                "messages": [
                    each | {"content": Prose(each["content"])} for each in sent["messages"]
                ],
                "toolCalls": made,
            }
            calls.append(sent | own | ({"usage": reply["usage"]} if "usage" in reply else {}))
        elif step["type"] == "tool":
            made.append(_tool_call(step))
        else:  # What follows is the app's own account.
            made = []
    return calls


def tool_line(call: JsonObject) -> str:
    result = f" -> {show(call['result'], 60)}" if "result" in call else ""
    return f"{call['name']}({show(call['args'], 100)}){result}"


def model_line(call: JsonObject) -> str:
    said = [show(call["text"], 80)] if call["text"] or not call["toolCalls"] else []
    return ", ".join([*said, *(f"calls {made['name']}" for made in call["toolCalls"])])


def with_trajectory(failures: list[Failure], steps: Sequence[str]) -> list[Failure]:
    """The last failure gets the steps, each with a mark if some failure is about it."""
    if not failures:
        return []
    marks: dict[int, str] = {}
    gaps: dict[int, str] = {}
    for failure in failures:
        if inside := re.match(r"\w+\[(\d+)\]", failure.path):
            marks.setdefault(int(inside[1]), "at fault")
        elif isinstance(failure, Mismatch):
            marks |= dict(failure.marks)
            gaps |= dict([failure.gap] if failure.gap else [])
    near = {at + step for at in (*marks, *gaps) for step in range(-_AROUND, _AROUND + 1)}
    shown = sorted(near)[:_MOST_SHOWN] if near and len(steps) > _MOST_SHOWN else range(_MOST_SHOWN)
    lines = []
    for index, step in enumerate([*steps, ""]):
        if index in gaps:
            lines.append(f"    <- missing: {gaps[index]}")
        if step and index in shown:
            lines.append(f"[{index}] {step}" + (f"  <- {marks[index]}" if index in marks else ""))
        elif step and lines[-1:] != ["..."]:
            lines.append("...")
    return [*failures[:-1], replace(failures[-1], detail="\n".join(lines) or "no call was made")]


def service_line(step: ServiceStep) -> str:
    outcome = f"HTTP {step['status']}" if "status" in step else "no answer"
    if "fault" in step:
        outcome = f"planted: {in_words(step['fault'])}"
    again = ", sent again" * step.get("repeated", False)
    return f"{step['service']}: {step['method']} {step['path']}{again} -> {outcome}"
