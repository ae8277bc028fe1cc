"""The heyllm-report command."""

import contextlib
import functools
import importlib
import os
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, Any

import click

from heyllm_core.cli import flags, lifecycle, report_files, usage
from heyllm_core.cli.flag import shard_of
from heyllm_core.errors import Interrupted, Refusal
from heyllm_core.identity import contents
from heyllm_core.model.cases import Case
from heyllm_core.model.records import Result
from heyllm_core.model.results import case_of
from heyllm_core.model.weighing import Ruling
from heyllm_core.stream import reader
from heyllm_core.stream.audit import Audit
from heyllm_core.suite.finding import config_above
from heyllm_core.text import jsontext
from heyllm_core.text.encoding import encode
from heyllm_report import shards
from heyllm_report.console import Console
from heyllm_report.finished import Finished
from heyllm_report.gates import evaluate, outputs
from heyllm_report.gates.evaluate import GateSettings
from heyllm_report.ordering import InOrder
from heyllm_report.standing import Weight, overruled, weight_of
from heyllm_report.tally import Tally
from heyllm_report.verdict import decide

_GRACE_SECONDS = 4  # longer than any filter before us
_LEFT_TO_THE_GATE = (Weight.EXCUSED, Weight.UNWEIGHED)
_MODULES = {"json": "json_report"}


@usage.command(flags.REPORT, "heyllm-report results.jsonl --min-pass-rate 0.9 --report junit")
@click.argument("files", nargs=-1)
def report(files: tuple[str, ...], **options: Any) -> int:
    """Show the results in FILES or on stdin, apply the eval gates, and decide the exit code.

    \b
    0  PASS; NO REGRESSION if every red is excused; WARN if only warn-only layers are red
    1  FAIL: a red blocks, or an eval gate is breached
    2  NOT VERIFIED: something could not be checked, or the stream is incomplete
    """
    usage.require_input(files)
    targets = report_files.destinations(options, files)
    out = sys.stderr if any(path == report_files.STDOUT for _, path in targets) else sys.stdout
    console = Console(out, verbose=options["verbose"], no_color=options["no_color"])
    on_github = os.environ.get("GITHUB_ACTIONS") == "true"
    with contextlib.ExitStack() as stack:
        outputs = [(form, report_files.opened(path, stack)) for form, path in targets]
        spool = None
        if on_github or any(form != "jsonl" for form, _ in outputs):
            spool = stack.enter_context(tempfile.TemporaryFile())
        copies = [output for form, output in outputs if form == "jsonl"]
        run = _conclude(*_read(files, console, copies, spool, options), spool, options)
        for form, output in (pair for pair in outputs if pair[0] != "jsonl"):
            module = importlib.import_module(f"heyllm_report.formats.{_MODULES.get(form, form)}")
            output.writelines(map(encode, module.render(run)))
            output.flush()
        if on_github:
            from heyllm_report.formats import github

            github.announce(run, out, strict=options["strict"])
        # Last, so that no green headline comes before a report that could not be written.
        console.finish(run)
    if written := report_files.written_by(options):
        for root in run.tally.roots_with_apps:
            contents.remember_reports(Path(root), written)
    return run.verdict.exit_code


def _read(
    files: Sequence[str],
    console: Console,
    copies: list[IO[bytes]],
    spool: IO[bytes] | None,
    options: dict[str, Any],
) -> tuple[Tally, Audit]:
    tally, audit, in_order = Tally(), Audit(), InOrder()

    def take(results: Iterable[tuple[Result, bytes]]) -> None:
        for result, raw in results:
            tally.add(result)
            console.add(result)
            if spool:
                spool.write(raw + b"\n")

    try:
        with lifecycle.grace_period(seconds=_GRACE_SECONDS):
            for line in reader.read_lines(files):
                for copy in copies:
                    copy.write(line.raw + b"\n")
                    copy.flush()
                audit.add(line)
                if (record := line.record) is None:
                    continue
                console.count(record)
                if record["type"] == "result":
                    is_changed = _moved(case_of(record), options["root"])
                    if options["strict"] and weight_of(record) in _LEFT_TO_THE_GATE:
                        record = overruled(record, Ruling.STRICT, "--strict excuses nothing")
                        is_changed = True
                    take(in_order.add(record, jsontext.dumps(record) if is_changed else line.raw))
                    continue
                if record["type"] in ("start", "end"):
                    take(in_order.end_run())
                tally.add(record)
    except (Interrupted, Refusal) as error:
        audit.faults.append(str(error))
    take(in_order.end_run())
    audit.finish()
    if not options["strict"]:
        tally.close(is_one_shard=bool(options["shard"]))
    return tally, audit


def _moved(case: Case, root: str | None) -> bool:
    """Points a case from another machine at this checkout, where its files and gates are."""
    if (here := _root_here(case.get("root", "."), root)) is not None:
        case["root"] = here
    return here is not None


@functools.lru_cache(maxsize=64)
def _root_here(recorded: str, given: str | None) -> str | None:
    if given or os.path.isdir(recorded):
        return given and os.path.abspath(given)
    config = config_above(Path.cwd())
    return str(config.parent if config else Path.cwd())


def _conclude(
    tally: Tally, audit: Audit, spool: IO[bytes] | None, options: dict[str, Any]
) -> Finished:
    shard = shard_of(options["shard"])
    shards.check(audit, shard)
    is_idle = bool(shard) and shards.has_busy_siblings(audit) and tally.is_idle
    # The suite's eval gates are for all shards together.
    settings = GateSettings.of(options, None if shard else tally.gated_case)
    found = evaluate.Evaluation() if is_idle else evaluate.evaluate(settings, tally)
    if shard and tally.gated_case:
        found.notes.append("settings.gates was not applied; it is for the merged shards.")
    if len(tally.gate_settings) > 1:
        found.doubts.append("the streams have different settings.gates; report on them apart")
    verdict = decide(
        tally, audit, found, strict=options["strict"], partial=options["partial"], is_idle=is_idle
    )
    verified = verdict.exit_code != lifecycle.NOT_VERIFIED and audit.complete
    if not shard:
        evaluate.save_summary(settings, tally.figures, found, verified=verified)
    run = Finished(tally, audit, found, verdict, settings.eval_label, spool, options["shard"])
    if settings.eval_log:
        outputs.append_to_log(settings.eval_log, run.summary)
        run.trend = outputs.latest_runs(settings.eval_log) if "html" in options["report"] else []
    if settings.alert_webhook is not None and found.breaches:
        outputs.alert(settings.alert_webhook, run.summary)
    return run


def main() -> None:
    lifecycle.serve(report)
