"""On GitHub Actions: annotations on the lines of failing cases, and the job summary."""

import itertools
import os
from collections.abc import Iterator, Mapping
from typing import Any, TextIO

from heyllm_core.cli import lifecycle
from heyllm_core.model.records import Result
from heyllm_core.model.results import case_of, place_of
from heyllm_core.model.values import JsonObject
from heyllm_core.text.display import printable
from heyllm_report import findings, plain
from heyllm_report.attention import NEEDS_ATTENTION
from heyllm_report.finished import Finished
from heyllm_report.formats import markdown
from heyllm_report.standing import Weight, weight_of


def announce(run: Finished, out: TextIO, *, strict: bool) -> None:
    for finding in run.tally.findings:
        example = next(iter(finding.bundles.values())).example
        level = _level(example, strict=strict)
        guilty = example["triage"]["culprit"]["edits"][:1] if "culprit" in example["triage"] else []
        where = _where(example, next((edit for edit in guilty if "line" in edit), None))
        sentence = run.tally.findings.sentence(finding)
        _command(out, level, sentence, **where, title=plain.verdict(finding.triage))
    # GitHub shows only ten annotations of a step, so the reds that a finding has told of come last.
    alone = (result for result in run.results() if not findings.group_of(result))
    for result in itertools.chain(alone, _folded(run)):
        if result["status"] not in NEEDS_ATTENTION:
            continue
        where = _where(result, place_of(result))
        level = _level(result, strict=strict)
        _command(out, level, plain.one_line(result), **where, title=result["id"])
    for breach in run.evaluation.breaches:
        _command(out, "error", breach["message"], title=f"eval-gate: {breach['name']}")
    if run.verdict.exit_code == 2:
        _command(out, "error", "; ".join(run.verdict.reasons), title="NOT VERIFIED")
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with open(path, "a", encoding="utf-8") as page:
                page.writelines(markdown.render(run))
        except OSError as error:
            lifecycle.say(f"heyllm-report: cannot write the job summary: {error.strerror}")


def _level(result: Result, *, strict: bool) -> str:
    weight = weight_of(result)
    if strict or weight <= Weight.UNWEIGHED:
        return "error"
    return "notice" if weight is Weight.EXCUSED else "warning"


def _folded(run: Finished) -> Iterator[Result]:
    if run.summary["findings"]:
        yield from filter(findings.group_of, run.results())


def _where(result: Result, place: Mapping[str, Any] | None) -> JsonObject:
    if not place:
        return {}
    file = os.path.join(case_of(result).get("root", ""), place["file"])
    workspace = os.environ.get("GITHUB_WORKSPACE") or "."
    return {"file": os.path.relpath(file, workspace), "line": place["line"]}


def _command(out: TextIO, level: str, message: str, **properties: object) -> None:
    listed = ",".join(
        f"{name}={_escape(str(value)).replace(':', '%3A').replace(',', '%2C')}"
        for name, value in properties.items()
    )
    out.write(f"::{level} {listed}::{_escape(message)}\n")


def _escape(text: str) -> str:
    return printable(text).replace("%", "%25").replace("\n", "%0A")
