"""Where the eval gates report to: a log with a line for each run, and a webhook for a breach."""

import contextlib
import os
from pathlib import Path
from urllib.parse import urlsplit

from heyllm_core.cli import lifecycle
from heyllm_core.errors import Unverified
from heyllm_core.model.values import JsonObject
from heyllm_core.runtime import http
from heyllm_core.text import jsontext

_PER_CASE = ("causes", "gate", "changes", "comparisons")
_TREND_RUNS = 100
_SECONDS = 5


def append_to_log(path: str, summary: JsonObject) -> None:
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


def alert(url: str, summary: JsonObject) -> None:
    body = jsontext.dumps({"breaches": summary["breaches"], "summary": summary})
    call = http.Call("POST", url, {"content-type": "application/json"}, body, _SECONDS)
    try:
        status = http.send(call).status
        problem = "" if status < 300 else f"HTTP {status}"
    except http.TimedOut:
        problem = "it timed out"
    except Unverified:
        problem = "it could not be reached"
    if problem:
        lifecycle.say(f"heyllm-report: the alert webhook at {_host(url)} failed: {problem}")


def _host(url: str) -> str:
    """Only the host is shown, since the rest of a webhook's URL is its password."""
    with contextlib.suppress(ValueError):
        return urlsplit(url).hostname or "a bad URL"
    return "a bad URL"
