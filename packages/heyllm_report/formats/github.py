"""On GitHub Actions: annotations on the lines of failing cases, and the job summary."""

import os
from typing import TextIO

from heyllm_core.cli import lifecycle
from heyllm_core.model.results import layer_of, place_of
from heyllm_core.model.status import RED
from heyllm_core.model.values import JsonObject
from heyllm_core.text.display import printable
from heyllm_report.finished import Finished
from heyllm_report.formats import markdown, plain


def announce(run: Finished, out: TextIO, *, strict: bool) -> None:
    workspace = os.environ.get("GITHUB_WORKSPACE") or "."
    for result in (r for r in run.results() if r["status"] in plain.NEEDS_ATTENTION):
        where: JsonObject = dict(place_of(result) or {})
        if where:
            file = os.path.join(result["case"].get("root", ""), where["file"])
            where["file"] = os.path.relpath(file, workspace)
        only_warns = result["status"] in RED and not strict and not layer_of(result)["gate"]
        _command(
            out,
            "warning" if only_warns else "error",
            plain.one_line(result),
            **where,
            title=result["id"],
        )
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


def _command(out: TextIO, level: str, message: str, **properties: object) -> None:
    listed = ",".join(
        f"{name}={_escape(str(value)).replace(':', '%3A').replace(',', '%2C')}"
        for name, value in properties.items()
    )
    out.write(f"::{level} {listed}::{_escape(message)}\n")


def _escape(text: str) -> str:
    return printable(text).replace("%", "%25").replace("\n", "%0A")
