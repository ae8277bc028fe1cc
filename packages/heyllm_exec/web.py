"""Requests to the user's own app: sending them, checking answers and saving values."""

from collections.abc import Mapping
from typing import Any

from heyllm_core.errors import CaseError, Failed
from heyllm_core.matchers.match import match
from heyllm_core.matchers.paths import MISSING, lookup
from heyllm_core.matchers.polarity import demands
from heyllm_core.runtime import http
from heyllm_core.stream.records import Failure, Record
from heyllm_core.text import encoding, jsontext, secrets
from heyllm_core.text.display import excerpt
from heyllm_exec import bodies
from heyllm_exec.context import Context

_TIMEOUT_MS = 15_000


class Browser:
    """One case's requests. They share cookies with each other, and with no other case."""

    def __init__(self, context: Context) -> None:
        self._cookies = http.cookie_jar()
        self._app = None
        self._status = 0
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
        self._status = answer.status
        if redirect == "error" and 300 <= answer.status < 400 and "location" in answer.headers:
            raise Failed(f"was redirected to {answer.headers['location']}", "request.redirect")
        return answer

    def explain(self, failures: list[Failure], expect: Mapping[str, Any]) -> list[Failure]:
        """Add what an in-process app can tell. Its 5xx passes only where a case asks for it."""
        if self._app is None:
            return failures
        if not failures and self._status >= 500 and not demands(expect.get("status", {})):
            failures = [Failure.between("status", "a status under 500", str(self._status))]
        if not failures:
            return failures
        self._app.show_output()
        return [*failures, Failure("app", self._app.raised)] if self._app.raised else failures


def _content(request: Mapping[str, Any]) -> tuple[dict[str, str], bytes | None]:
    if "json" in request:
        return {"content-type": "application/json"}, jsontext.dumps(request["json"])
    if "body" in request:
        return {"content-type": "text/plain;charset=UTF-8"}, encoding.encode(request["body"])
    return {}, None


def check(expect: Mapping[str, Any], answer: http.Answer, *, any_status: bool) -> list[Failure]:
    """Unless `any_status`, a 4xx or 5xx that `expect` does not name is a failure."""
    failures = []
    if "status" in expect:
        failures += match(expect["status"], answer.status, "status")
    elif answer.status >= 400 and not any_status:
        failures.append(Failure.between("status", "a status under 400", str(answer.status)))
    for name, spec in expect.get("headers", {}).items():
        failures += match(spec, answer.headers.get(name.lower(), MISSING), f"headers.{name}")
    failures += bodies.check_body(expect, answer.text)
    return failures + bodies.check_json(expect, answer.text)


def parts(answer: http.Answer) -> Record:
    """What a `save` path starts from."""
    try:
        parsed = jsontext.loads(answer.text)
    except ValueError:
        parsed = MISSING
    return {"status": answer.status, "text": answer.text, "json": parsed}


def save(wanted: Mapping[str, str], answer: http.Answer, into: dict[str, Any]) -> list[Failure]:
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
        into[name] = value
        if secrets.looks_secret(name):
            secrets.add(name, jsontext.as_text(value))
    return failures


def observed(answer: http.Answer) -> Record:
    return {
        "httpStatus": answer.status,
        "text": excerpt(bodies.readable(answer.text), bodies.KEPT),
        "latencyMs": round(answer.seconds * 1000),
    }
