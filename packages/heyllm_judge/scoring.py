"""The arithmetic: from votes to scores, and from scores to failures."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Decimal
from functools import cached_property
from statistics import median
from typing import Any

from heyllm_core.checks import grading
from heyllm_core.errors import Unverified
from heyllm_core.model.attempts import JudgedItem, JudgmentRecord
from heyllm_core.model.status import Failure
from heyllm_core.text.display import show
from heyllm_judge.ballots import Ask, Ballot, Item, Purpose
from heyllm_judge.votes import Answer, Vote

EPSILON = 1e-9


@dataclass(frozen=True)
class Ruling:
    """What the votes said about one item."""

    item: Item
    answers: Sequence[Answer]
    reasoning: str
    span: str | None


def rulings_of(ballot: Ballot, votes: Sequence[Vote]) -> Iterator[Ruling]:
    """Each item's words come from the vote that is nearest to its median."""
    for item in ballot.items:
        answers = [vote.answers[item.id] for vote in votes]
        numbers = [float(answer or 0) for answer in answers]
        middle = median(numbers)
        nearest = votes[min(range(len(votes)), key=lambda index: abs(numbers[index] - middle))]
        yield Ruling(item, answers, nearest.reasoning, nearest.spans.get(item.id))


@dataclass(frozen=True)
class Judgment:
    ballot: Ballot
    rulings: Sequence[Ruling]
    replayed: frozenset[str] = frozenset()  # items that were frozen, where the others were not

    def _number(self, answer: Answer) -> float | None:
        if isinstance(answer, bool):
            return self.ballot.scale.high if answer else self.ballot.scale.low
        return answer

    def numbers(self, ruling: Ruling) -> list[float]:
        return [n for answer in ruling.answers if (n := self._number(answer)) is not None]

    @cached_property
    def scores(self) -> dict[str, float]:
        """Each item's median. A sentence that most votes call no claim has none."""
        return {
            ruling.item.id: median(numbers)
            for ruling in self.rulings
            if 2 * len(numbers := self.numbers(ruling)) >= len(ruling.answers)
        }

    def _mean(self, scores: Mapping[str, float | None]) -> float | None:
        weighted = [
            (item.weight, score)
            for item in self.ballot.items
            if (score := scores.get(item.id)) is not None
        ]
        total = sum(weight for weight, _ in weighted)
        return sum(weight * score for weight, score in weighted) / total if total else None

    @cached_property
    def total(self) -> float:
        scores = self.scores
        if self.ballot.items[0].ask is Ask.CLAIM:  # a tie is no support
            scale = self.ballot.scale
            scores = {k: scale.high if v == scale.high else scale.low for k, v in scores.items()}
        if (total := self._mean(scores)) is None:
            raise Unverified("the answer makes no claim that could be checked", "faithfulness")
        return total

    @property
    def score(self) -> float:
        return float(Decimal(f"{self.total:.9f}").quantize(Decimal("0.01"), ROUND_HALF_UP))

    @property
    def vote_totals(self) -> list[float]:
        ids = [ruling.item.id for ruling in self.rulings]
        votes = zip(*(ruling.answers for ruling in self.rulings), strict=False)
        totals = (self._mean(dict(zip(ids, map(self._number, v), strict=True))) for v in votes)
        return [total for total in totals if total is not None]

    @property
    def measures(self) -> dict[str, float]:
        """What is followed from run to run, on the scale."""
        return (
            {self.ballot.name: self.total} if self.ballot.purpose is Purpose.METRIC else self.scores
        )

    @property
    def metrics(self) -> dict[str, float]:
        if self.ballot.purpose is Purpose.SATISFIES:
            return {}
        if self.ballot.purpose is Purpose.SIMILARITY:  # Metrics run from 0 to 1.
            return {grading.SIMILARITY: round(max(0, self.total), 4)}
        return {name: round(self.ballot.scale.share(s), 4) for name, s in self.measures.items()}

    def _untrue(self) -> list[Item]:
        high = self.ballot.scale.high
        return [item for item in self.ballot.items if self.scores.get(item.id, high) < high]

    def holds(self, item: Item, spec: Mapping[str, Any]) -> bool:
        """Whether the item would pass if it stood alone."""
        score, scale = self.scores.get(item.id), self.ballot.scale
        if score is None or item.ask is not Ask.SCALE:
            return item not in self._untrue()
        if self.ballot.purpose is Purpose.SIMILARITY:
            return score >= item.least
        if item.id in spec.get("minScores", ()):
            return bool(score >= spec["minScores"][item.id])
        if mark := grading.pass_marks(spec).get(item.id):
            return scale.share(score) >= mark - EPSILON
        return score >= (grading.threshold(spec) or 0)

    def failures(self, spec: Mapping[str, Any]) -> Iterator[Failure]:
        if self.ballot.purpose is Purpose.SIMILARITY:
            if not self.holds(item := self.ballot.items[0], spec):
                expected = f"a similarity of at least {item.least:g} to {show(item.question)}"
                yield Failure.between(self.ballot.name, expected, f"{self.total:g}")
            return
        if self.ballot.purpose is Purpose.SATISFIES:
            for item in self._untrue():
                yield Failure(self.ballot.name, f"the judge finds this untrue: {item.question}")
        if self.ballot.purpose is Purpose.RUBRIC:
            yield from self._rubric_failures(spec)
        for name, mark in grading.pass_marks(spec).items():
            if (
                name in self.metrics
                and self.ballot.scale.share(self.measures[name]) < mark - EPSILON
            ):
                unsupported = [
                    f"unsupported: {show(i.claim, 300)}" for i in self._untrue() if i.claim
                ]
                message = f"{self.metrics[name]:g} is under the minimum of {mark:g}"
                yield Failure(f"metrics.{name}", message, detail="\n".join(unsupported) or None)

    def _rubric_failures(self, spec: Mapping[str, Any]) -> Iterator[Failure]:
        threshold = grading.threshold(spec)
        if threshold is None:
            for item in self._untrue():
                yield Failure(f"rubric.{item.id}", f"the judge finds this untrue: {item.question}")
        elif self.score < threshold:
            yield Failure("score", f"{self.score:g} is under the threshold of {threshold:g}")
        for name, floor in spec.get("minScores", {}).items():
            if self.scores[name] < floor:
                message = f"{self.scores[name]:g} is under the floor of {floor:g}"
                yield Failure(f"minScores.{name}", message)

    def record(self) -> JudgmentRecord:
        items: list[JudgedItem] = []
        for ruling in self.rulings:
            item: JudgedItem = {
                "id": ruling.item.id,
                "question": ruling.item.question,
                "score": self.scores.get(ruling.item.id),
                "votes": list(ruling.answers),
            }
            if ruling.item.claim:
                item["claim"] = ruling.item.claim
            if ruling.span:
                item["span"] = ruling.span
            items.append(item)
        reasons = dict.fromkeys(ruling.reasoning for ruling in self.rulings if ruling.reasoning)
        return {
            "name": self.ballot.name,
            "score": self.score,
            "items": items,
            "reasoning": "\n".join(reasons),
        }
