"""Shows cases as pytest items. The selected ones run together, in one ordinary `heyllm run`."""

import os
import shlex
import subprocess
import tempfile
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import click
import pytest

from heyllm import _api, _cli
from heyllm._api import Report, Result
from heyllm_core.cli import flags, programs
from heyllm_core.errors import Refusal
from heyllm_core.model.status import RED
from heyllm_core.model.weighing import Ruling, ruling_of
from heyllm_core.suite.finding import CONFIG_NAMES, find_config, is_test_file
from heyllm_core.text import jsontext
from heyllm_core.text.display import excerpt, one_line, printable

_MOST_CAUSES = 8


class Plugin:
    def __init__(self, config: pytest.Config) -> None:
        if getattr(config.option, "numprocesses", None):
            raise pytest.UsageError("heyllm runs cases at once, and gates span them; pass -n 0")
        self.words = shlex.split(config.getoption("heyllm_args"))
        try:
            self.options = _cli.run.make_context("run", list(self.words)).params
        except click.ClickException as error:
            raise pytest.UsageError(f"--heyllm-args: {error.format_message()}") from error
        self.suites: list[Suite] = []

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> "Suite | None":
        is_config = file_path.name in CONFIG_NAMES and not self.options["config"]
        if not is_config and not is_test_file(file_path.name):
            return None
        return Suite.from_parent(parent, path=file_path, plugin=self, is_config=is_config)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, session: pytest.Session, items: list[Any]) -> None:
        """`testpaths` may lead pytest past the config, and --heyllm must not verify nothing."""
        is_chosen = session.config.args_source is pytest.Config.ArgsSource.ARGS
        if any(s.is_config or is_chosen for s in self.suites) and not self.options["config"]:
            return
        names_files = is_chosen and not any(map(os.path.isdir, session.config.args))
        if names_files and not self.options["config"]:
            return
        try:
            path = find_config(self.options["config"])
        except Refusal as error:
            if self.suites:
                return
            raise pytest.UsageError(f"--heyllm: {error}") from error
        items += session.genitems(
            Suite.from_parent(session, path=path, plugin=self, is_config=True)
        )
        if not self.suites:
            raise pytest.UsageError(f"--heyllm: {path} has no layers, and pytest met no test file")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, Any, Any]:
        outcome = yield
        # An eval gate, or a run in which nothing passed, is no single item's failure.
        session.testsfailed = session.testsfailed or sum(not r for _, r in self._reports())
        return outcome

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for suite, report in self._reports():
            for line in _outline(report):
                terminalreporter.write_line(f"heyllm {suite.nodeid}: {line}", red=not report)

    def _reports(self) -> Iterator[tuple["Suite", Report]]:
        return ((suite, suite.report) for suite in self.suites if suite.report is not None)


class Suite(pytest.File):
    def __init__(self, *, plugin: Plugin, is_config: bool, **settings: Any) -> None:
        super().__init__(**settings)
        self.plugin, self.is_config = plugin, is_config
        self.report: Report | None = None
        self._results: dict[str, Result] = {}
        self._where = ["--config", str(self.path)] if is_config else [str(self.path)]

    def collect(self) -> Iterator["Case"]:
        selection = flags.arguments_for(flags.LINT, self.plugin.options)
        command = [programs.require(flags.LINT), "--json", *selection, *self._where]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
        complaint = done.stderr.decode(errors="replace")
        if self.is_config and "use `heyllm test`" in complaint:
            return  # it only supplies providers to test files
        self.plugin.suites.append(self)
        if done.returncode:
            raise self.CollectError(complaint)
        for layer in jsontext.loads(done.stdout)["layers"]:
            for case in layer["cases"]:
                yield Case.from_parent(self, name=printable(case["id"]), case=case, layer=layer)

    def result_of(self, case_id: str) -> Result | None:
        if self.report is None:
            mine = (i for i in self.session.items if isinstance(i, Case) and i.parent is self)
            with tempfile.NamedTemporaryFile(prefix="heyllm-") as ids:
                ids.writelines(jsontext.dumps(item.case["id"]) + b"\n" for item in mine)
                ids.flush()
                words = [*self.plugin.words, "--id-file", ids.name, *self._where]
                self.report = _api.launch(["run" if self.is_config else "test", *words])
            self._results = {result.id: result for result in self.report.results}
        return self._results.get(case_id)


class Case(pytest.Item):
    parent: Suite

    def __init__(self, *, case: dict[str, Any], layer: dict[str, Any], **settings: Any) -> None:
        super().__init__(**settings)
        self.case, self._layer = case, layer
        self.extra_keyword_matches.update(case["tags"])

    def setup(self) -> None:
        """What goes wrong here is an error to pytest, and not a failure."""
        result = self.parent.result_of(self.case["id"])
        if result is None:
            assert self.parent.report is not None
            pytest.fail("\n".join(["NOT VERIFIED", *self.parent.report.reasons]), pytrace=False)
        if result.status in ("unverified", "pending") or ruling_of(result.record) == Ruling.OPEN:
            pytest.fail(_explanation(result), pytrace=False)
        self._result = result

    def runtest(self) -> None:
        result = self._result
        if result.excused:
            pytest.xfail(f"excused as {result.excused}: {_explanation(result).splitlines()[0]}")
        is_gated = self._layer["gate"] or "weighed" in result.record
        if result.status in RED and (is_gated or self.parent.plugin.options["strict"]):
            pytest.fail(_explanation(result), pytrace=False)
        if result.status in RED:
            pytest.xfail(f"warn-only: {_explanation(result).splitlines()[0]}")
        if result.status != "pass":
            reason = f"{result.status}: {result.record.get('reason', '')}".removesuffix(": ")
            raise pytest.skip.Exception(printable(reason), _use_item_location=True)

    def reportinfo(self) -> tuple[Path, int, str]:
        place = self.case.get("row", self.case["source"])
        return Path(self._layer["root"], place["file"]), place["line"] - 1, self.name


def _outline(report: Report) -> Iterator[str]:
    """The answer with its causes, and then the headline."""
    if report.summary.get("exitCode") == report.exit_code:
        yield f"Can I merge this? {report.summary['answer']}"
        for cause in report.summary["causes"][:_MOST_CAUSES]:
            yield one_line("; next: ".join(filter(None, [cause["cause"], cause["next"]])))
        yield from map(one_line, report.summary["better"])
        for each in report.summary["accepted"][:_MOST_CAUSES]:
            yield one_line(f"On this branch, {each['id']}: {each['change']}")
    yield from report.output.splitlines()[-1:]


def _explanation(result: Result) -> str:
    case = result.record["case"]
    place = case.get("row", case["source"])
    lines = [f"{failure.path}: {failure.message}".removeprefix(": ") for failure in result.failures]
    lines += [f"reply: {excerpt(result.text, 2000)}"] if result.text else []
    lines += [f"gate: {result.record['weighed']['reason']}"] if "weighed" in result.record else []
    lines += [f"{result.triage.verdict.upper()}: {result.triage.reason}"] if result.triage else []
    return printable("\n".join([*lines, f"{place['file']}:{place['line']}: {result.status}"]))
