"""Whatever a filter does to one field, the report either copes or names the line."""

import copy
import io
import json
from pathlib import Path

from heyllm_core.stream import reader
from heyllm_core.stream.audit import Audit
from heyllm_report import shards
from heyllm_report.console import Console
from heyllm_report.finished import Finished
from heyllm_report.formats import html, json_report, junit, markdown
from heyllm_report.gates.evaluate import Evaluation
from heyllm_report.tally import Tally
from heyllm_report.verdict import decide

SOUND = list(
    map(json.loads, Path(__file__).with_name("every_field.jsonl").read_text().splitlines())
)
GONE = object()
ODD = [GONE, None, -1, 10**400, "\ud800", [None], {"a": None}]


def paths(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from paths(value[key], (*path, key))


def report(records):
    audit, tally, spool, out = Audit(), Tally(), io.BytesIO(), io.StringIO()
    console = Console(out, verbose=True, no_color=True)
    for line in reader.parse(io.BytesIO("\n".join(map(json.dumps, records)).encode()), "in"):
        audit.add(line)
        if line.record is None:
            return line.problem
        tally.add(line.record)
        if line.record["type"] == "result":
            console.add(line.record)
            spool.write(line.raw + b"\n")
    audit.finish()
    shards.check(audit, None)
    verdict = decide(tally, audit, Evaluation(), strict=False, partial=False, is_idle=False)
    run = Finished(tally, audit, Evaluation(), verdict, None, spool, None)
    console.finish(run)
    assert all("".join(form.render(run)) for form in (html, json_report, junit, markdown))
    return verdict.headline


def test_no_damage_to_a_field_crashes_the_report_or_turns_it_green():
    assert report(SOUND) == "NOT VERIFIED"
    problems = []
    for *steps, last in paths(SOUND):
        for odd in ODD:
            records = holder = copy.deepcopy(SOUND)
            for step in steps:
                holder = holder[step]
            holder.pop(last) if odd is GONE else holder.__setitem__(last, odd)
            try:
                assert report(records).startswith(("in:", "FAIL", "NOT VERIFIED"))
            except Exception as error:
                problems.append(f"{[*steps, last]} = {odd!r:.20}: {error!r}")
    assert not problems, "\n".join(problems)
