"""The heyllm-compare command."""

import contextlib
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from heyllm_compare import conclusion, formats, last_doubts, sides
from heyllm_compare.observations import Observations
from heyllm_compare.paired_trial import PairedTrial, Side
from heyllm_compare.pairing import Pairing, pair_up
from heyllm_compare.sides import Sides
from heyllm_core.checks.grading import metric_names
from heyllm_core.cli import flags, lifecycle, report_files, usage
from heyllm_core.cli.filters import FilterOptions
from heyllm_core.errors import Refusal, Unverified
from heyllm_core.experiments.engine import Budget, Engine, Outcome, follow
from heyllm_core.matchers.functions import targets_in
from heyllm_core.model.records import new_start
from heyllm_core.model.values import JsonObject
from heyllm_core.text.display import some
from heyllm_core.text.encoding import encode


@usage.command(
    flags.COMPARE, "heyllm-compare main --only replies\nheyllm-compare large small --margin 0.1"
)
@click.argument("names", nargs=-1, metavar="REF | OLD NEW")
def compare(names: tuple[str, ...], **options: Any) -> int:
    """Say whether the working tree is worse than the git REF, or NEW worse than OLD.

    OLD and NEW are two variants or two providers. If OLD is behind a tap, your app runs as it is,
    and its calls go to NEW. Both sides are asked now, in pairs, under today's checks, until the
    answer is known. Its --report may be json, html or markdown.

    \b
    0  BETTER, NO WORSE than --margin, or the SAME
    1  WORSE
    2  NOT VERIFIED: the budget ended first, or something could not be checked
    """
    if len(names) not in (1, 2):
        raise click.UsageError("name a git ref, such as main, or two providers or variants")
    for form in (form for form in options["report"] if form not in formats.REPORTS):
        raise click.UsageError(f"compare writes no {form}; use one of: {some(formats.REPORTS)}")
    targets = report_files.destinations(options)
    takes_stdout = any(path == report_files.STDOUT for _, path in targets)
    if options["json"] and takes_stdout:
        raise click.UsageError("--json goes to stdout; give the --report a --report-file")
    options["writes"] = report_files.written_by(options)
    with contextlib.ExitStack() as stack:
        outputs = [(form, report_files.opened(path, stack)) for form, path in targets]
        if len(names) == 1:
            found = _compare(sides.of_ref(names[0], options), options)
        else:
            found = _compare(sides.of_two(names[0], names[1], options), options)
        for form, output in outputs:
            output.write(encode(formats.render(form, found)))
            output.flush()
    shown = formats.render("json" if options["json"] else "console", found)
    click.echo(encode(shown), nl=False, err=takes_stdout)
    return int(found["exitCode"])


def _compare(both: Sides, options: dict[str, Any]) -> JsonObject:
    root = Path(next(iter(both.new.values()))["root"])
    limits = FilterOptions(concurrency=options["concurrency"], max_spend=options["max_spend"])
    dice = random.Random(options["seed"])
    budget = Budget(calls=options["max_calls"], fix="raise --max-calls")
    engine, seen = Engine(limits, new_start(), 0, root, budget), Observations(both.moved)
    turns: set[str] = set()  # the cases that have had one

    def ask(asked: Sequence[Side]) -> list[Outcome]:
        outcomes = engine.ask([pairing.pairs[case][is_new] for case, is_new in asked])
        seen.note(asked, outcomes)
        turns.update(case for case, _ in asked)
        if trial and len(turns) == len(pairing.pairs):
            trial.stopped = conclusion.why_rejected(seen)
            if both.moved and (cases := sorted(seen.lack_a_write & trial.never_checked.keys())):
                trial.stopped = f"no answer is recorded to a write of {some(cases)}"
        return outcomes

    try:
        pairing = pair_up(both, engine)
        trial = _trial_of(pairing, seen, options["margin"], dice) if pairing.pairs else None
        for name in pairing.pairs if both.moved else ():
            # Both sides run the same code, so a crash on one is the doing of its model.
            engine.accounts[name].counts_crashes = True
        if trial:
            follow(trial.rule(), ask)
        verdict = conclusion.verdict(both, pairing, trial, seen, options["margin"])
        if verdict.exit_code == 0 and (doubt := _last_doubt(both, pairing, trial, engine)):
            verdict = conclusion.not_verified(doubt)
    except Unverified as error:
        raise Refusal(error.message) from error
    engine.close()
    return conclusion.record(both, pairing, trial, seen, verdict, engine, options["margin"])


def _trial_of(
    pairing: Pairing, seen: Observations, margin: float, dice: random.Random
) -> PairedTrial:
    metrics = {name: metric_names(new.spec) for name, (_, new) in pairing.pairs.items()}
    functions = set()
    for name, (_, new) in pairing.pairs.items():
        own = {target.function for _, target in targets_in(new.spec)} - {*metrics[name]}
        metrics[name] += sorted(own)
        functions |= own
    layers = {name: new.case["layer"]["name"] for name, (_, new) in pairing.pairs.items()}
    return PairedTrial(metrics, margin, dice, layers, functions, seen.is_idle)


def _last_doubt(
    both: Sides, pairing: Pairing, trial: PairedTrial | None, engine: Engine
) -> str | None:
    """These take further runs, and so wait until the answer would be good news."""
    if both.checkout is None:
        return None
    compared = [
        side[name] for name in (*pairing.pairs, *pairing.same) for side in (both.old, both.new)
    ]
    never_passed = {
        name: old
        for name, (old, new) in pairing.pairs.items()
        if trial and old.case["root"] != new.case["root"] and trial.old_side_only_failed(name)
    }
    return (
        last_doubts.has_other_packages(both.checkout, compared)
        or last_doubts.has_untried_writes(pairing, engine)
        or last_doubts.new_red(both, pairing, engine)
        or last_doubts.needs_ignored_files(both.checkout, never_passed, engine)
    )


def main() -> None:
    lifecycle.serve(compare)
