"""Questions that several tools ask of a result, and how its attempts fold into one status."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from heyllm_core.model.attempts import Attempt, Scores
from heyllm_core.model.cases import Case, FileLine, LayerRecord
from heyllm_core.model.records import Result
from heyllm_core.model.status import Failure, FailureRecord, Status
from heyllm_core.model.steps import Step, outages_in
from heyllm_core.model.values import Spec
from heyllm_core.text.jsontext import as_text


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


def steps_in(result: Result) -> list[Step]:
    return telling_attempt(result).get("steps", [])


def answer_in(attempt: Attempt, turn: int | None = None) -> str:
    """What the user got in that turn, or else in the end, whatever the kind."""
    turns = attempt.get("turns", [])
    last = turns[turn - 1] if turn and turn <= len(turns) else attempt
    outputs = [as_text(stage.get("output")) for stage in attempt.get("trace", [])[-1:]]
    return last.get("reply") or last.get("text") or attempt.get("stdout") or "".join(outputs)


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


def passes_needed(spec: Spec) -> int:
    """How many of a case's attempts must pass."""
    return max(1, math.ceil(float(spec.get("repeat", 1) * spec.get("passRate", 1)) - 1e-9))


def fold_attempts(attempts: list[Attempt], spec: Spec) -> tuple[Status, list[FailureRecord]]:
    """Folds a case's attempts into one status under its `passRate`.

    An attempt that is pending, unverified, inconclusive or never made counts neither way.
    The case takes such a status only if those attempts could have tipped it.
    """
    repeat = spec.get("repeat", 1)
    if repeat == 1 and attempts[0]["status"] == Status.PASS:
        return Status.PASS, []
    need = passes_needed(spec)
    counts = Counter(attempt["status"] for attempt in attempts)
    passes, fails = counts[Status.PASS], counts[Status.FAIL]
    if cut_off := [attempt for attempt in attempts if attempt.get("outOfBudget")]:
        return Status.UNVERIFIED, cut_off[0]["failures"]
    if repeat - fails < need:
        status = Status.FAIL
    elif counts[Status.PENDING]:
        return Status.PENDING, []
    elif passes >= need:
        raised = next((attempt for attempt in attempts if attempt.get("raised")), None)
        return (Status.UNVERIFIED, raised["failures"]) if raised else (Status.PASS, [])
    else:
        status = Status.UNVERIFIED if counts[Status.UNVERIFIED] else Status.INCONCLUSIVE
    failures: list[FailureRecord] = next(a["failures"] for a in attempts if a["status"] == status)
    if repeat == 1:
        return status, failures
    tally = f"{passes} of {repeat} attempts passed; {need} must"
    if unknown := repeat - passes - fails:
        tally += f" ({unknown} went unchecked)"
    return status, [*failures, Failure("passRate", tally).record()]


def unchecked_note(attempts: list[Attempt]) -> str | None:
    """What a reader should know about a case that passed without all of its attempts."""
    unchecked = [a for a in attempts if a["status"] in (Status.UNVERIFIED, Status.INCONCLUSIVE)]
    if not unchecked:
        return None
    cause = unchecked[0]["failures"][0]["message"]
    return f"passed, but {len(unchecked)} of {len(attempts)} attempts went unchecked: {cause}"


def fails_only_by_a_drop(attempt: Attempt) -> bool:
    """Whether it failed only because its score fell too far below the baseline's."""
    paths = {failure["path"] for failure in attempt.get("failures", ())}
    return attempt.get("status") == Status.FAIL and paths == {"baseline"}


def obstacle_to(result: Result) -> str:
    """What kept it from being asked, if that is known."""
    return next((each["obstacle"] for each in result.get("failures", ()) if "obstacle" in each), "")


def outage_status_in(result: Result) -> int | None:
    """That of a server which failed the case by being overloaded or out of reach."""
    if any("fault" in step for step in steps_in(result)):
        return None  # It may have passed on what was planted.
    last = ((attempt.get("turns") or [attempt])[-1] for attempt in result.get("attempts", ()))
    statuses = (turn.get("httpStatus") for turn in last if result["status"] == Status.FAIL)
    return next((status for status in statuses if status in (429, 502, 503, 504)), None)


def service_down_in(result: Result) -> str:
    """The name of one that its telling attempt found down, if it did."""
    return next((call["service"] for call in outages_in(steps_in(result))), "")
