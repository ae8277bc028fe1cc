"""The alert webhook, which is told when an eval gate is breached."""

import contextlib
from urllib.parse import urlsplit

from heyllm_core.cli import lifecycle
from heyllm_core.errors import Unverified
from heyllm_core.model.values import JsonObject
from heyllm_core.runtime import http
from heyllm_core.text import jsontext

_SECONDS = 5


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
