"""Where a run's summary goes besides its reports: the eval log and the alert webhook."""

import contextlib
import os
from pathlib import Path
from urllib.parse import urlsplit

from heyllm_core.cli import lifecycle
from heyllm_core.errors import Unverified
from heyllm_core.stream.records import Record
from heyllm_core.text import jsontext

_WEBHOOK_SECONDS = 5
_PER_CASE = ("changes", "comparisons")
_TREND_RUNS = 100


def append_to_log(path: str, summary: Record) -> None:
    line = jsontext.dumps({key: value for key, value in summary.items() if key not in _PER_CASE})
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with open(path, "a+b", buffering=0) as log:
        # One write, so that runs at once do not interleave; after a line that a kill cut short.
        size = log.seek(0, os.SEEK_END)
        cut = size and os.pread(log.fileno(), 1, size - 1) != b"\n"
        log.write(b"\n" * bool(cut) + line + b"\n")


def read_log(path: str) -> list[Record]:
    """The latest runs, for charts. Lines that are not ours are passed over."""
    runs = []
    for line in Path(path).read_bytes().splitlines()[-_TREND_RUNS:]:
        with contextlib.suppress(ValueError, LookupError, TypeError):
            entry = jsontext.loads(line)
            runs.append({key: entry[key] for key in ("at", "label", "headline", "metrics")})
    return runs


def alert(url: str, summary: Record) -> None:
    from heyllm_core.runtime import transport

    body = jsontext.dumps({"breaches": summary["breaches"], "summary": summary})
    headers = {"content-type": "application/json"}
    try:
        status = transport.send(transport.Call("POST", url, headers, body, _WEBHOOK_SECONDS)).status
        problem = "" if status < 300 else f"HTTP {status}"
    except Unverified as error:
        problem = "it timed out" if "timed out" in error.message else "it could not be reached"
    if problem:
        host = "a bad URL"
        with contextlib.suppress(ValueError):
            host = urlsplit(url).hostname or host  # the rest of a webhook's URL is its password
        lifecycle.say(f"heyllm-report: the alert webhook at {host} failed: {problem}")
