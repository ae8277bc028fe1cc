"""Fuzzes one parser with atheris: any input must give a result, or the error that it promises.

pip install atheris
python scripts/fuzz.py yaml|stream|dataset|judge -max_total_time=240
"""

import contextlib
import io
import json
import os
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["heyllm_core", "heyllm_judge", "heyllm_report"]):
    from heyllm_core.checks.grading import Scale
    from heyllm_core.stream import reader
    from heyllm_core.stream.audit import Audit
    from heyllm_core.suite import yaml12
    from heyllm_core.tables import formats
    from heyllm_core.tables.rows import TableError
    from heyllm_core.text import jsontext
    from heyllm_judge.ballots import ballots_of
    from heyllm_judge.votes import Unreadable, read_vote
    from heyllm_report.console import Console
    from heyllm_report.tally import Tally

REPOSITORY = Path(__file__).resolve().parent.parent
RUBRIC = [
    {"id": "a", "question": "?", "citeSpan": True},
    {"id": "b", "question": "?", "ask": "binary"},
]
(BALLOT,) = ballots_of(
    {"response": "I am sorry.", "exchange": [], "graded": True}, {"rubric": RUBRIC}
)
SAMPLE = (REPOSITORY / "tests/report/every_field.jsonl").read_text()
ODD_VALUES = [None, True, -1, 1.5, 10**400, "", "\ud800", [], [None], {}, {"a": None}]


def load_yaml(data: bytes) -> None:
    with contextlib.suppress(yaml12.YamlError):
        jsontext.loads(jsontext.dumps(yaml12.load(data).documents))


def read_stream(data: bytes) -> None:
    """Bytes as they come; and a sound stream in which they choose one value to spoil."""
    records = holder = [json.loads(line) for line in SAMPLE.splitlines()]
    for depth, byte in enumerate(data[1:9]):
        key = list(holder if isinstance(holder, dict) else range(len(holder)))[byte % len(holder)]
        if not isinstance(holder[key], dict | list) or not holder[key] or depth == data[0] // 32:
            holder[key] = ODD_VALUES[data[0] % len(ODD_VALUES)]
            break
        holder = holder[key]
    for source in (data, "\n".join(map(json.dumps, records)).encode()):
        audit, tally, console = (
            Audit(),
            Tally(),
            Console(io.StringIO(), verbose=True, no_color=True),
        )
        for line in reader.parse(io.BytesIO(source), "fuzz"):
            audit.add(line)
            if line.record:
                tally.add(line.record)
                console.add(line.record)
        audit.finish()
        for part in (tally.findings, tally.figures, tally.repeats, tally.model_comparisons):
            part.records()
        list(tally.coverage.lines(verbose=True))


def read_dataset(data: bytes) -> None:
    for name in ("d.csv", "d.json", "d.yaml", "-"):
        with contextlib.suppress(TableError):
            table = formats.read(data, name, ["id", "q"])
            jsontext.dumps([row.fields for row in table.rows])
            table.has("q.a[0]"), table.columns


def read_judge_reply(data: bytes) -> None:
    with contextlib.suppress(Unreadable):
        vote = read_vote(data.decode(errors="surrogateescape"), BALLOT)
        scale = Scale.of({})
        assert scale.low <= vote.answers["a"] <= scale.high and vote.answers["b"] in (True, False)


TARGETS = {
    "yaml": (load_yaml, [path.read_text() for path in REPOSITORY.glob("docs/**/*.yaml")]),
    "stream": (read_stream, [SAMPLE]),
    "dataset": (
        read_dataset,
        [
            'T\nid;q\n1;"a\n""b"""\n',
            '[{"q": {"a": [1]}},\n{}]',
            '{"q": 1}\n{"id": 2}',
            "- &a {q: 1}\n- *a",
        ],
    ),
    "judge": (
        read_judge_reply,
        [
            '<think>x</think>```json\n{"reasoning": "r", "spans": {"a": "sorry"}, '
            '"scores": {"a": "7", "b": true}}```'
        ],
    ),
}

if __name__ == "__main__":
    target, seeds = TARGETS[sys.argv.pop(1)]
    os.chdir(tempfile.mkdtemp(prefix="heyllm-fuzz-"))  # where a crashing input is left
    os.mkdir("corpus")
    for number, seed in enumerate(seeds):
        Path("corpus", str(number)).write_text(seed)
    atheris.Setup([*sys.argv, "-timeout=10", "corpus"], target)
    atheris.Fuzz()
