"""Measures the judge against a file of labelled rows, in any form that a dataset may have."""

import functools
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast
from unicodedata import normalize

import click

from heyllm_core import statistics
from heyllm_core.cli import lifecycle, programs
from heyllm_core.errors import Refusal, Unverified, nearest, suggest
from heyllm_core.exchange.budget import Budget, Meter
from heyllm_core.identity.judging import judge_name
from heyllm_core.model.attempts import Brief, ChatLine
from heyllm_core.model.records import Calibration, Label, LabelledRow, new_start
from heyllm_core.model.usage import Usage
from heyllm_core.model.values import Spec
from heyllm_core.providers.model import Model
from heyllm_core.runtime.environment import CaseEnvironment, Environments
from heyllm_core.runtime.workers import Workers
from heyllm_core.stream import calibration
from heyllm_core.tables import formats
from heyllm_core.tables.rows import NotANumber, TableError, column_key
from heyllm_core.text import jsontext, secrets
from heyllm_core.text.display import count
from heyllm_core.text.jsontext import as_text
from heyllm_judge.ballots import ballots_of
from heyllm_judge.polling import Judge
from heyllm_judge.scoring import Judgment, rulings_of

PASS, FAIL = "pass", "fail"
_SYNONYMS = dict.fromkeys(("true", "yes"), PASS) | dict.fromkeys(("false", "no"), FAIL)
_COLUMNS = ("human", "judge", "output", "criterion", "input", "context", "id")
_ORIGIN = "case replyHash criterion rubric setting judgeModel servedModel sample".split()
_FLAGS = ("random", "picked")
_MOST_PROBLEMS = 20


@dataclass(frozen=True)
class Row:
    line: int
    fields: dict[str, Any]
    human: str
    judge: str | None  # None until it has been judged


def origin_of(row: Row) -> dict[str, Any]:
    """What a row says about its reply, rubric and judge, under the names of a `Label`."""
    given = {name: row.fields.get(column_key(name)) for name in _ORIGIN}
    origin: dict[str, Any] = {
        name: jsontext.as_text(value) for name, value in given.items() if value not in (None, "")
    }
    return origin | {name: True for name in _FLAGS if _label(row.fields, name) in (PASS, "1")}


def need_a_judge(rows: list[Row]) -> bool:
    return any(row.judge is None for row in rows)


def read(file: str) -> list[Row]:
    try:
        data = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
        table = formats.read(data, file, _COLUMNS)
    except OSError as error:
        raise Refusal(f"cannot read {file}: {error.strerror}") from error
    except TableError as error:
        raise Refusal(f"{file}:{error.line}: {error}") from error
    for doubt in table.doubts:
        lifecycle.say(f"warning: {file}:{doubt.line}: {doubt}")
    if table.header and table.rows and not table.has("human"):
        raise Refusal(f"{file}: it has no column 'human'; {table.lacking('human', _COLUMNS)}")
    rows, faults = [], list(table.bad_rows)
    for line, fields in table.rows:
        try:
            rows.append(_row(line, fields))
        except ValueError as error:
            faults.append(TableError(str(error), line))
    problems = [f"{file}:{fault.line}: {fault}" for fault in sorted(faults, key=lambda f: f.line)]
    rows = _digits_as_verdicts(rows)
    problems += [
        f"{file}:{row.line}: to judge a row now, `human` must be pass or fail"
        for row in rows
        if row.judge is None and row.human not in (PASS, FAIL)
    ]
    if problems or not rows:
        raise Refusal("\n".join(problems[:_MOST_PROBLEMS]) or f"{file} has no rows")
    return rows


def _row(number: int, given: dict[str, Any]) -> Row:
    fields = {column_key(k): v for k, v in given.items() if not isinstance(v, NotANumber)}
    human, judge = _label(fields, "human"), _label(fields, "judge")
    for name in _FLAGS:
        _label(fields, name)  # Here its line is known, if it is malformed.
    if human is None:
        close = nearest("human", fields.keys() - {"human"})
        raise ValueError("the row has no `human` label" + (f"; rename '{close}'" if close else ""))
    texts = [fields.get(key) for key in ("output", "criterion")]
    if judge is None and not all(isinstance(text, str) and text.strip() for text in texts):
        raise ValueError("the row needs a `judge` label, or an `output` and a `criterion` to judge")
    return Row(number, fields, human, judge)


def _label(fields: dict[str, Any], key: str) -> str | None:
    value = fields.get(key)
    if isinstance(value, dict | list):
        raise ValueError(f"`{key}` must be a boolean, a word or a number")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    word = "" if value is None else " ".join(jsontext.as_text(value).split()).casefold()
    word = normalize("NFKC", word).casefold().rstrip(".!").strip("*`") or word
    return _SYNONYMS.get(word, word) or None


def _digits_as_verdicts(rows: list[Row]) -> list[Row]:
    """Beside booleans, 1 and 0 mean pass and fail. Among other numbers they are categories."""
    used = {label for row in rows for label in (row.human, row.judge)}
    if not used <= {PASS, FAIL, None, "0", "1"} or used <= {"0", "1"}:
        return rows
    words = {"1": PASS, "0": FAIL}
    return [
        replace(r, human=words.get(r.human, r.human), judge=r.judge and words.get(r.judge, r.judge))
        for r in rows
    ]


