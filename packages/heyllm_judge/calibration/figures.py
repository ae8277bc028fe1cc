"""Judges the rows that need it, and works out the `calibration` record."""

import functools
from collections import Counter

from heyllm_core import statistics
from heyllm_core.errors import Refusal, Unverified
from heyllm_core.providers.budget import Budget, Meter
from heyllm_core.providers.types import Usage
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_core.runtime.workers import Workers
from heyllm_core.stream.records import Record
from heyllm_core.text.display import count
from heyllm_core.text.jsontext import as_text
from heyllm_judge.ballots import ballots_of
from heyllm_judge.calibration.labels import FAIL, PASS, Row, need_a_judge
from heyllm_judge.polling import Judge
from heyllm_judge.scoring import Judgment, rulings_of


def calibrate(
    file: str, rows: list[Row], environment: CaseEnvironment | None, budget: Budget
) -> Record:
    """`environment` is that of a case whose judge, votes and judgeParams are to be measured."""
    outcomes: list[Record] = [
        {"line": row.line, "human": row.human, "judge": row.judge}
        | ({"id": row.fields["id"]} if "id" in row.fields else {})
        for row in rows
    ]
    record: Record = {"type": "calibration", "file": file, "rows": len(rows)}
    if need_a_judge(rows):
        if environment is None:
            raise Refusal(f"{file} has rows to judge, but no selected case names a `judge`")
        record["judge"] = environment.case["providers"]["judge"]["name"]
        record["usage"] = _judge_all(rows, outcomes, environment, budget).record()
    scored = [outcome for outcome in outcomes if "error" not in outcome]
    return record | {
        **_figures([(outcome["human"], outcome["judge"]) for outcome in scored]),
        "disagreements": [o for o in scored if o["human"] != o["judge"]],
        "unscored": [outcome for outcome in outcomes if "error" in outcome],
    }


def shortcoming(record: Record) -> str | None:
    """Why the figures verify nothing, if they do not."""
    if record["unscored"]:
        return f"{count(len(record['unscored']), 'row')} of {record['file']} could not be judged"
    if record["kappa"] is None:
        return f"kappa is undefined, since {record['file']} has a single class; add rows of another"
    return None


def _figures(pairs: list[tuple[str, str]]) -> Record:
    counts = Counter(pairs)
    labels = sorted({label for pair in pairs for label in pair})
    hits = sum(counts[label, label] for label in labels)
    figures: Record = {"n": len(pairs)}
    for name, estimate in (
        ("agreement", statistics.proportion(hits, len(pairs)) if pairs else None),
        ("kappa", statistics.kappa(pairs) if pairs else None),
    ):
        figures[name] = estimate.value if estimate else None
        figures[f"{name}Interval"] = [estimate.low, estimate.high] if estimate else None
    return figures | {"confusion": {h: {j: counts[h, j] for j in labels} for h in labels}}


def _judge_all(
    rows: list[Row], outcomes: list[Record], environment: CaseEnvironment, budget: Budget
) -> Usage:
    workers, meters = Workers(), []
    for row, outcome in zip(rows, outcomes, strict=True):
        if row.judge is None:
            meters.append(Meter(budget))
            workers.submit(
                functools.partial(_judge, row, outcome, environment, meters[-1]),
                environment.concurrency,
            )
    workers.drain()
    return sum((meter.usage for meter in meters), Usage())


def _judge(row: Row, outcome: Record, environment: CaseEnvironment, meter: Meter) -> None:
    """Ask exactly as a `satisfies` check would."""
    fields, written = row.fields, environment.case["spec"]
    spec = {key: written[key] for key in ("votes", "judgeParams") if key in written}
    spec |= {"context": fields["context"]} if fields.get("context") else {}
    asked = [{"role": "user", "content": as_text(fields["input"])}] if fields.get("input") else []
    brief = {"exchange": asked, "response": fields["output"], "criteria": [fields["criterion"]]}
    (ballot,) = ballots_of(brief, spec)
    try:
        votes = Judge(environment.model("judge"), spec, meter).poll(ballot).votes
    except Unverified as error:
        outcome["error"] = error.message
        return
    judgment = Judgment(ballot, list(rulings_of(ballot, votes)))
    outcome["judge"] = FAIL if any(judgment.failures(spec)) else PASS
    outcome["reasoning"] = judgment.rulings[0].reasoning
