"""Pairs `--report` with `--report-file`. The launcher checks them too, before any call is made."""

import contextlib
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from heyllm_core.errors import Refusal

STDOUT = "-"
_SUITE_FILES = (".yaml", ".yml", "_test.json", "-test.json")


def destinations(options: Mapping[str, Any], inputs: Sequence[str] = ()) -> list[tuple[str, str]]:
    """Each format with the path that it goes to, which is known to be writable."""
    formats, files = options["report"], options["report_file"]
    kept = options.get("baseline"), options.get("eval_log")
    check_kept_files(*kept)
    inputs = [*inputs, *filter(None, kept)]
    if len(files) > len(formats):
        raise Refusal(f"--report-file {files[-1]} has no format; add one, as in --report html")
    paths = [*files, *[STDOUT] * (len(formats) - len(files))]
    if paths.count(STDOUT) > 1:
        raise Refusal("only one --report can go to stdout; give the others a --report-file")
    taken = {os.path.realpath(path) for path in inputs}
    for path in paths:
        if path == STDOUT:
            continue
        if os.path.realpath(path) in taken or path.endswith(_SUITE_FILES):
            raise Refusal(f"--report-file {path} may be an input or another report; rename it")
        taken.add(os.path.realpath(path))
        _check_writable(Path(path), "--report-file")
    return list(zip(formats, paths, strict=True))


def opened(path: str, stack: contextlib.ExitStack) -> IO[bytes]:
    """It is emptied at once, so that a run that dies cannot leave an earlier green behind."""
    return sys.stdout.buffer if path == STDOUT else stack.enter_context(open(path, "wb"))


def written_by(options: Mapping[str, Any]) -> list[str]:
    """The files that the report is told to write."""
    paths = [*options.get("report_file", ()), options.get("baseline"), options.get("eval_log")]
    return [path for path in paths if path and path != STDOUT]


def check_kept_files(summary: str | None, log: str | None) -> None:
    if summary and log and os.path.realpath(summary) == os.path.realpath(log):
        raise Refusal(f"the saved summary and the eval log are both {log}; give each its own file")
    if summary is not None and not os.path.isfile(summary):  # one that exists may be read-only
        _check_writable(Path(summary), "the saved summary")
    if log is not None:
        _check_writable(Path(log), "the eval log")


def _check_writable(path: Path, what: str) -> None:
    try:
        if path.is_fifo():  # opening and closing it would end its reader
            return
        existed = os.path.lexists(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.open("ab").close()
        if not existed:
            path.unlink()
    except OSError as error:
        cause = "a file is in the way" if isinstance(error, FileExistsError) else error.strerror
        raise Refusal(f"cannot write {what} {path}: {cause}") from error