def calibrate(
    file: str, rows: list[Row], environment: CaseEnvironment | None, budget: Budget
) -> Calibration:
    """`environment` is that of a case whose judge, votes and judgeParams are to be measured."""
    outcomes = [_labelled(row) for row in rows]
    usage = None
    if need_a_judge(rows):
        if environment is None:
            raise Refusal(f"{file} has rows to judge, but no selected case names a `judge`")
        usage = _judge_all(rows, outcomes, environment, budget)
    scored = [outcome for outcome in outcomes if "error" not in outcome]
    pairs = [(outcome["human"], outcome["judge"] or "") for outcome in scored]
    counts = Counter(pairs)
    labels = sorted({label for pair in pairs for label in pair})
    hits = sum(counts[label, label] for label in labels)
    agreement = statistics.proportion(hits, len(pairs)) if pairs else None
    kappa = statistics.kappa(pairs) if pairs else None
    record: Calibration = {
        "type": "calibration",
        "file": file,
        "rows": len(rows),
        "n": len(pairs),
        "agreement": agreement.value if agreement else None,
        "agreementInterval": [agreement.low, agreement.high] if agreement else None,
        "kappa": kappa.value if kappa else None,
        "kappaInterval": [kappa.low, kappa.high] if kappa else None,
        "confusion": {human: {judge: counts[human, judge] for judge in labels} for human in labels},
        "disagreements": [o for o in scored if o["human"] != o["judge"]],
        "unscored": [outcome for outcome in outcomes if "error" in outcome],
        "labels": list(_labels(rows, outcomes, environment)),
    }
    labelled = {label["line"] for label in record["labels"]}
    if labelled and (others := [row.line for row in rows if row.line not in labelled]):
        record["otherLines"] = others
    if environment and usage:
        record["judge"] = environment.case["providers"]["judge"]["name"]
        record["usage"] = usage.record()
    return record


def shortcoming(record: Calibration) -> str | None:
    """Why the figures verify nothing, if they do not."""
    if record["unscored"]:
        return f"{count(len(record['unscored']), 'row')} of {record['file']} could not be judged"
    if record["kappa"] is None:
        return f"kappa is undefined, since {record['file']} has a single class; add rows of another"
    return None


def _labels(
    rows: list[Row], outcomes: list[LabelledRow], environment: CaseEnvironment | None
) -> Iterator[Label]:
    for row, outcome in zip(rows, outcomes, strict=True):
        if not {row.human, outcome["judge"]} <= {PASS, FAIL}:
            continue
        verdicts = {"human": row.human == PASS, "judge": outcome["judge"] == PASS}
        label = {"line": row.line, **verdicts, **origin_of(row)}
        if row.judge is None and environment:
            # It was judged just now, on its criterion alone, whoever judged it before.
            label.pop("rubric", None)
            label.pop("servedModel", None)
            label["judgeModel"] = judge_name(environment.provider("judge"))
        yield cast(Label, label)


def _labelled(row: Row) -> LabelledRow:
    labelled: LabelledRow = {"line": row.line, "human": row.human, "judge": row.judge}
    if "id" in row.fields:
        labelled["id"] = row.fields["id"]
    return labelled


def _judge_all(
    rows: list[Row], outcomes: list[LabelledRow], environment: CaseEnvironment, budget: Budget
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


def _judge(row: Row, outcome: LabelledRow, environment: CaseEnvironment, meter: Meter) -> None:
    """Ask exactly as a `satisfies` check would."""
    fields, written = row.fields, environment.case["spec"]
    spec: Spec = {key: written[key] for key in ("votes", "judgeParams") if key in written}
    spec |= {"context": fields["context"]} if fields.get("context") else {}
    asked: list[ChatLine] = (
        [{"role": "user", "content": as_text(fields["input"])}] if fields.get("input") else []
    )
    brief: Brief = {
        "exchange": asked,
        "response": fields["output"],
        "criteria": [fields["criterion"]],
    }
    (ballot,) = ballots_of(brief, spec)
    try:
        votes = (
            Judge(Model.of(environment, "judge"), spec, meter, environment.root).poll(ballot).votes
        )
    except Unverified as error:
        outcome["error"] = error.message
        return
    judgment = Judgment(ballot, list(rulings_of(ballot, votes)))
    outcome["judge"] = FAIL if any(judgment.failures(spec)) else PASS
    outcome["reasoning"] = judgment.rulings[0].reasoning


def run(file: str, options: dict[str, Any]) -> int:
    rows = read(file)
    environment = _judge_of_suite(options) if need_a_judge(rows) else None
    record = secrets.mask(
        calibrate(file, rows, environment, Budget(options["max_spend"], new_start()))
    )
    click.echo(
        jsontext.dumps(record) if options["json"] else "\n".join(calibration.describe(record))
    )
    if problem := shortcoming(record):
        raise Refusal(problem)
    if options["min_kappa"] is not None and record["kappa"] < options["min_kappa"]:
        click.echo(f"FAIL: kappa {record['kappa']:.4f} is under {options['min_kappa']:g}", err=True)
        return 1
    return 0


def _judge_of_suite(options: dict[str, Any]) -> CaseEnvironment:
    stream = programs.lint({key: options[key] for key in ("config", "profile")})
    if stream is None:
        raise Refusal("rows without a `judge` label need a valid suite that names the judge")
    cases: dict[str, Any] = {}
    for case in programs.cases_in(stream).values():
        if judge := case["providers"].get("judge"):
            cases.setdefault(judge["name"], case)
    if not cases:
        raise Refusal("rows without a `judge` label need a suite in which some case uses a judge")
    name = options["judge"] or (next(iter(cases)) if len(cases) == 1 else "")
    if name not in cases:
        raise Refusal(f"say which judge with --judge; {suggest(name, cases)}")
    return Environments(concurrency=options["concurrency"]).of(cases[name])
