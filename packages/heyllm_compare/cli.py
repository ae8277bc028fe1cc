"""The heyllm-compare command."""

import random
from pathlib import Path
from typing import Any

import click

from heyllm_compare import conclusion, sides, text
from heyllm_compare.asking import Asker
from heyllm_compare.contest import Contest
from heyllm_compare.pairing import pair_up
from heyllm_compare.sides import Sides
from heyllm_core.checks.grading import metric_names
from heyllm_core.cli import flags, lifecycle, usage
from heyllm_core.errors import Refusal, Unverified
from heyllm_core.matchers.functions import targets_in
from heyllm_core.model.records import new_start
from heyllm_core.model.values import JsonObject
from heyllm_core.probing.prober import ProbeOptions, Prober
from heyllm_core.text import jsontext
from heyllm_core.text.display import printable
from heyllm_core.text.encoding import encode


@usage.command(
    flags.COMPARE, "heyllm-compare main --only replies\nheyllm-compare large small --margin 0.1"
)
@click.argument("names", nargs=-1, metavar="REF | OLD NEW")
def compare(names: tuple[str, ...], **options: Any) -> int:
    """Say whether the working tree is worse than the git REF, or NEW worse than OLD.

    OLD and NEW are two variants or two providers. Both sides are asked now, in pairs, under
    today's checks, until the answer is known.

    \b
    0  BETTER, NO WORSE than --margin, or the SAME
    1  WORSE
    2  NOT VERIFIED: the budget ended first, or something could not be checked
    """
    if len(names) not in (1, 2):
        raise click.UsageError("name a git ref, such as main, or two providers or variants")
    if len(names) == 1:
        found = _compare(sides.of_ref(names[0], options), options)
    else:
        found = _compare(sides.of_two(names[0], names[1], options), options)
    if options["json"]:
        click.echo(jsontext.dumps(found))
    else:
        shown = text.lines(found)
        click.echo(encode("\n".join(printable(line).replace("\n", "\\n") for line in shown)))
    return int(found["exitCode"])


def _compare(both: Sides, options: dict[str, Any]) -> JsonObject:
    root = Path(next(iter(both.new.values()))["root"])
    limits = ProbeOptions(concurrency=options["concurrency"], max_spend=options["max_spend"])
    prober, dice = Prober(limits, new_start(), 0, root), random.Random(options["seed"])
    try:
        pairing = pair_up(both, prober)
        asker, contest = Asker(prober, pairing.pairs, dice), None
        if pairing.pairs:
            metrics = {name: metric_names(new.spec) for name, (_, new) in pairing.pairs.items()}
            functions = set()
            for name, (_, new) in pairing.pairs.items():
                own = {target.function for _, target in targets_in(new.spec)} - {*metrics[name]}
                metrics[name] += sorted(own)
                functions |= own
            layers = {name: new.case["layer"]["name"] for name, (_, new) in pairing.pairs.items()}
            contest = Contest(metrics, options["margin"], dice, layers, functions)
            contest.run(asker.ask, options["max_calls"])
    except Unverified as error:
        raise Refusal(error.message) from error
    prober.close()
    return conclusion.record(both, pairing, contest, asker.usage, options["margin"])


def main() -> None:
    lifecycle.serve(compare)
