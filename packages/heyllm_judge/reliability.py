"""Whether a judgment can be trusted.

scores further apart than maxSpread            outcome
among the votes of this run                    inconclusive
across runs, on the very same output           inconclusive: the judge moved
across runs, on different outputs              a notice: it may be the subject's doing
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from heyllm_core.checks import grading
from heyllm_core.identity.judging import ledger_item, ledger_output
from heyllm_core.model.status import Failure
from heyllm_core.store.ledger import ItemHistory, Ledger, LedgerEntry
from heyllm_core.store.local import StoreError
from heyllm_judge.ballots import Purpose
from heyllm_judge.scoring import EPSILON, Judgment
from heyllm_judge.sources import Origin

MIN_RUNS = 3


def listed(scores: Iterable[float]) -> str:
    return ", ".join(f"{round(score, 2):g}" for score in scores)


@dataclass
class Reliability:
    case_id: str
    spec: Mapping[str, Any]
    run: str
    identity: Any  # the case's inputs and its judge
    ledger: Ledger | None
    notices: list[str] = field(default_factory=list)

    def doubts(self, judgment: Judgment, origin: Origin) -> list[Failure]:
        """Why the judgment is inconclusive, if it is.

        Only live votes go into the ledger. Cached ones are still held to it, or replaying would
        clear a judge that moved; frozen ones were reviewed, and must repeat on any machine.
        """
        if judgment.ballot.purpose is Purpose.SIMILARITY:  # A cosine is no opinion.
            return []
        settings = self.spec.get("reliability", {})
        doubts = list(self._among_votes(judgment))
        if self.ledger and origin is not Origin.FROZEN and settings.get("ledger", True):
            try:
                doubts += self._across_runs(judgment, self.ledger, origin, split=bool(doubts))
            except StoreError as error:
                self.notices.append(f"the judge was not compared with earlier runs: {error}")
        if settings.get("enforce", True):
            return doubts
        self.notices += [f"{doubt.path}: {doubt.message}" for doubt in doubts]
        return []

    def _among_votes(self, judgment: Judgment) -> Iterator[Failure]:
        totals, limit = judgment.vote_totals, grading.max_spread(self.spec)
        if max(totals) - min(totals) > limit + EPSILON:
            yield Failure(
                judgment.ballot.name,
                f"the judge's votes disagree ({listed(totals)}; maxSpread is {limit:g}); "
                "make the question binary, or give it `rules`",
            )

    def _across_runs(
        self, judgment: Judgment, ledger: Ledger, origin: Origin, *, split: bool
    ) -> Iterator[Failure]:
        ballot, limit = judgment.ballot, grading.max_spread(self.spec)
        least = self.spec.get("reliability", {}).get("minRuns", MIN_RUNS)
        output = ledger_output(ballot.response, ballot.background, self.spec)
        rulings = {ruling.item.id: ruling for ruling in judgment.rulings}
        for name, score in judgment.measures.items():
            if name in judgment.replayed:
                continue
            asked: Any = name
            is_split = split
            if ballot.purpose is not Purpose.METRIC:
                item, numbers = rulings[name].item, judgment.numbers(rulings[name])
                asked = [item.question, item.ask, item.rules, item.cite]
                is_split = split and max(numbers) - min(numbers) > limit
            inputs = ledger_item(self.identity, asked, ballot.scale)
            if origin is Origin.LIVE:
                entry = LedgerEntry(self.run, output, score, limit, is_split)
                history = ledger.add(self.case_id, name, inputs, entry)
            else:
                history = ledger.history(self.case_id, name, inputs)
            if _swings(same := history.by_output().get(output, ItemHistory([])), least, limit):
                yield Failure(
                    name,
                    f"the judge moved: it scored the same output {listed(same.scores)} over "
                    f"{same.runs} runs (maxSpread is {limit:g}). The item needs `rules`, not more "
                    "votes; `heyllm doctor` has its record",
                )
            elif _swings(history, least, limit) and self.spec.get("repeat", 1) == 1:
                self.notices.append(
                    f"{name} has scored {listed(history.scores)} on different outputs; "
                    "that may be the subject's doing, so the verdict stands"
                )


def _swings(history: ItemHistory, least_runs: int, limit: float) -> bool:
    return history.runs >= least_runs and history.spread > limit + EPSILON
