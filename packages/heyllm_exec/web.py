"""Requests to the user's own app: sending them, checking answers and saving values."""

from collections.abc import Mapping
from typing import Any

from heyllm_core.errors import Failed, Unverified
from heyllm_core.matchers.match import match
from heyllm_core.matchers.paths import MISSING, lookup
from heyllm_core.matchers.polarity import demands
from heyllm_core.runtime import transport
from heyllm_core.stream.records import Failure, Record
from heyllm_core.text import encoding, jsontext, secrets
from heyllm_core.text.display import excerpt
from heyllm_exec import bodies

_TIMEOUT_MS = 15_000
_BODY_CHECKS = ("text", "json", "jsonPath", "headers")


def send(request: Mapping[str, Any]) -> transport.Answer:
    headers, body = {}, None
    if "json" in request:
        headers, body = {"content-type": "application/json"}, jsontext.dumps(request["json"])
    elif "body" in request:
        headers, body = (
            {"content-type": "text/plain;charset=UTF-8"},
            encoding.encode(request["body"]),
        )
    headers |= {k.lower(): jsontext.as_text(v) for k, v in request.get("headers", {}).items()}
    redirect = request.get("redirect", "follow")
    call = transport.Call(
        request.get("method", "GET" if body is None else "POST").upper(),
        request["url"],
        headers,
        body,
        request.get("timeoutMs", _TIMEOUT_MS) / 1000,
        follow_redirects=redirect == "follow",
    )
    try:
        answer = transport.send(call)
    except Unverified as error:
        raise Unverified(error.message, "request") from error
    if redirect == "error" and 300 <= answer.status < 400 and "location" in answer.headers:
        raise Failed(f"was redirected to {answer.headers['location']}", "request.redirect")
    return answer


def check(expect: Mapping[str, Any], answer: transport.Answer) -> list[Failure]:
    failures = []
    if "status" in expect:
        failures += match(expect["status"], answer.status, "status")
    elif answer.status >= 400 and not any(demands(expect.get(key, {})) for key in _BODY_CHECKS):
        # An error page lacks whatever a case forbids, and proves nothing by that.
        failures.append(Failure.between("status", "a status under 400", str(answer.status)))
    for name, spec in expect.get("headers", {}).items():
        failures += match(spec, answer.headers.get(name.lower(), MISSING), f"headers.{name}")
    return (
        failures
        + bodies.check_text(expect, "text", answer.text)
        + bodies.check_json(expect, answer.text)
    )


def save(
    wanted: Mapping[str, str], answer: transport.Answer, into: dict[str, Any]
) -> list[Failure]:
    if not wanted:
        return []
    sources: Record = {"status": answer.status, "text": answer.text}
    try:
        sources["json"] = jsontext.loads(answer.text)
    except ValueError:
        sources["json"] = MISSING
    failures = []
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


def observed(answer: transport.Answer) -> Record:
    return {
        "httpStatus": answer.status,
        "text": excerpt(answer.text, bodies.KEPT),
        "latencyMs": round(answer.seconds * 1000),
    }
