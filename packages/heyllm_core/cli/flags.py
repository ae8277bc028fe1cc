"""Every pipeline flag, declared once with the tools that receive it."""

from collections.abc import Iterable, Mapping
from typing import Any

import click

from heyllm_core.cli.flag import (
    CALIBRATE,
    CAPTURE,
    COMPARE,
    CORPUS,
    DOCTOR,
    EXEC,
    GATE,
    GATE_RECORD,
    IMPORT,
    INGEST,
    INIT,
    JUDGE,
    LINT,
    MUTATE,
    PRUNE,
    RECORD,
    REPORT,
    SNAP,
    STATUS,
    TAP,
    TRIAGE,
    Finite,
    Flag,
    NamedShare,
    Shard,
)
from heyllm_core.cli.own_flags import COMPARE_FLAGS, CORPUS_FLAGS, TAP_FLAGS

__all__ = [
    "CALIBRATE",
    "CAPTURE",
    "COMPARE",
    "CORPUS",
    "DOCTOR",
    "EXEC",
    "FLAGS",
    "GATE",
    "GATE_RECORD",
    "IMPORT",
    "INGEST",
    "INIT",
    "JUDGE",
    "LINT",
    "MUTATE",
    "PRUNE",
    "RECORD",
    "REPORT",
    "SNAP",
    "STATUS",
    "TAP",
    "TRIAGE",
    "arguments_for",
    "operands",
    "option",
    "options_for",
]


def _names(help_text: str, metavar: str) -> dict[str, Any]:
    return {"multiple": True, "metavar": metavar, "help": f"{help_text} Comma list; repeatable."}


