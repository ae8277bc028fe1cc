"""Observes one request to the user's own server, and saves values from its answer."""

from collections.abc import Mapping
from typing import Any, cast

from heyllm_core.errors import Failed, Unverified, concerning
from heyllm_core.matchers.paths import MISSING, lookup
from heyllm_core.model.attempts import Turn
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
from heyllm_core.model.turns import tool_steps
from heyllm_core.model.values import JsonObject
from heyllm_core.providers.client import Client, read_stream
from heyllm_core.runtime import http
from heyllm_core.text import jsontext, secrets
from heyllm_core.text.bodies import is_in_frames
from heyllm_exec.checkpoint import AttemptLog
from heyllm_exec.context import Context

_TIMEOUT_MS = 15_000
_IN_A_SUMMARY = ("text", "latencyMs", "firstTokenMs")


class Browser:
    """Unlike a provider, it takes any status for an answer, since a case may expect it."""

    def __init__(self, context: Context, log: AttemptLog, *, is_chat: bool) -> None:
        self._context, self._log, self._is_chat = context, log, is_chat
        self._client = Client(context.case["layer"].get("app"), context.app_settings, _TIMEOUT_MS)
        self.summary: Turn = {}  # of the last answer

    def send(self, request: Mapping[str, Any]) -> tuple[http.Answer, Observation]:
        with concerning("request"):
            answer = self._client.send(request)
        if "stream" in request and 200 <= answer.status < 300:
            seen = self._streamed(request["stream"], answer)
        else:
            is_unjoined = is_in_frames(answer.text, answer.arrival.content_type)
            ending = IN_FRAMES if is_unjoined else COMPLETE
            seen = Observation([answer.step()], ending=ending, body=answer.text)
        seen.http = HttpAnswer(answer.status, answer.headers, self._is_chat, bool(self._client.app))
        kept, *_ = (self._log.add(step) for step in seen.steps)
        summary = {key: value for key, value in kept.items() if key in _IN_A_SUMMARY}
        self.summary = cast(Turn, {"httpStatus": answer.status, **summary})
        is_redirect = 300 <= answer.status < 400 and "location" in answer.headers
        if is_redirect and request.get("redirect") == "error":
            raise Failed(f"was redirected to {answer.headers['location']}", "request.redirect")
        return answer._replace(text=seen.text), seen

    def _streamed(self, how: str | JsonObject, answer: http.Answer) -> Observation:
        try:
            reply, _ = read_stream(how, answer, {"thinkTags": False})
        except ProviderError as error:
            assert error.step and error.step["type"] == "model"
            kept = self._log.add(answer._replace(text=error.step["text"]).step())
            if not self._log.fields:
                self._log.fields = {"httpStatus": answer.status, "text": kept["text"]}
            kind = Failed if error.is_a_failure else Unverified
            failure = kind(error.message, "request.stream")
            failure.is_a_timeout = error.is_a_timeout
            raise failure from error
        step = answer._replace(text=reply.text, seconds=reply.seconds).step()
        if reply.first_text_seconds is not None:
            step["firstTokenMs"] = round(reply.first_text_seconds * 1000)
        flaw = reply.doubt
        if reply.finish is not Finish.STOP:
            flaw = f"the app's reply was cut off or filtered ({reply.reason})"
        ending = Ending(EndedBy.UNMARKED, flaw) if flaw else COMPLETE
        calls = [] if self._context.is_tapped else tool_steps(reply)  # A tap has them first hand.
        return Observation([step, *calls], ending=ending, body=reply.text, unread=reply.unread)

    def explain(self) -> list[Failure]:
        raised = self._client.why_it_failed()
        return [Failure("app", raised)] if raised else []


def save(wanted: Mapping[str, str], answer: http.Answer, context: Context) -> list[Failure]:
    failures = []
    parsed = jsontext.loads_or(answer.text, MISSING) if wanted else None
    for name, path in wanted.items():
        if path.startswith("headers."):
            value = answer.headers.get(path.removeprefix("headers.").lower(), MISSING)
        else:
            value = lookup({"status": answer.status, "text": answer.text, "json": parsed}, path)
        if value is MISSING or value is None:
            failures.append(Failure(f"save.{name}", f"the response has nothing at {path}"))
            continue
        context.saves[name] = value
        if context.is_secret(name):
            secrets.add(name, jsontext.as_text(value))
    return failures
