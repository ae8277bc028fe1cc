"""The flags that only heyllm-corpus, heyllm-import, heyllm-compare or heyllm-tap takes."""

import click

from heyllm_core.cli.flag import CAPTURE, COMPARE, IMPORT, INGEST, INIT, TAP, Finite, Flag

CORPUS_FLAGS = (
    Flag(
        "--app",
        tools=[INIT],
        is_flag=True,
        help="Start from an app that calls the model itself, behind the tap.",
    ),
    Flag(
        "--into",
        tools=[IMPORT],
        metavar="FOLDER",
        help="Where to write heyllm.yaml and imported/. Default: beside CONFIG.",
    ),
    Flag("--name", tools=[CAPTURE], metavar="NAME", help="Default: made from its first words."),
    Flag("--note", tools=[CAPTURE], metavar="TEXT", help="What went wrong, or where."),
    Flag(
        "--map",
        tools=[INGEST],
        multiple=True,
        metavar="FIELD=PATH",
        help="Where rows have input, expected, id or url, if not under that name. Repeatable.",
    ),
    Flag("--source-name", tools=[INGEST], metavar="NAME", help="Default: the name of the file."),
    Flag(
        "--limit",
        tools=[INGEST],
        type=click.IntRange(1),
        metavar="N",
        help="Take the first N rows.",
    ),
    Flag(
        "--skip-invalid", tools=[INGEST], is_flag=True, help="Name bad rows, and import the rest."
    ),
    Flag("--out", tools=[INGEST], metavar="FILE", help="The case file. Default: the capture file."),
    Flag(
        "--layer",
        tools=[CAPTURE, INGEST],
        metavar="NAME",
        help="Default: the layer that includes the file.",
    ),
    Flag(
        "--dedup",
        tools=[INGEST],
        type=click.Choice(["exact", "near"]),
        help="Merge equal inputs (the default), or similar ones too.",
    ),
    Flag(
        "--dedup-threshold",
        tools=[INGEST],
        type=Finite(0, 1, min_open=True),
        metavar="R",
        help="The trigram similarity at which --dedup near merges. Default: 0.8.",
    ),
)

COMPARE_FLAGS = (
    Flag(
        "--margin",
        tools=[COMPARE],
        type=Finite(0, 1),
        default=0.05,
        metavar="D",
        help="Exit 0 once a fall of more than this is ruled out. Default: 0.05.",
    ),
    Flag(
        "--max-calls",
        tools=[COMPARE],
        type=click.IntRange(2),
        default=4000,
        metavar="N",
        help="Give up, and exit 2, after this many model calls. Default: 4000.",
    ),
    Flag(
        "--test",
        tools=[COMPARE],
        multiple=True,
        metavar="PATH",
        help="Take the test files under this path, as `heyllm test` does. Repeatable.",
    ),
    Flag("--seed", tools=[COMPARE], type=int, metavar="N", help="Fix the random order."),
)

TAP_FLAGS = (
    Flag(
        "--provider",
        tools=[TAP],
        multiple=True,
        metavar="NAME",
        help="A provider of the config, to which calls go. Repeatable. Default: its only model.",
    ),
    Flag(
        "--record",
        tools=[TAP],
        metavar="DIR",
        help="Replay what this folder has, and add the other calls to it.",
    ),
    Flag(
        "--replay",
        tools=[TAP],
        metavar="DIR",
        help="Only replay from this folder, with no key and no network.",
    ),
    Flag(
        "--port",
        tools=[TAP],
        type=click.IntRange(1, 65535),
        metavar="N",
        help="Listen here, and add no key. Default: any free port.",
    ),
)
