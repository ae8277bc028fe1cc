"""Whether a judgment can be trusted, in a run and, for `heyllm doctor`, by the ledger.

scores further apart than maxSpread            outcome
among the votes of this run                    inconclusive
across runs, on the very same output           inconclusive: the judge moved
across runs, on different outputs              a notice: it may be the subject's doing
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import click

from heyllm_core.checks import grading
from heyllm_core.errors import Refusal, suggest
from heyllm_core.identity.judging import ledger_item, ledger_output
from heyllm_core.model.status import Failure
from heyllm_core.model.values import JsonObject
from heyllm_core.store.ledger import ItemHistory, Ledger, LedgerEntry
from heyllm_core.store.local import StoreError, store_at
from heyllm_core.suite.finding import find_config
from heyllm_core.text import jsontext
from heyllm_core.text.display import count, one_line, printable
from heyllm_judge.ballots import Purpose
from heyllm_judge.scoring import EPSILON, Judgment
from heyllm_judge.sources import Origin

MIN_RUNS = 3
_ADVICE = {
    "judge-moved": "the judge moved on the same output; the item needs `rules`, not more votes",
    "votes-split": "the votes of its last run disagreed; make it binary, or give it `rules`",
    "output-varies": "scores swing, but only between different outputs: look at the subject",
}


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


def run(options: dict[str, Any]) -> int:
    ledger = Ledger(store_at(find_config(options["config"]).parent))
    if options["reset"]:
        _reset(ledger, options["reset"], quiet=options["json"])
    items = [_diagnose(*item, options["max_spread"]) for item in ledger.items()]
    unstable = sum(item["status"] == "unstable" for item in items)
    if options["json"]:
        click.echo(jsontext.dumps({"items": items, "unstable": unstable}))
    else:
        click.echo("\n".join(map(one_line, _lines(items, unstable))))
    return 1 if unstable else 0


def _reset(ledger: Ledger, names: Sequence[str], *, quiet: bool) -> None:
    known: dict[str, set[tuple[str, str]]] = {}
    for case_id, item, _ in ledger.items():
        for name in (f"{case_id}#{item}", case_id, case_id.partition("/")[2], item):
            known.setdefault(name, set()).add((case_id, item))
    for name in (name for name in names if name not in known):
        raise Refusal(f"--reset '{name}' is not in the ledger; {suggest(name, known)}")
    for case_id, item in sorted({key for name in names for key in known[name]}):
        ledger.forget(case_id, item)
        click.echo(printable(f"Forgot {case_id}#{item}"), err=quiet)


def _diagnose(
    case_id: str, item: str, history: ItemHistory, max_spread: float | None
) -> JsonObject:
    last = history.entries[-1]
    limit = last.max_spread if max_spread is None else max_spread
    repeats = [same for same in history.by_output().values() if len(same.entries) > 1]
    status, cause = "stable" if repeats else "unknown", None
    if any(same.spread > limit + EPSILON for same in repeats):
        status, cause = "unstable", "judge-moved"
    elif last.split and limit <= last.max_spread:
        status, cause = "unstable", "votes-split"
    elif history.spread > limit + EPSILON:
        cause = "output-varies"
    elif history.runs > 1:
        status = "stable"
    return {
        "id": f"{case_id}#{item}",
        "case": case_id,
        "item": item,
        "status": status,
        "cause": cause,
        "runs": history.runs,
        "scores": history.scores,
        "min": min(history.scores),
        "max": max(history.scores),
        "spread": history.spread,
        "maxSpread": limit,
    }


def _lines(items: list[JsonObject], unstable: int) -> Iterator[str]:
    for item in items:
        status = item["status"].upper() if item["status"] == "unstable" else item["status"]
        yield (
            f"{status:<8}  {item['id']}  {listed([item['min']])} to {listed([item['max']])} "
            f"over {count(item['runs'], 'run')}"
        )
        if item["cause"]:
            yield f"          {listed(item['scores'])}: {_ADVICE[item['cause']]}"
    if not items:
        yield "The ledger is empty, so nothing is known yet. Judged cases fill it as they run."
    else:
        yield f"{unstable} of {count(len(items), 'item')} unstable"
