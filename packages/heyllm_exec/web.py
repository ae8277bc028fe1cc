"""Requests to the user's own app: sending them, reading answers and saving values."""

from collections.abc import Mapping
from typing import Any

from heyllm_core.errors import CaseError, Failed, Unverified
from heyllm_core.hosts.services import App
from heyllm_core.matchers.paths import MISSING, lookup
from heyllm_core.model.attempts import Turn
from heyllm_core.model.chat import Reply
from heyllm_core.model.observation import (
    COMPLETE,
    IN_FRAMES,
    EndedBy,
    Ending,
    HttpAnswer,
    Observation,
)
from heyllm_core.model.provider_error import ProviderError
from heyllm_core.model.status import Failure, Finish
from heyllm_core.model.steps import HttpStep, ToolStep
from heyllm_core.model.turns import hosted_steps
from heyllm_core.model.values import JsonObject
from heyllm_core.providers import endpoint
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
        self._is_tapped = context.is_tapped
        self.summary: Turn = {}  # of the last answer
        self._streamed: Reply | None = None  # the last answer, if that was joined from a stream
        self._cookies = http.cookie_jar()
        self._app = None
        self._base = context.served_at or ("app" in context.case["layer"] and http.APP_URL)
        if "app" in context.case["layer"]:
            self._app = App(context.case["layer"]["app"], context.app_settings)

    def send(self, request: Mapping[str, Any]) -> http.Answer:
        headers, body = _content(request)
        headers |= {k.lower(): jsontext.as_text(v) for k, v in request.get("headers", {}).items()}
        redirect = request.get("redirect", "follow")
        is_ours = self._base and "://" not in request["url"].partition("?")[0]
        call = http.Call(
            request.get("method", "GET" if body is None else "POST").upper(),
            f"{self._base}/{request['url'].removeprefix('/')}" if is_ours else request["url"],
            headers,
            body,
            request.get("timeoutMs", _TIMEOUT_MS) / 1000,
            follow_redirects=redirect == "follow",
            cookies=self._cookies,
            app=self._app if is_ours else None,
            is_stream="stream" in request,
        )
        try:
            answer = http.send(call)
        except CaseError as error:
            error.path = "request"
            raise
        self._streamed = None
        if "stream" in request and 200 <= answer.status < 300:
            answer = self._joined(request["stream"], answer)
        kept = self._log.add(self._step_of(answer))
        for step in self._tool_steps():
            self._log.add(step)
        self.summary = {
            "httpStatus": answer.status,
            "text": kept["text"],
            "latencyMs": kept["latencyMs"],
        }
        if "firstTokenMs" in kept:
            self.summary["firstTokenMs"] = kept["firstTokenMs"]
        if redirect == "error" and 300 <= answer.status < 400 and "location" in answer.headers:
            raise Failed(f"was redirected to {answer.headers['location']}", "request.redirect")
        return answer

    def _joined(self, how: str | JsonObject, answer: http.Answer) -> http.Answer:
        try:
            self._streamed = endpoint.read_stream(how, answer, {"thinkTags": False})[0]
        except ProviderError as error:
            assert error.step and error.step["type"] == "model"
            kept = self._log.add(self._step_of(answer._replace(text=error.step["text"])))
            if not self._log.fields:
                self._log.fields = {"httpStatus": answer.status, "text": kept["text"]}
            kind = Failed if error.is_a_failure else Unverified
            raise kind(error.message, "request.stream") from error
        return answer._replace(text=self._streamed.text, seconds=self._streamed.seconds)

    def _step_of(self, answer: http.Answer) -> HttpStep:
        step = answer.step()
        if self._streamed and self._streamed.first_text_seconds is not None:
            step["firstTokenMs"] = round(self._streamed.first_text_seconds * 1000)
        return step

    def _tool_steps(self) -> list[ToolStep]:
        """The calls that a named stream told of. A tap has them at first hand."""
        if not self._streamed or self._is_tapped:
            return []
        steps = list(hosted_steps(self._streamed))
        for call in self._streamed.calls:
            step = ToolStep(type="tool", name=call.name, args=call.args)
            steps.append(step if call.result is None else step | {"result": call.result})
        return steps

    def observed(self, answer: http.Answer, reply: str, *, is_chat: bool) -> Observation:
        head = HttpAnswer(answer.status, answer.headers, is_chat, self._app is not None)
        return Observation(
            [self._step_of(answer), *self._tool_steps()],
            reply,
            self._ending(answer),
            body=answer.text,
            http=head,
            unread=self._streamed.unread if self._streamed else (),
        )

    def _ending(self, answer: http.Answer) -> Ending:
        if self._streamed is None:
            return IN_FRAMES if is_in_frames(answer.text, answer.arrival.content_type) else COMPLETE
        if self._streamed.finish is not Finish.STOP:
            flaw = f"the app's reply was cut off or filtered ({self._streamed.reason})"
            return Ending(EndedBy.UNMARKED, flaw)
        return Ending(EndedBy.UNMARKED, self._streamed.doubt) if self._streamed.doubt else COMPLETE

    def explain(self) -> list[Failure]:
        """What an in-process app can tell about an answer that failed."""
        if self._app is None:
            return []
        self._app.show_output()
        return [Failure("app", self._app.raised)] if self._app.raised else []


def _content(request: Mapping[str, Any]) -> tuple[dict[str, str], bytes | None]:
    if "json" in request:
        return {"content-type": "application/json"}, jsontext.dumps(request["json"])
    if "body" in request:
        return {"content-type": "text/plain;charset=UTF-8"}, encoding.encode(request["body"])
    return {}, None


def parts(answer: http.Answer) -> JsonObject:
    """What a `save` path starts from."""
    parsed = jsontext.loads_or(answer.text, MISSING)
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