FLAGS = (
    Flag(
        "--config",
        tools=[LINT, COMPARE, DOCTOR, CALIBRATE, PRUNE, STATUS, CAPTURE, INGEST, TAP],
        metavar="FILE",
        help="The config file. Default: the nearest heyllm.yaml, here or above.",
    ),
    Flag(
        "--profile",
        tools=[LINT, COMPARE, CALIBRATE, PRUNE, STATUS, TAP],
        metavar="NAME",
        help="Merge this profile over the config. Default: $HEYLLM_PROFILE.",
    ),
    Flag("--only", tools=[LINT, COMPARE, STATUS], **_names("Select these layers.", "LAYERS")),
    Flag(
        "--grep",
        tools=[LINT, COMPARE, STATUS],
        multiple=True,
        metavar="PATTERN",
        help="Select cases whose name matches, in any letter case. Repeatable.",
    ),
    Flag(
        "--id",
        tools=[LINT, COMPARE, STATUS],
        **_names("Select cases by name or by layer/name.", "IDS"),
    ),
    Flag(
        "--id-file",
        tools=[LINT, COMPARE],
        metavar="FILE",
        help="Select the ids in this file, one a line.",
    ),
    Flag(
        "--tags",
        "--tag",
        tools=[LINT, COMPARE, STATUS, CAPTURE],
        **_names("Select cases with any of these tags; `capture` gives them.", "TAGS"),
    ),
    Flag(
        "--exclude-tag",
        tools=[LINT, COMPARE, STATUS],
        **_names("Leave out cases with any of these.", "TAGS"),
    ),
    Flag("--failed", tools=[LINT], is_flag=True, help="Select the last run's red cases."),
    Flag(
        "--shard",
        tools=[LINT, REPORT],
        type=Shard(),
        metavar="I/N",
        help="Take the I-th of N even parts, and give a verdict on that alone.",
    ),
    Flag(
        "--resume",
        tools=[LINT, EXEC, JUDGE, GATE, TRIAGE],
        is_flag=True,
        help="Go on with the last unfinished run: ask only what it lacks, or what has changed.",
    ),
    Flag(
        "--check",
        tools=[LINT],
        alone=True,
        is_flag=True,
        help="Print a summary of each layer in place of the stream.",
    ),
    Flag(
        "--subject",
        tools=[LINT],
        alone=True,
        metavar="NAME",
        help="Have every case ask this provider in place of its own. Judges stay as they are.",
    ),
    Flag(
        "--in-place-of",
        tools=[LINT],
        alone=True,
        metavar="NAME",
        help="Have --subject replace only this provider, also behind a tap.",
    ),
    Flag(
        "--providers",
        tools=[LINT],
        alone=True,
        is_flag=True,
        help="Print the config's providers as JSON, and look at no layer.",
    ),
    Flag(
        "--writes",
        tools=[LINT],
        alone=True,
        multiple=True,
        metavar="FILE",
        help="A file that this run writes, and that is no change to your code. Repeatable.",
    ),
    Flag("--schema", tools=[LINT], alone=True, is_flag=True, help="Print the suite's JSON Schema."),
    Flag(
        "--root",
        tools=[EXEC, JUDGE, GATE, GATE_RECORD, TRIAGE, MUTATE, RECORD, REPORT],
        type=click.Path(exists=True, file_okay=False),
        metavar="DIR",
        help="Use this project root in place of the one in the case records.",
    ),
    Flag("--keep-going", tools=[EXEC], is_flag=True, help="Run later layers after a gate closes."),
    Flag(
        "--concurrency",
        tools=[EXEC, COMPARE, JUDGE, GATE, GATE_RECORD, TRIAGE, MUTATE, CALIBRATE],
        type=click.IntRange(1, 4096),
        metavar="N",
        help="Run this many cases at once, in every layer.",
    ),
    Flag(
        "--max-spend",
        tools=[EXEC, COMPARE, JUDGE, GATE, GATE_RECORD, TRIAGE, MUTATE, CALIBRATE, TAP],
        type=click.IntRange(0),
        metavar="TOKENS",
        help="Make no further model call once this many tokens are spent.",
    ),
    Flag(
        "--probe",
        tools=[EXEC, JUDGE],
        alone=True,
        is_flag=True,
        help="Take each case's `resolved` inputs as they are, ignore gates, and write no state.",
    ),
    Flag(
        "--freeze",
        tools=[EXEC, JUDGE],
        alone=True,
        metavar="DIR",
        help="Under --probe, have --calls update and --judgments update write to this folder.",
    ),
    Flag(
        "--changed-only",
        tools=[EXEC, JUDGE, MUTATE],
        is_flag=True,
        help="Replay unchanged cases from the cache, through today's checks.",
    ),
    Flag(
        "--always",
        tools=[LINT, EXEC, JUDGE, GATE_RECORD, MUTATE],
        **_names("Ask these layers again, even if nothing has changed.", "LAYERS"),
    ),
    Flag(
        "--for-record",
        tools=[EXEC, JUDGE],
        alone=True,
        is_flag=True,
        help="Leave to `heyllm-gate record` what it asks by itself, and keep what is paid for.",
    ),
    Flag(
        "--against",
        tools=[LINT],
        metavar="REF",
        help="Gate on the record at the merge base with this git ref, such as origin/main.",
    ),
    Flag("--accept", tools=[GATE_RECORD], is_flag=True, help="Record what got worse too."),
    Flag(
        "--judgments",
        tools=[EXEC, JUDGE, GATE, GATE_RECORD, TRIAGE],
        type=click.Choice(["live", "update", "frozen"]),
        help="Ask the judge (the default), freeze what is missing, or only replay frozen verdicts.",
    ),
    Flag(
        "--calls",
        tools=[EXEC, JUDGE, GATE, GATE_RECORD, TRIAGE],
        type=click.Choice(["live", "update", "frozen"]),
        help="Ask the models (the default), freeze what is missing, or only replay frozen calls.",
    ),
    Flag(
        "--update-baseline",
        tools=[JUDGE, RECORD, REPORT],
        is_flag=True,
        help="Freeze each case that passes live, and overwrite any saved summary.",
    ),
    Flag(
        "--calibrate",
        tools=[JUDGE],
        type=click.Path(exists=True, dir_okay=False),
        metavar="FILE",
        help="Measure the judge against the labels in this file, and correct pass rates by them.",
    ),
    Flag(
        "--min-kappa",
        tools=[CALIBRATE, REPORT],
        type=Finite(-1, 1),
        metavar="R",
        help="Exit 1 if Cohen's kappa is under this.",
    ),
    Flag(
        "--no-ledger",
        tools=[JUDGE],
        alone=True,
        is_flag=True,
        help="Neither read nor add to the ledger of scores.",
    ),
    Flag(
        "--bisect",
        tools=[TRIAGE],
        is_flag=True,
        help="For each your-change verdict, find the edits that are guilty.",
    ),
    Flag(
        "--unit",
        tools=[MUTATE],
        type=click.Choice(["section", "paragraph", "line"]),
        help="What counts as an instruction. Default: a paragraph or list item.",
    ),
    Flag(
        "--faults",
        tools=[MUTATE],
        is_flag=True,
        help="Leave the prompts alone, and make each call of a tapped app fail in the usual ways.",
    ),
    Flag(
        "--min-coverage",
        tools=[REPORT],
        type=Finite(0, 1),
        metavar="R",
        help="Exit 1 if `mutate` caught less than this share of the instructions or faults.",
    ),
    Flag(
        "--dry-run",
        tools=[EXEC, MUTATE, INGEST],
        alone=True,
        is_flag=True,
        help="Only resolve and count: run no case, and write no file.",
    ),
    Flag("--judge", tools=[CALIBRATE], metavar="NAME", help="Which of the suite's judges to ask."),
    Flag(
        "--max-spread",
        tools=[DOCTOR],
        type=Finite(0),
        metavar="N",
        help="Allow this spread, in place of each case's maxSpread.",
    ),
    Flag(
        "--reset",
        tools=[DOCTOR],
        multiple=True,
        metavar="ID",
        help="First forget this case, item or CASE#ITEM. Repeatable.",
    ),
    Flag(
        "--json",
        tools=[
            LINT,
            COMPARE,
            DOCTOR,
            CALIBRATE,
            STATUS,
            *(f"{SNAP} {c}" for c in "list show verify diff".split()),
        ],
        alone=True,
        is_flag=True,
        help="Print JSON.",
    ),
    Flag(
        "--list", tools=[LINT], alone=True, is_flag=True, help="Print the cases for people to read."
    ),
    Flag("--watch", tools=[STATUS], is_flag=True, help="Show it again whenever it changes."),
    Flag(
        "--min-pass-rate",
        tools=[REPORT],
        type=Finite(0, 1),
        metavar="R",
        help="Exit 1 if the pass rate is under this.",
    ),
    Flag(
        "--min-corrected-rate",
        tools=[REPORT],
        type=Finite(0, 1),
        metavar="R",
        help="Exit 1 if the pass rate, corrected by the labels of --calibrate, is under this.",
    ),
    Flag(
        "--min-metric",
        tools=[REPORT],
        multiple=True,
        type=NamedShare(),
        metavar="NAME=R",
        help="Exit 1 if this metric's mean is under R. Repeatable.",
    ),
    Flag(
        "--baseline",
        tools=[REPORT],
        metavar="PATH",
        help="A saved summary to compare with. The first run writes it.",
    ),
    Flag(
        "--max-regression",
        tools=[REPORT],
        type=Finite(0, 1),
        metavar="D",
        help="Exit 1 if a metric fell more than this since the saved summary.",
    ),
    Flag("--eval-log", tools=[REPORT], metavar="PATH", help="Append a line about this run."),
    Flag("--eval-label", tools=[REPORT], metavar="L", help="What to call this run there."),
    Flag(
        "--alert-webhook",
        tools=[REPORT],
        metavar="URL",
        help="POST here if an eval gate is breached.",
    ),
    Flag(
        "--strict",
        tools=[GATE, REPORT],
        is_flag=True,
        help="Fail on any red, and excuse none.",
    ),
    Flag(
        "--partial",
        tools=[REPORT],
        is_flag=True,
        help="Judge a stream that lost records by what is left, and label it PARTIAL.",
    ),
    Flag(
        "--report",
        tools=[REPORT, COMPARE],
        multiple=True,
        type=click.Choice(["json", "jsonl", "junit", "html", "markdown"]),
        help="Also write this format, to its --report-file or else to stdout. Repeatable.",
    ),
    Flag(
        "--report-file",
        tools=[REPORT, COMPARE],
        multiple=True,
        metavar="FILE",
        help="Where the --report in the same position goes. Repeatable.",
    ),
    Flag(
        "-v",
        "--verbose",
        tools=[REPORT, STATUS],
        is_flag=True,
        help="Show more: descriptions, and replies in full.",
    ),
    Flag("--no-color", tools=[REPORT], is_flag=True, help="Use no colour. So does $NO_COLOR."),
    *CORPUS_FLAGS,
    *COMPARE_FLAGS,
    *TAP_FLAGS,
)


def option(name: str) -> click.Option:
    return next(flag for flag in FLAGS if name in flag.names).option()


def options_for(*tools: str, launcher: bool = False) -> list[click.Parameter]:
    return [
        flag.option()
        for flag in FLAGS
        if flag.tools.intersection(tools) and not (launcher and flag.alone)
    ]


def arguments_for(tool: str, values: Mapping[str, Any]) -> list[str]:
    return [
        word
        for flag in FLAGS
        if tool in flag.tools and flag.key in values
        for word in flag.arguments(values[flag.key])
    ]


def operands(paths: Iterable[str]) -> list[str]:
    """Paths as arguments that cannot be taken for flags."""
    return [f"./{path}" if path.startswith("-") else path for path in paths]
