"""Pairs `--report` with `--report-file`. The launcher checks them too, before any call is made."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from heyllm_core.errors import Refusal

STDOUT = "-"


def destinations(options: Mapping[str, Any], inputs: Sequence[str] = ()) -> list[tuple[str, str]]:
    """Each format with the path that it goes to, which is known to be writable."""
    formats, files = options["report"], options["report_file"]
    kept = {flag: options[flag.replace("-", "_")] for flag in ("baseline", "eval-log")}
    for flag, path in kept.items():
        # A baseline that exists may well be read-only.
        if path is not None and (flag != "baseline" or not os.path.isfile(path)):
            _check_writable(Path(path), flag)
    inputs = [*inputs, *filter(None, kept.values())]
    if len(files) > len(formats):
        raise Refusal(f"--report-file {files[-1]} has no format; add one, as in --report jsonl")
    paths = [*files, *[STDOUT] * (len(formats) - len(files))]
    if paths.count(STDOUT) > 1:
        raise Refusal("only one --report can go to stdout; give the others a --report-file")
    taken = {os.path.realpath(path) for path in inputs}
    for path in paths:
        if path == STDOUT:
            continue
        if os.path.realpath(path) in taken or path.endswith((".yaml", ".yml")):
            raise Refusal(f"--report-file {path} may be an input or another report; rename it")
        taken.add(os.path.realpath(path))
        _check_writable(Path(path), "report-file")
    return list(zip(formats, paths, strict=True))


def _check_writable(path: Path, flag: str) -> None:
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
        raise Refusal(f"cannot write --{flag} {path}: {cause}") from error
