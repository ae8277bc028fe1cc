"""Requests to the user's own app: sending them, reading answers and saving values."""

from collections.abc import Mapping
from typing import Any

from heyllm_core.errors import CaseError, Failed
from heyllm_core.matchers.paths import MISSING, lookup
from heyllm_core.model.attempts import Turn
from heyllm_core.model.failure import Failure
from heyllm_core.model.observation import COMPLETE, IN_FRAMES, HttpAnswer, Observation
from heyllm_core.model.steps import HttpStep
from heyllm_core.model.values import JsonObject
from heyllm_core.runtime import http
from heyllm_core.text import encoding, jsontext, secrets
from heyllm_core.text.bodies import is_in_frames
from heyllm_exec.checkpoint import AttemptLog
from heyllm_exec.context import Context

_TIMEOUT_MS = 15_000


class Browser:
    """One case's requests. They share cookies with each other, and with no other case."""

    def __init__(self, context: Context, log: AttemptLog) -> None:
        self._log = log
        self.summary: Turn = {}  # of the last answer
        self._cookies = http.cookie_jar()
        self._app = None
        if "app" in context.case["layer"]:
            from heyllm_exec.apps import App

            self._app = App(context)

    def send(self, request: Mapping[str, Any]) -> http.Answer:
        headers, body = _content(request)
        headers |= {k.lower(): jsontext.as_text(v) for k, v in request.get("headers", {}).items()}
        redirect = request.get("redirect", "follow")
        in_process = self._app is not None and "://" not in request["url"].partition("?")[0]
        call = http.Call(
            request.get("method", "GET" if body is None else "POST").upper(),
            f"{http.APP_URL}/{request['url'].removeprefix('/')}" if in_process else request["url"],
            headers,
            body,
            request.get("timeoutMs", _TIMEOUT_MS) / 1000,
            follow_redirects=redirect == "follow",
            cookies=self._cookies,
            app=self._app if in_process else None,
        )
        try:
            answer = http.send(call)
        except CaseError as error:
            error.path = "request"
            raise
        kept = self._log.add(_step_of(answer))
        self.summary = {
            "httpStatus": answer.status,
            "text": kept["text"],
            "latencyMs": kept["latencyMs"],
        }
        if redirect == "error" and 300 <= answer.status < 400 and "location" in answer.headers:
            raise Failed(f"was redirected to {answer.headers['location']}", "request.redirect")
        return answer

    def observed(self, answer: http.Answer, reply: str, *, is_chat: bool) -> Observation:
        head = HttpAnswer(answer.status, answer.headers, is_chat, self._app is not None)
        is_stream = is_in_frames(answer.text, answer.headers.get("content-type", ""))
        ending = IN_FRAMES if is_stream else COMPLETE
        return Observation([_step_of(answer)], reply, ending, body=answer.text, http=head)

    def explain(self) -> list[Failure]:
        """What an in-process app can tell about an answer that failed."""
        if self._app is None:
            return []
        self._app.show_output()
        return [Failure("app", self._app.raised)] if self._app.raised else []


def _step_of(answer: http.Answer) -> HttpStep:
    latency = round(answer.seconds * 1000)
    return {"type": "http", "status": answer.status, "text": answer.text, "latencyMs": latency}


def _content(request: Mapping[str, Any]) -> tuple[dict[str, str], bytes | None]:
    if "json" in request:
        return {"content-type": "application/json"}, jsontext.dumps(request["json"])
    if "body" in request:
        return {"content-type": "text/plain;charset=UTF-8"}, encoding.encode(request["body"])
    return {}, None


def parts(answer: http.Answer) -> JsonObject:
    """What a `save` path starts from."""
    try:
        parsed = jsontext.loads(answer.text)
    except ValueError:
        parsed = MISSING
    return {"status": answer.status, "text": answer.text, "json": parsed}


def save(wanted: Mapping[str, str], answer: http.Answer, context: Context) -> list[Failure]:
    failures = []
    sources = parts(answer) if wanted else {}
    for name, path in wanted.items():
        if path.startswith("headers."):
            value = answer.headers.get(path.removeprefix("headers.").lower(), MISSING)
        else:
            value = lookup(sources, path)
        if value is MISSING or value is None:
            failures.append(Failure(f"save.{name}", f"the response has nothing at {path}"))
            continue
        context.saves[name] = value
        if context.is_secret(name):
            secrets.add(name, jsontext.as_text(value))
    return failures
