"""How much one result weighs in the verdict."""

import enum

from heyllm_core.model.records import Result
from heyllm_core.model.results import layer_of
from heyllm_core.model.status import RED, Status
from heyllm_core.model.weighing import EXCUSES, Ruling, ruling_of


class Weight(enum.IntEnum):
    """In the order in which they outweigh each other."""

    UNVERIFIED = 0
    GATED = 1
    UNWEIGHED = 2
    WARN_ONLY = 3
    UNRECORDED = 4
    EXCUSED = 5
    NONE = 6


def weight_of(result: Result) -> Weight:
    if result["status"] not in RED:
        is_open = result["status"] in (Status.UNVERIFIED, Status.PENDING)
        return Weight.UNVERIFIED if is_open else Weight.NONE
    layer, ruling = layer_of(result), ruling_of(result)
    if not layer.get("auto"):
        return Weight.GATED if layer["gate"] else Weight.WARN_ONLY
    if result.get("excused") in EXCUSES:
        return Weight.EXCUSED
    if not ruling:
        return Weight.UNWEIGHED if layer.get("recorded") else Weight.UNRECORDED
    return Weight.UNWEIGHED if ruling == Ruling.OPEN else Weight.GATED


def cause_of(result: Result) -> str:
    return result["triage"]["verdict"] if "triage" in result else ""


def is_uncompared(result: Result) -> bool:
    """Whether it was excused only for not failing steadily, since it has no usual rate."""
    return ruling_of(result) == Ruling.CHANCE and "usual" not in result["weighed"]


def note_on(result: Result) -> str:
    """What stands beside the status of a red that does not simply fail the run."""
    weight = weight_of(result)
    if weight is Weight.EXCUSED:
        return f"excused: {result['excused']}"
    notes = {
        Weight.UNWEIGHED: "unweighed",
        Weight.WARN_ONLY: "warn-only",
        Weight.UNRECORDED: "warn-only",
    }
    return notes.get(weight, "")


def overruled(red: Result, ruling: str, reason: str) -> Result:
    """A copy that has another ruling, and no excuse."""
    changed = red | {"weighed": {**red.get("weighed", {}), "ruling": ruling, "reason": reason}}
    changed.pop("excused", None)
    if "triage" in changed and changed["triage"]["verdict"] == "flaky" and "excused" in red:
        del changed["triage"]  # It only repeated the excuse.
    return changed
