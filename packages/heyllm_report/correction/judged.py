"""What a judge decided about a case. That is the thing that a person labels."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property

from heyllm_core.checks.grading import pass_marks
from heyllm_core.model import results
from heyllm_core.model.attempts import Attempt, Brief, JudgmentRecord
from heyllm_core.model.records import Result
from heyllm_core.model.results import case_of, layer_of
from heyllm_core.model.status import Status
from heyllm_core.model.values import Spec
from heyllm_core.text.encoding import encode
from heyllm_core.text.jsontext import digest

_SIMILARITY = "similarTo"  # ends the name of what an embedder measured, and its failure's path
_FALL = "baseline"  # the path of a score that passes, but fell by more than maxDrop
_RUBRIC_KEYS = ("rubric", "metrics", "threshold", "minScores", "scale", "votes", "judgeParams")
BETWEEN_REPLIES = "\n\n"


@dataclass(frozen=True, slots=True)
class Judged:
    """It holds no reply, so that a report can keep one for each case."""

    case: str
    layer: str
    passed: bool
    reply_hash: str
    setting: str  # a hash of what the judge read besides the reply
    rubric: str
    criterion: str
    judge: str
    served: str | None
    only_item: str | None  # if one binary rubric item is all that decides


def judged_in(result: Result) -> Judged | None:
    """None if something other than the judge's verdict decided the case, or could have."""
    attempts, spec = judged_attempts(result), result.get("resolved", {})
    if result["status"] not in (Status.PASS, Status.FAIL):
        return None
    if len(attempts) < results.passes_needed(spec):
        return None
    briefs = [brief for attempt in attempts for brief in judged_briefs(attempt)]
    first = judgments_of(attempts[0])[0]
    criteria = criteria_of(judged_briefs(attempts[0]), spec)
    rubric = [criteria, {key: spec[key] for key in _RUBRIC_KEYS if key in spec}]
    read = [[brief["exchange"], brief.get("context")] for brief in briefs]
    return Judged(
        case=result["id"],
        layer=layer_of(result)["name"],
        passed=result["status"] == Status.PASS,
        reply_hash=_sha256(BETWEEN_REPLIES.join(brief["response"] for brief in briefs)),
        setting=digest([read, spec.get("context"), spec.get("reference")])[:16],
        rubric=digest([rubric, spec.get("repeat", 1), results.passes_needed(spec)])[:16],
        criterion="\n".join(criteria),
        judge=first.get("judge", ""),
        served=first.get("model"),
        only_item=_only_item(spec, criteria),
    )


def hides_its_judgment(result: Result) -> bool:
    """Whether it may have passed by a judge's word, but holds no reply to label."""
    may_be_judged = "judge" in case_of(result).get("providers", {"judge": None})
    return result["status"] == Status.PASS and may_be_judged and not judged_in(result)


def judged_attempts(result: Result) -> list[Attempt]:
    """Those that a right verdict would have made pass or fail."""
    found = []
    for attempt in result.get("attempts", ()):
        paths = {failure["path"] for failure in attempt.get("failures", ())}
        is_red_anyway = paths == {_FALL} or any(path.endswith(_SIMILARITY) for path in paths)
        is_decided = attempt.get("status") in (Status.PASS, Status.FAIL)
        if is_decided and not is_red_anyway and judgments_of(attempt) and judged_briefs(attempt):
            found.append(attempt)
    return found


def judgments_of(attempt: Attempt) -> list[JudgmentRecord]:
    return [each for each in attempt.get("judgments", ()) if not each["name"].endswith(_SIMILARITY)]


def judged_briefs(attempt: Attempt) -> list[Brief]:
    return [b for b in attempt.get("briefs", ()) if b.get("criteria") or b.get("graded")]


def criteria_of(briefs: list[Brief], spec: Spec) -> list[str]:
    criteria: list[str] = []
    for brief in briefs:
        criteria += brief.get("criteria") or ()
        if brief.get("graded"):
            items = {item["id"]: item["question"] for item in spec.get("rubric", ())}
            criteria += [*items.values(), *(m for m in pass_marks(spec) if m not in items)]
    return criteria


def _only_item(spec: Spec, criteria: list[str]) -> str | None:
    items = spec.get("rubric", ())
    is_plain = len(criteria) == len(items) == 1 and "threshold" not in spec
    return items[0]["id"] if is_plain and items[0].get("ask") == "binary" else None


def _sha256(text: str) -> str:
    return hashlib.sha256(encode(text)).hexdigest()


@dataclass
class Population:
    cases: dict[str, Judged] = field(default_factory=dict)
    hidden: int = 0  # passes that may be the judge's, but hold no reply
    has_twins: bool = False  # Merged runs may share an id, and then a label fits either case.

    def add(self, result: Result) -> None:
        if judged := judged_in(result):
            self.has_twins |= judged.case in self.cases
            self.cases[judged.case] = judged
        else:
            self.hidden += hides_its_judgment(result)

    @cached_property
    def sample(self) -> str:
        """Names these replies. No verdict has a part in it, so that none can steer the draw."""
        replies = sorted([j.case, j.reply_hash, j.setting, j.rubric] for j in self.cases.values())
        return digest(replies)[:16]

    @cached_property
    def order(self) -> list[str]:
        """A shuffle that is the same in every report of these replies."""
        return sorted(self.cases, key=lambda case: digest([self.sample, case]))
