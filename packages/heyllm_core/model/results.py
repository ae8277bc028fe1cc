"""Questions that several tools ask of a result."""

import math
from collections.abc import Mapping, Sequence

from heyllm_core.model.attempts import Attempt, Scores
from heyllm_core.model.cases import Case, FileLine, LayerRecord
from heyllm_core.model.records import Result
from heyllm_core.model.status import Status


def case_of(result: Result) -> Case:
    """Its case, or a bare one if that was trimmed away."""
    return result.get("case") or {"id": result["id"], "name": result.get("name", result["id"])}


def layer_of(result: Result) -> LayerRecord:
    """A result that lost its layer counts as gated, which is the safe side."""
    layer = case_of(result).get("layer")
    return layer or {"name": result["id"].partition("/")[0], "position": 0, "gate": True}


def place_of(result: Result) -> FileLine | None:
    """Where a failure points to: its dataset row, or else its case."""
    case = case_of(result)
    place = case.get("row") or case.get("source")
    return {"file": place["file"], "line": place["line"]} if place else None


def telling_attempt(result: Result) -> Attempt:
    """The first attempt that ended as the case did."""
    attempts: list[Attempt] = result.get("attempts") or [{}]
    return next((a for a in attempts if a.get("status") == result["status"]), attempts[0])


def tally_of(result: Result) -> tuple[int, int]:
    """How many of its attempts passed, and how many failed."""
    statuses = [attempt.get("status") for attempt in result.get("attempts", ())]
    return statuses.count(Status.PASS), statuses.count(Status.FAIL)


def crash_as_failure(result: Result) -> Result:
    """A crash leaves a case unverified, but it can be blamed as any failure can."""
    unverified = [a for a in result.get("attempts", ()) if a.get("status") == Status.UNVERIFIED]
    if result["status"] != Status.UNVERIFIED or not unverified:
        return result
    if not all(attempt.get("crashed") for attempt in unverified):
        return result
    attempts = [a | {"status": Status.FAIL} if a.get("crashed") else a for a in result["attempts"]]
    return result | {"status": Status.FAIL, "attempts": attempts}


def is_live(result: Result) -> bool:
    """Whether it was got in this run, or in the one that this run resumes."""
    return result.get("resumed", False) or not result.get("cached")


def scores_of(holder: Scores) -> Scores:
    """Only the scores of an attempt or a result."""
    scores = Scores()
    if "score" in holder:
        scores["score"] = holder["score"]
    if "metrics" in holder:
        scores["metrics"] = holder["metrics"]
    return scores


def mean_of_each(values: Mapping[str, Sequence[float]]) -> dict[str, float]:
    return {name: round(math.fsum(each) / len(each), 4) for name, each in values.items()}


def scores_over(attempts: Sequence[Attempt]) -> Scores:
    """A result's scores: the first attempt's, and for each metric the mean over all."""
    values: dict[str, list[float]] = {}
    for attempt in attempts:
        for name, value in attempt.get("metrics", {}).items():
            values.setdefault(name, []).append(value)
    scores = scores_of(attempts[0]) if attempts else Scores()
    return scores | {"metrics": mean_of_each(values)} if values else scores
