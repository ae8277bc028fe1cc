"""Talks to the user's own server, for an http case, a scenario and an endpoint alike."""

import uuid
from collections.abc import Mapping
from typing import Any

from heyllm_core import wire
from heyllm_core.exchange import http_errors
from heyllm_core.hosts.services import App
from heyllm_core.matchers.paths import MISSING, lookup
from heyllm_core.model.chat import Reply, Settings
from heyllm_core.model.values import JsonObject
from heyllm_core.runtime import http
from heyllm_core.runtime.child_settings import ChildSettings
from heyllm_core.text import encoding, jsontext
from heyllm_core.wire import streams


class Client:
    """One user during one attempt. Its requests share cookies, and no other client gets them."""

    def __init__(self, app: str | None, child: ChildSettings, timeout_ms: int) -> None:
        self.id = str(uuid.uuid4())
        self.app = App(app, child) if app else None
        self._base = child.served_at or (http.APP_URL if app else "")
        self._timeout_ms = timeout_ms
        self._cookies = http.cookie_jar()

    def send(self, request: Mapping[str, Any]) -> http.Answer:
        """`request` has the keys of an http case's. May raise Failed or Unverified."""
        headers, body = _content(request)
        headers |= {k.lower(): jsontext.as_text(v) for k, v in request.get("headers", {}).items()}
        is_ours = self._base and "://" not in request["url"].partition("?")[0]
        call = http.Call(
            request.get("method", "GET" if body is None else "POST").upper(),
            f"{self._base}/{request['url'].removeprefix('/')}" if is_ours else request["url"],
            headers,
            body,
            request.get("timeoutMs", self._timeout_ms) / 1000,
            follow_redirects=request.get("redirect", "follow") == "follow",
            cookies=self._cookies,
            app=self.app if is_ours else None,
            is_stream=bool(request.get("stream")),
        )
        return http.send(call)

    def why_it_failed(self) -> str:
        """What an in-process app raised, if it did. What it printed goes to stderr."""
        if self.app is None:
            return ""
        self.app.show_output()
        return self.app.raised


def _content(request: Mapping[str, Any]) -> tuple[dict[str, str], bytes | None]:
    if "json" in request:
        return {"content-type": "application/json"}, jsontext.dumps(request["json"])
    if "body" in request:
        return {"content-type": "text/plain;charset=UTF-8"}, encoding.encode(request["body"])
    return {}, None


def text_at(path: str, answer: http.Answer) -> str | None:
    """The reply at a `replyPath`, which may begin with "json.", as a path under `save` does."""
    parsed = jsontext.loads_or(answer.text, MISSING)
    for root in (parsed, {"json": parsed}):
        if (value := lookup(root, path)) is not MISSING and value is not None:
            return jsontext.as_text(value)
    return None


def read_stream(
    how: str | JsonObject, answer: http.Answer, settings: Settings
) -> tuple[Reply, streams.StreamReader]:
    """Raises ProviderError. An error event is to a stream what a 5xx is to a whole reply."""
    try:
        joined = streams.join(wire.reader_of(how, answer.arrival))
        return joined.reply(settings), joined.reader
    except streams.BadStream as bad:
        error = http_errors.of_a_stream(bad, answer)
        error.is_a_failure = isinstance(bad, streams.ErrorEvent)
        error.retry |= error.is_a_failure
        raise error from bad
