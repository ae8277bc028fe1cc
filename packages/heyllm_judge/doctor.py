"""`heyllm doctor`: what the ledger says about each item. It calls no model."""

from collections.abc import Iterator, Sequence
from typing import Any

import click

from heyllm_core.errors import Refusal, suggest
from heyllm_core.model.values import JsonObject
from heyllm_core.store.ledger import ItemHistory, Ledger
from heyllm_core.store.local import store_at
from heyllm_core.suite.finding import find_config
from heyllm_core.text import jsontext
from heyllm_core.text.display import count, printable
from heyllm_judge.reliability import listed
from heyllm_judge.scoring import EPSILON

_ADVICE = {
    "judge-moved": "the judge moved on the same output; the item needs `rules`, not more votes",
    "votes-split": "the votes of its last run disagreed; make it binary, or give it `rules`",
    "output-varies": "scores swing, but only between different outputs: look at the subject",
}


def run(options: dict[str, Any]) -> int:
    ledger = Ledger(store_at(find_config(options["config"]).parent))
    if options["reset"]:
        _reset(ledger, options["reset"], quiet=options["json"])
    items = [_diagnose(*item, options["max_spread"]) for item in ledger.items()]
    unstable = sum(item["status"] == "unstable" for item in items)
    if options["json"]:
        click.echo(jsontext.dumps({"items": items, "unstable": unstable}))
    else:
        click.echo(
            "\n".join(printable(line).replace("\n", "\\n") for line in _lines(items, unstable))
        )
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
