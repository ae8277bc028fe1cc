"""`heyllm.run`, which runs the command's pipeline in child processes, and what it returns."""

import os
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self, cast

from heyllm._pipeline import RUN_TOOLS
from heyllm_core.cli import flags, programs
from heyllm_core.errors import suggest
from heyllm_core.model import records
from heyllm_core.model.results import telling_attempt
from heyllm_core.text import jsontext

Status = Literal["pass", "fail", "unverified", "inconclusive", "skipped", "halted", "pending"]
StrPath = str | os.PathLike[str]
_FLAGS = {f.key: f for f in flags.FLAGS if f.tools.intersection(RUN_TOOLS) and not f.alone}


@dataclass(frozen=True)
class Failure:
    path: str
    message: str


@dataclass(frozen=True)
class Usage:
    input_tokens: int
    output_tokens: int
    calls: int
    unmetered: int  # calls that came without figures

    @classmethod
    def _of(cls, record: dict[str, Any]) -> Self:
        return cls(*(record[key] for key in ("inputTokens", "outputTokens", "calls", "unmetered")))


@dataclass(frozen=True)
class Triage:
    verdict: str
    confidence: str
    reason: str


@dataclass(frozen=True)
class Result:
    id: str
    name: str
    layer: str
    status: Status
    tags: tuple[str, ...]
    failures: tuple[Failure, ...]
    text: str | None  # the reply that tells the most
    score: float | None
    metrics: dict[str, float]
    cached: bool
    usage: Usage
    triage: Triage | None
    record: dict[str, Any] = field(repr=False)  # all that the stream holds

    @property
    def excused(self) -> Literal["chance", "known"] | None:
        """Why this red does not fail the run."""
        return self.record.get("excused")

    def __bool__(self) -> bool:
        return self.status == "pass"

    @classmethod
    def _of(cls, record: dict[str, Any]) -> Self:
        cause = record.get("triage")
        return cls(
            id=record["id"],
            name=record["name"],
            layer=record["case"]["layer"]["name"],
            status=record["status"],
            tags=tuple(record["tags"]),
            failures=tuple(Failure(f["path"], f["message"]) for f in record["failures"]),
            text=telling_attempt(cast(records.Result, record)).get("text"),
            score=record.get("score"),
            metrics=record.get("metrics", {}),
            cached=record["cached"],
            usage=Usage._of(record["usage"]),
            triage=cause and Triage(cause["verdict"], cause["confidence"], cause["reason"]),
            record=record,
        )


@dataclass(frozen=True)
class Report:
    """True only if the exit code is 0, so that `assert heyllm.run()` verifies something."""

    exit_code: int
    headline: Literal["PASS", "NO REGRESSION", "WARN", "FAIL", "NOT VERIFIED"]
    reasons: tuple[str, ...]
    results: tuple[Result, ...] = field(repr=False)
    summary: dict[str, Any] = field(repr=False)  # as in --report json; {} if nothing could start
    output: str = field(repr=False)  # what the command printed

    @property
    def ok(self) -> bool:
        return self.exit_code == 0

    def __bool__(self) -> bool:
        return self.ok

    def __getitem__(self, name: str) -> Result:
        """The result with this id, or the only one with this name."""
        found = [r for r in self.results if r.id == name]
        found = found or [r for r in self.results if r.name == name]
        if len(found) != 1:
            raise KeyError(f"{len(found)} results are called {name!r}")
        return found[0]


def run(
    config: StrPath | None = None,
    *,
    targets: StrPath | Sequence[StrPath] = (),
    triage: bool = False,
    env: Mapping[str, str] | None = None,
    **options: Any,
) -> Report:
    """Run a suite, as `heyllm run` does or, given `targets`, as `heyllm test` does.

    Each flag is a keyword: `tags=["smoke"]`, `max_spend=50_000`, `strict=True`. `env` is laid over
    the environment. A red or invalid suite raises nothing, but gives a report that is false.
    """
    words = ["--triage"] * triage
    for key, value in {"config": config, **options}.items():
        if key not in _FLAGS:
            raise TypeError(f"run() has no option '{key}'; {suggest(key, _FLAGS)}")
        words += _FLAGS[key].arguments(_as_flag_value(key, value))
    paths = flags.operands(map(os.fspath, _listed(targets)))
    return launch(["test" if paths else "run", *words, *paths], env)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _as_flag_value(key: str, value: Any) -> Any:
    if not _FLAGS[key].settings.get("multiple"):
        return value
    if isinstance(value, Mapping):
        return [f"{name}={item}" for name, item in value.items()]
    if not (items := _listed(value)):
        raise ValueError(f"{key} is empty; pass None to leave it out")  # else all cases would run
    return items


def launch(arguments: list[str], env: Mapping[str, str] | None = None) -> Report:
    with tempfile.TemporaryDirectory(prefix="heyllm-") as folder:
        file = Path(folder, "report.json")
        command = [
            programs.require("heyllm"),
            arguments[0],
            "--report=json",
            f"--report-file={file}",
        ]
        with subprocess.Popen(
            [*command, *arguments[1:]],
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as child:
            try:
                output = child.communicate()[0].decode(errors="replace")
            finally:
                child.terminate()  # after Ctrl-C; the launcher ends its stages
        try:
            written = jsontext.loads(file.read_bytes())
        except (OSError, ValueError):
            written = {"summary": {}, "results": []}
    summary, results = written["summary"], tuple(map(Result._of, written["results"]))
    if child.returncode == summary.get("exitCode") and results:
        reasons = tuple(summary["reasons"])
        return Report(child.returncode, summary["headline"], reasons, results, summary, output)
    lines = tuple(filter(None, output.splitlines()))  # only these say what kept it from running
    return Report(2, "NOT VERIFIED", lines[-1:] if results else lines, results, summary, output)
