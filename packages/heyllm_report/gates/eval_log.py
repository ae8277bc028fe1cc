"""The eval log: one line for each run, with its summary."""

import contextlib
import os
from pathlib import Path

from heyllm_core.model.values import JsonObject
from heyllm_core.text import jsontext

_PER_CASE = ("changes", "comparisons")
_TREND_RUNS = 100


def append(path: str, summary: JsonObject) -> None:
    line = jsontext.dumps({key: value for key, value in summary.items() if key not in _PER_CASE})
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with open(path, "a+b", buffering=0) as log:
        size = log.seek(0, os.SEEK_END)
        if size and os.pread(log.fileno(), 1, size - 1) != b"\n":
            line = b"\n" + line  # A kill cut the last line short.
        # It is one write, so that the lines of two runs cannot interleave.
        log.write(line + b"\n")


def latest_runs(path: str) -> list[JsonObject]:
    """The latest runs, for charts. Lines that are not ours are passed over."""
    runs = []
    for line in Path(path).read_bytes().splitlines()[-_TREND_RUNS:]:
        with contextlib.suppress(ValueError, LookupError, TypeError):
            entry = jsontext.loads(line)
            runs.append({key: entry[key] for key in ("at", "label", "headline", "metrics")})
    return runs
