"""`heyllm.run`: the same pipeline as the command, in child processes."""

import os
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from heyllm._pipeline import RUN_TOOLS
from heyllm._results import Report, Result
from heyllm_core.cli import flags, programs
from heyllm_core.errors import suggest
from heyllm_core.text import jsontext

StrPath = str | os.PathLike[str]
_FLAGS = {f.key: f for f in flags.FLAGS if f.tools.intersection(RUN_TOOLS) and not f.alone}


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
