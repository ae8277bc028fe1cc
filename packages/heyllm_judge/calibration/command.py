"""`heyllm-judge calibrate`."""

from typing import Any

import click

from heyllm_core.cli import programs
from heyllm_core.errors import Refusal, suggest
from heyllm_core.exchange.budget import Budget
from heyllm_core.model.records import new_start
from heyllm_core.runtime.environment import CaseEnvironment, Environments
from heyllm_core.stream import calibration
from heyllm_core.text import jsontext, secrets
from heyllm_judge.calibration import figures, labels


def run(file: str, options: dict[str, Any]) -> int:
    rows = labels.read(file)
    environment = _judge_of_suite(options) if labels.need_a_judge(rows) else None
    record = secrets.mask(
        figures.calibrate(file, rows, environment, Budget(options["max_spend"], new_start()))
    )
    click.echo(
        jsontext.dumps(record) if options["json"] else "\n".join(calibration.describe(record))
    )
    if problem := figures.shortcoming(record):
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
