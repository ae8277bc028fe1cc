"""A fault that the tap plants in an app's calls. A case lists them under `faults`."""

import enum
from typing import Any, NotRequired, TypedDict

from heyllm_core.model.values import JsonObject, Number

TOOL = "tool:"  # starts the `at` of a fault in a tool's result
ACTIONS = ("status", "drop", "cut", "delayMs", "body", "append")


class Fault(TypedDict):
    at: str  # a tapped provider, a service, or TOOL and a name
    method: NotRequired[str]
    path: NotRequired[str]
    call: NotRequired[int]  # only this one of the calls that fit, counted from 1
    status: NotRequired[int]
    headers: NotRequired[JsonObject]
    drop: NotRequired[bool]
    cut: NotRequired[bool]
    delayMs: NotRequired[Number]
    body: NotRequired[Any]
    append: NotRequired[str]


class Reaction(enum.StrEnum):
    """What an app made of a fault: the `outcome` of a mutant."""

    RECOVERED = "recovered"
    NOTICED = "noticed"
    REPEATED = "repeated"
    UNNOTICED = "unnoticed"
    CRASHED = "crashed"
    HUNG = "hung"


FINDINGS = (Reaction.REPEATED, Reaction.UNNOTICED, Reaction.CRASHED, Reaction.HUNG)  # worst first


def makes_up_an_answer(fault: Fault) -> bool:
    return "status" in fault or "body" in fault


def in_words(fault: Fault) -> str:
    """What the app gets."""
    if "body" in fault and fault.get("status", 200) < 300:
        return "a wrong body" if fault["body"] != "" else "an empty body"
    if "status" in fault:
        return f"HTTP {fault['status']}"
    if "delayMs" in fault:
        return "a slow answer"
    if "append" in fault:
        return "added text"
    return "a dropped connection" if "drop" in fault else "a cut answer"
